"""Renders the report's HTML template, with autoescaping."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from funny_train.bootstrap import MIN_HEADLINE_COUNT, RESAMPLE_COUNT, count_headlines
from funny_train.data.dataset import LabeledExample, get_scores
from funny_train.report import analysis, charts, comparison
from funny_train.report.results import ModelResult


def render_report(
    results: Sequence[ModelResult], rows: Sequence[LabeledExample], dataset_name: str
) -> str:
    """Return the HTML page for `results`, which have distinct names, and a constant baseline."""
    labels = get_scores(rows)
    baseline = ModelResult(f"always {labels.mean():.2f}", np.full(len(rows), labels.mean()))
    results = comparison.sort_by_rmse(results, labels)
    ranked = comparison.sort_by_rmse([*results, baseline], labels)
    sections = [
        {
            "result": result,
            "learning_curve": charts.plot_learning_curve(result),
            "calibration": charts.plot_calibration(result.scores, labels),
            "group_errors": analysis.compute_group_errors(result, rows),
            "largest_errors": analysis.find_largest_errors(result, rows),
        }
        for result in results
    ]
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.from_string(source).render(
        dataset_name=dataset_name,
        row_count=len(rows),
        headline_count=count_headlines(rows),
        min_headline_count=MIN_HEADLINE_COUNT,
        resample_count=RESAMPLE_COUNT,
        metric_names=comparison.METRIC_NAMES,
        names=[result.name for result in results],
        ranking=[(r.name, comparison.compute_metric_intervals(r.scores, rows)) for r in ranked],
        pairs=comparison.compare_pairs(ranked, rows),
        settings=comparison.find_differing_settings(results),
        sections=sections,
    )
