"""A blend of teachers: one weight each, none negative, and an intercept."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from funny_runtime.model.grades import GRADES
from funny_runtime.types import FloatArray
from funny_train.data.dataset import LabeledExample, get_headline_key, get_scores

FOLD_COUNT = 10


class Blend:
    """A weighted sum of teachers' scores, with weights fitted on dev.

    `scores` has a row for each dev row and a column for each teacher.
    """

    def __init__(self, scores: FloatArray, dev: Sequence[LabeledExample]) -> None:
        self._scores, self._dev = scores, dev
        self._model = LinearRegression(positive=True).fit(scores, get_scores(dev))
        self.weights: FloatArray = self._model.coef_
        self.intercept = float(self._model.intercept_)

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Blend scores that have a column for each teacher."""
        blended: FloatArray = scores @ self.weights + self.intercept
        return blended.clip(GRADES[0], GRADES[-1])

    def predict_cross_validated(self) -> FloatArray:
        """Score each dev row with weights fitted without any edit of its headline."""
        headlines = [get_headline_key(row.edit) for row in self._dev]
        folds = GroupKFold(min(FOLD_COUNT, len(set(headlines))))
        labels = get_scores(self._dev)
        held_out = cross_val_predict(self._model, self._scores, labels, groups=headlines, cv=folds)
        return np.asarray(np.clip(held_out, GRADES[0], GRADES[-1]))
