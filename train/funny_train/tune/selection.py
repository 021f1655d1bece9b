"""Selects the tuning level by cross-validation, with the folds grouped by headline."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funny_runtime.metrics import compute_rmse
from funny_runtime.types import FloatArray
from funny_train.bootstrap import ConfidenceInterval, compute_rmse_difference, get_group_ids
from funny_train.data.dataset import LabeledExample, get_edits, get_scores
from funny_train.distill.junk import generate_junk_edits
from funny_train.progress import create_progress_bar
from funny_train.tune.categories import fit_category_classifier
from funny_train.tune.correction import LEVEL_NONE, Correction, fit_levels
from funny_train.tune.features import FeatureExtractor

_FOLD_COUNT = 10
_JUNK_ROW_COUNT = 200


class LevelResult(NamedTuple):
    """A level's cross-validated RMSE, and its difference from the base model's RMSE."""

    rmse: float
    change: ConfidenceInterval


class SelectionResult(NamedTuple):
    """The selected level, its correction fitted to all rows, and every level's result.

    `base_scores` has the base model's scores, and `predicted` the level's out-of-fold scores.
    """

    level: str
    correction: Correction
    level_results: dict[str, LevelResult]
    base_scores: FloatArray
    predicted: FloatArray


def select_level(extractor: FeatureExtractor, rows: Sequence[LabeledExample]) -> SelectionResult:
    """Select the level with the lowest RMSE among those that significantly improve the model."""
    edits, labels, group_ids = get_edits(rows), get_scores(rows), get_group_ids(rows)
    features = extractor.extract_features(edits)
    rng = random.Random(0)
    junk_rows = generate_junk_edits(rng.choices(edits, k=_JUNK_ROW_COUNT), rng)
    junk = extractor.extract_features(list(filter(extractor.can_encode, junk_rows)))
    classifier = fit_category_classifier(extractor, edits, junk)

    corrections = fit_levels(features, labels, classifier, junk)
    predicted = {level: np.empty(len(rows)) for level in corrections}
    with create_progress_bar("cross-validating", _FOLD_COUNT, "fold") as progress_bar:
        for fold in range(_FOLD_COUNT):
            is_held_out = group_ids % _FOLD_COUNT == fold
            fitted = fit_levels(features.take(~is_held_out), labels[~is_held_out], classifier, junk)
            for level, correction in fitted.items():
                predicted[level][is_held_out] = correction.apply(features.take(is_held_out))
            progress_bar.update()

    results = {}
    for level, scores in predicted.items():
        change = compute_rmse_difference(scores, features.scores, labels, group_ids)
        results[level] = LevelResult(compute_rmse(scores, labels), change)
    candidates = [level for level in results if _is_significant(results[level], corrections[level])]
    level = min(candidates, key=lambda level: results[level].rmse, default=LEVEL_NONE)
    return SelectionResult(level, corrections[level], results, features.scores, predicted[level])


def _is_significant(result: LevelResult, correction: Correction) -> bool:
    """Require an interval below 0, except with category offsets, which passed a stricter test."""
    return (result.change.value if correction.get_nonzero_offsets() else result.change.high) < 0
