"""95% cluster bootstrap intervals. Edits of one headline are correlated, so they form a group."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from funny_runtime.metrics import compute_rmse
from funny_runtime.types import FloatArray, IntArray
from funny_train.data.dataset import LabeledExample, compute_digest, get_headline_key, get_scores

RESAMPLE_COUNT = 1000
# With fewer groups than this, a bootstrap interval is unreliable.
MIN_HEADLINE_COUNT = 10


class ConfidenceInterval(NamedTuple):
    """A point estimate and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_samples(cls, value: float, samples: FloatArray) -> Self:
        """Create the percentile interval of the bootstrap `samples`, ignoring NaN."""
        low, high = np.nanpercentile(samples, [2.5, 97.5]).tolist()
        return cls(value, low, high)


def get_group_ids(rows: Sequence[LabeledExample]) -> IntArray:
    """Return each row's headline index. Indices follow hash order, so row order has no effect."""
    hashes = [compute_digest([get_headline_key(row.edit)]) for row in rows]
    return np.unique(hashes, return_inverse=True)[1]


def count_headlines(rows: Sequence[LabeledExample]) -> int:
    """Count the distinct headlines in `rows`."""
    return len({get_headline_key(row.edit) for row in rows})


def iter_resample_counts(group_ids: IntArray) -> Iterator[IntArray]:
    """Yield each resample's draw count per row. The seed is fixed, so calls are paired."""
    rng = np.random.default_rng(0)
    size = int(group_ids.max()) + 1
    for _ in range(RESAMPLE_COUNT):
        yield np.bincount(rng.integers(size, size=size), minlength=size)[group_ids]


def bootstrap_rmse(scores: FloatArray, labels: FloatArray, group_ids: IntArray) -> FloatArray:
    """Return the RMSE of `scores` in each resample."""
    squared_errors = (scores - labels) ** 2
    mse = [counts @ squared_errors / counts.sum() for counts in iter_resample_counts(group_ids)]
    return np.sqrt(np.array(mse))


def compute_rmse_difference(
    first: FloatArray, second: FloatArray, labels: FloatArray, group_ids: IntArray
) -> ConfidenceInterval:
    """Return the RMSE of `first` minus that of `second`, with a paired bootstrap interval."""
    difference = compute_rmse(first, labels) - compute_rmse(second, labels)
    samples = bootstrap_rmse(first, labels, group_ids) - bootstrap_rmse(second, labels, group_ids)
    return ConfidenceInterval.from_samples(difference, samples)


def get_baseline_warning(predicted: Sequence[float], rows: Sequence[LabeledExample]) -> str | None:
    """Return a warning, unless `predicted` is significantly better than the mean label."""
    scores, labels = np.array(predicted), get_scores(rows)
    baseline = np.full(len(labels), labels.mean())
    difference = compute_rmse_difference(scores, baseline, labels, get_group_ids(rows))
    if difference.value >= 0:
        finding = "is no better than a constant"
    elif count_headlines(rows) < MIN_HEADLINE_COUNT:
        finding = "has too few dev headlines for a comparison with a constant"
    elif difference.high >= 0:
        finding = "is no better than a constant at 95% confidence"
    else:
        return None
    return (
        f"this run {finding}: its dev RMSE is {compute_rmse(scores, labels):.4f}, and always "
        f"scoring {labels.mean():.2f} gives {compute_rmse(baseline, labels):.4f}. With few "
        "ratings, use `funny-train tune`, which starts from a trained model"
    )
