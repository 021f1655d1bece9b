"""Evaluation metrics of the two subtasks."""

import numpy as np

from funny_runtime.types import FloatArray

EXTREME_PERCENTS = (10, 20, 30, 40)


def compute_rmse(predicted: FloatArray, labels: FloatArray) -> float:
    """Return the root mean squared error."""
    return float(np.sqrt(np.mean((predicted - labels) ** 2)))


def compute_spearman(predicted: FloatArray, labels: FloatArray) -> float | None:
    """Return Spearman's rank correlation, or None if either array is constant."""
    if not (np.ptp(predicted) and np.ptp(labels)):
        return None
    return float(np.corrcoef(_compute_ranks(predicted), _compute_ranks(labels))[0, 1])


def compute_rating_metrics(predicted: FloatArray, labels: FloatArray) -> dict[str, float | None]:
    """Return the metrics of subtask 1. A metric that is undefined for these rows is None.

    `rmse@N` pools the top and the bottom N% by label. `slope` is the regression slope of label on
    prediction, below 1 for an overconfident model; `bias` is the mean error. `constant_rmse` is
    the RMSE of the best constant prediction, the mean of `labels`.
    """
    row_count = len(labels)
    metrics: dict[str, float | None] = {"rows": row_count, "rmse": compute_rmse(predicted, labels)}
    order = np.argsort(-labels, kind="stable")
    for percent in EXTREME_PERCENTS:
        count = round(row_count * percent / 100)
        extremes = np.concatenate([order[:count], order[row_count - count :]])
        metrics[f"rmse@{percent}"] = (
            compute_rmse(predicted[extremes], labels[extremes]) if count else None
        )
    centered = predicted - predicted.mean()
    return metrics | {
        "slope": float(centered @ labels / (centered @ centered)) if np.ptp(predicted) else None,
        "bias": float(np.mean(predicted - labels)),
        "spearman": compute_spearman(predicted, labels),
        "constant_rmse": float(np.std(labels)),
    }


def compute_comparison_metrics(
    predicted: FloatArray, labels: FloatArray
) -> dict[str, float | None]:
    """Return the metrics of subtask 2 from [pairs, 2] arrays, skipping tied labels."""
    margins = labels[:, 0] - labels[:, 1]
    is_untied = margins != 0
    is_correct = (select_funnier(*predicted.T) == select_funnier(*labels.T))[is_untied]
    rewards = np.where(is_correct, 1, -1) * np.abs(margins[is_untied])
    return {
        "pairs": len(labels),
        "ties": int((~is_untied).sum()),
        "accuracy": float(is_correct.mean()) if is_correct.size else None,
        "reward": float(rewards.mean()) if is_correct.size else None,
    }


def select_funnier(first: FloatArray | float, second: FloatArray | float) -> FloatArray:
    """Return 1 or 2 for each pair of scores. The task allows no tie, so a tie returns 1."""
    return np.where(first >= second, 1.0, 2.0)


def _compute_ranks(values: FloatArray) -> FloatArray:
    """Return one-based ranks. Tied values get the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: FloatArray = (counts.cumsum() - (counts - 1) / 2)[inverse]
    return ranks
