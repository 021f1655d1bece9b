"""The correction that tuning adds to a model's score, and how it is fitted to ratings."""

from dataclasses import dataclass, replace

import numpy as np

from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.types import FloatArray
from funny_train.tune.categories import OTHER_CATEGORY, CategoryClassifier
from funny_train.tune.features import Features

# The stored names of the tuning levels. Each level includes the ones before it.
LEVELS = ("nothing", "calibration", "adapter", "head")
LEVEL_NONE, LEVEL_CALIBRATION, LEVEL_CATEGORY_OFFSETS, LEVEL_HEAD = LEVELS

# The base scores, as fractions of their median, at which the gate is 0 and 1.
_GATE_FRACTIONS = (0.2, 0.5)
# Shrinks a slope or category offset that few rows support.
_L2_PENALTY = 0.5
# The threshold is high because each offset is selected as the best of many categories.
_MIN_Z_SCORE = 4
HEAD_L2_PENALTIES = np.logspace(-2, 4, 13)


@dataclass(frozen=True)
class Correction:
    """An additive correction: a calibration, plus category offsets, plus a linear head.

    Ratings contain little junk, which the base model scores near 0. To keep it there, a positive
    correction is multiplied by a gate that is linear in the base score over `gate_range`.
    """

    gate_range: tuple[float, float]
    offset: float
    slope: float
    classifier: CategoryClassifier
    category_offsets: FloatArray
    head: FloatArray

    def apply(self, features: Features) -> FloatArray:
        """Return the tuned scores."""
        delta = self.offset + self.slope * features.scores
        delta = delta + self.classifier.predict_probabilities(features) @ self.category_offsets
        delta = delta + features.head @ self.head
        gated_delta = delta * np.interp(features.scores, self.gate_range, [0, 1])
        return clip_to_grade_range(features.scores + np.minimum(delta, gated_delta))

    def get_nonzero_offsets(self) -> dict[str, float]:
        """Return the nonzero category offsets by category name."""
        offsets = zip(self.classifier.names, self.category_offsets.tolist(), strict=True)
        return {category: offset for category, offset in offsets if offset}


def fit_levels(
    features: Features, labels: FloatArray, classifier: CategoryClassifier, junk: Features
) -> dict[str, Correction]:
    """Fit a correction at each level that the model supports."""
    median_score = max(float(np.median(features.scores)), 0.01)
    identity = Correction(
        gate_range=(_GATE_FRACTIONS[0] * median_score, _GATE_FRACTIONS[1] * median_score),
        offset=0.0,
        slope=0.0,
        classifier=classifier,
        category_offsets=np.zeros(len(classifier.names)),
        head=np.zeros(features.head.shape[1]),
    )
    residuals = labels - features.scores
    (slope,), offset, _ = _fit_ridge(features.scores[:, None], residuals)
    calibration = replace(identity, offset=offset, slope=float(slope))
    levels = {LEVEL_NONE: identity, LEVEL_CALIBRATION: calibration}
    if identity.head.size:
        levels[LEVEL_CATEGORY_OFFSETS] = _fit_category_offsets(identity, features, residuals)
        levels[LEVEL_HEAD] = _fit_head(levels[LEVEL_CATEGORY_OFFSETS], features, labels, junk)
    return levels


def _fit_category_offsets(
    base: Correction, features: Features, residuals: FloatArray
) -> Correction:
    """Fit a calibration, and add categories by forward selection while they are significant."""
    probabilities = base.classifier.predict_probabilities(features)

    def fit_categories(indices: list[int]) -> tuple[FloatArray, float, float]:
        return _fit_ridge(np.column_stack([features.scores, probabilities[:, indices]]), residuals)

    selected: list[int] = []
    candidates = [i for i, name in enumerate(base.classifier.names) if name != OTHER_CATEGORY]
    weights, intercept, loss = fit_categories(selected)
    while candidates:
        results = {index: fit_categories([*selected, index]) for index in candidates}
        best_index = min(candidates, key=lambda index: results[index][2])
        new_loss = results[best_index][2]
        if loss - new_loss <= _MIN_Z_SCORE**2 * new_loss / len(residuals):
            break
        selected.append(best_index)
        candidates.remove(best_index)
        weights, intercept, loss = results[best_index]
    offsets = base.category_offsets.copy()
    offsets[selected] = weights[1:]
    return replace(base, offset=intercept, slope=float(weights[0]), category_offsets=offsets)


def _fit_head(
    base: Correction, features: Features, labels: FloatArray, junk: Features
) -> Correction:
    """Fit the residuals of `base` by ridge regression, with a target of 0 for the `junk` rows."""
    mean = features.head.mean(axis=0)
    scale = np.sqrt(features.head.var(axis=0).sum()) + 1e-6
    inputs = (np.vstack([features.head, junk.head]) - mean) / scale
    residuals = np.concatenate([labels - base.apply(features), np.zeros(len(junk.scores))])
    weights = fit_ridge_cv(inputs.astype(np.float64), residuals) / scale
    return replace(base, offset=base.offset - float(mean @ weights), head=weights)


def fit_ridge_cv(inputs: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the ridge weights at the penalty with the lowest leave-one-out error.

    Equivalent to scikit-learn's `RidgeCV`, which takes ten times as long on thousands of rows.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(inputs.T @ inputs)
    rotated = inputs @ eigenvectors
    shrinkage = 1 / (eigenvalues[:, None] + HEAD_L2_PENALTIES)
    weights = (targets @ rotated)[:, None] * shrinkage  # One column per penalty.
    leverages = rotated**2 @ shrinkage
    errors = (targets[:, None] - rotated @ weights) / (1 - leverages)
    return np.asarray(eigenvectors @ weights[:, np.argmin((errors**2).sum(axis=0))])


def _fit_ridge(inputs: FloatArray, targets: FloatArray) -> tuple[FloatArray, float, float]:
    """Return the weights, intercept and loss of a ridge regression with `_L2_PENALTY`."""
    mean = inputs.mean(axis=0)
    x, y = inputs - mean, targets - targets.mean()
    covariances = x.T @ y
    weights = np.linalg.solve(x.T @ x + _L2_PENALTY * np.eye(len(mean)), covariances)
    return weights, float(targets.mean() - mean @ weights), float(y @ y - weights @ covariances)
