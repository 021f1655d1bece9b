"""Metrics with confidence intervals, and comparisons between models."""

import json
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from funny_runtime.metrics import EXTREME_PERCENTS, compute_rating_metrics, compute_rmse
from funny_runtime.types import FloatArray, IntArray
from funny_train import bootstrap
from funny_train.bootstrap import ConfidenceInterval
from funny_train.data.dataset import LabeledExample, get_scores
from funny_train.report.results import ModelResult

METRIC_NAMES = ("rmse", *(f"rmse@{percent}" for percent in EXTREME_PERCENTS))


class PairedComparison(NamedTuple):
    """Two models' names, and the RMSE of `worse` minus that of `better`."""

    better: str
    worse: str
    rmse_difference: ConfidenceInterval
    is_significant: bool


def compute_metric_intervals(
    scores: FloatArray, rows: Sequence[LabeledExample]
) -> list[ConfidenceInterval | None]:
    """Return an interval for each of `METRIC_NAMES`, or None if `rows` are too few for it."""
    labels, all_indices = get_scores(rows), np.arange(len(rows))

    def compute_metrics(indices: IntArray) -> list[float | None]:
        metrics = compute_rating_metrics(scores[indices], labels[indices])
        return [metrics[name] for name in METRIC_NAMES]

    resamples = bootstrap.iter_resample_counts(bootstrap.get_group_ids(rows))
    samples = np.array([compute_metrics(all_indices.repeat(counts)) for counts in resamples], float)
    return [
        None if value is None else ConfidenceInterval.from_samples(value, column)
        for value, column in zip(compute_metrics(all_indices), samples.T, strict=True)
    ]


def sort_by_rmse(results: Sequence[ModelResult], labels: FloatArray) -> list[ModelResult]:
    """Return `results` in order of increasing RMSE."""
    return sorted(results, key=lambda result: compute_rmse(result.scores, labels))


def compare_pairs(
    results: Sequence[ModelResult], rows: Sequence[LabeledExample]
) -> list[PairedComparison]:
    """Compare every pair of `results` with a paired bootstrap."""
    labels, group_ids = get_scores(rows), bootstrap.get_group_ids(rows)
    has_enough_headlines = bootstrap.count_headlines(rows) >= bootstrap.MIN_HEADLINE_COUNT
    rmse = {result.name: compute_rmse(result.scores, labels) for result in results}
    samples = {r.name: bootstrap.bootstrap_rmse(r.scores, labels, group_ids) for r in results}
    comparisons = []
    for better, worse in combinations(sorted(rmse, key=rmse.__getitem__), 2):
        difference = ConfidenceInterval.from_samples(
            rmse[worse] - rmse[better], samples[worse] - samples[better]
        )
        is_significant = has_enough_headlines and difference.low > 0
        comparisons.append(PairedComparison(better, worse, difference, is_significant))
    return comparisons


def find_differing_settings(results: Sequence[ModelResult]) -> dict[str, list[str | None]]:
    """Return each model's formatted value, or None, for every setting on which they differ."""
    keys = dict.fromkeys(key for result in results for key in result.settings)
    values = {key: [_format_value(result.settings.get(key)) for result in results] for key in keys}
    return {key: formatted for key, formatted in values.items() if len(set(formatted)) > 1}


def _format_value(value: object) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
