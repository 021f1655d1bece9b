"""Fits, exports and evaluates the paper's systems, and tabulates them with the paper's results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from funny_export.export import export_run
from funny_export.parity import score_edits
from funny_runtime import ModelError
from funny_runtime.metrics import compute_rating_metrics
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.utils.terminal import format_table
from funny_train.data.dataset import DatasetSplits, LabeledExample, get_edits, get_scores
from funny_train.fit import fit
from funny_train.recipe import Recipe
from funny_train.run.directory import Run

Metrics = Mapping[str, float | None]

_METRIC_NAMES = ["rmse", "rmse@10", "rmse@20", "rmse@30", "rmse@40"]
# The paper's test metrics, at its own precision.
_PUBLISHED_METRICS = {
    "paper-bert": ["0.530", "0.846", "0.723", "0.640", "0.578"],
    "paper-word2vec-ridge": ["0.565", "0.957", "0.809", "0.705", "0.627"],
    "paper-bilstm": ["0.58", "", "", "", ""],
}


def evaluate_recipe(
    recipe: Recipe, data: DatasetSplits, rows: Sequence[LabeledExample], output_dir: Path
) -> Metrics:
    """Fit and export `recipe` under `output_dir` unless already done, and evaluate it on `rows`."""
    run = fit(recipe, data, output_dir / "runs" / recipe.name)
    model_dir = output_dir / "models" / recipe.name
    if not _is_exported(run, model_dir):
        export_run(run, model_dir)
    return compute_rating_metrics(score_edits(model_dir, get_edits(rows)).scores, get_scores(rows))


def format_results_table(results: Mapping[str, Metrics], split: str) -> str:
    """Return a Markdown table of each system's metrics on `split`, followed by the paper's."""
    rows = []
    for name, metrics in results.items():
        values = [metrics[metric] for metric in _METRIC_NAMES]
        rows.append([name, f"here, on {split}", *("" if v is None else f"{v:.4f}" for v in values)])
        if name in _PUBLISHED_METRICS:
            rows.append(["", "in the paper, on test", *_PUBLISHED_METRICS[name]])
    return format_table(["system", "measured", *map(str.upper, _METRIC_NAMES)], rows, markdown=True)


def _is_exported(run: Run, model_dir: Path) -> bool:
    with suppress(ModelError):
        manifest = ModelDirectory(model_dir.absolute()).manifest
        return (manifest["recipe"], manifest["data"]) == (run.metadata.recipe, run.metadata.data)
    return False
