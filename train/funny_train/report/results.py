"""Loads the runs and models that a report compares, and scores the evaluation rows with each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from funny_runtime import InputError, ModelError
from funny_runtime.inference.engine import Engine
from funny_runtime.model.directory import MANIFEST_FILENAME, ModelDirectory
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.data.dataset import LabeledExample, get_edits
from funny_train.data.download import TASK_DATASET
from funny_train.data.encoding import EditTooLongError
from funny_train.data.loading import load_data
from funny_train.filenames import METADATA_FILENAME
from funny_train.run.directory import Run
from funny_train.tune.correction import LEVEL_NONE
from funny_train.tune.tuning import TunedRun, hash_edits, is_tuned_run

ModelSource = Run | TunedRun | ModelDirectory


@dataclass
class ModelResult:
    """One model's scores on the evaluation rows, and its metadata.

    `warning` says why its metrics may be optimistically biased. `is_seen` is true for each row
    whose replacement occurs in the model's training rows.
    """

    name: str
    scores: FloatArray
    description: str = ""
    warning: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    is_seen: Sequence[bool] | None = None
    learning_curve: Sequence[dict[str, float]] = ()


def load_model_source(name_or_path: str) -> ModelSource:
    """Load a run directory, a model directory or a named model."""
    path = Path(name_or_path)
    if (path / METADATA_FILENAME).is_file():
        return Run(path)
    if is_tuned_run(path):
        return TunedRun(path)
    try:
        return ModelDirectory(name_or_path)
    except ModelError:
        if path.is_dir() and not (path / MANIFEST_FILENAME).exists():
            raise InputError(f"{path} is neither a finished run nor a model directory") from None
        raise


def list_source_files(source: ModelSource) -> list[Path]:
    """List the files of a run or model, except reports that were saved in its directory."""
    directory = source.path if isinstance(source, ModelDirectory) else source.directory
    return [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".html"]


def get_default_eval_rows(sources: Sequence[ModelSource]) -> tuple[list[LabeledExample], str]:
    """Return the runs' common dev rows, or without runs the task's, and a name for them."""
    runs = [source for source in sources if not isinstance(source, ModelDirectory)]
    if not runs:
        if not TASK_DATASET.is_cached():
            raise InputError("there are no rows to compare on: name a labelled file with --data")
        return load_data().dev, "dev"
    rows_per_run = [run.rows.dev if isinstance(run, Run) else run.rows for run in runs]
    for run, rows in zip(runs, rows_per_run, strict=True):
        if rows != rows_per_run[0]:
            raise InputError(
                f"{run.directory} and {runs[0].directory} have different dev rows; "
                "name a labelled file with --data"
            )
    return rows_per_run[0], "dev" if isinstance(runs[0], Run) else "your ratings"


def evaluate_source(
    source: ModelSource, name: str, rows: Sequence[LabeledExample], locations: Mapping[Edit, str]
) -> ModelResult:
    """Score `rows`. `locations` maps an edit to its file and line, for error messages."""
    try:
        if isinstance(source, Run):
            return _evaluate_run(source, name, rows)
        if isinstance(source, TunedRun):
            return _evaluate_tuned_run(source, name, rows)
        return _evaluate_model(source, name, rows)
    except EditTooLongError as error:
        location = locations.get(error.edit, "a row")
        raise InputError(f"{name} cannot score {location}: {error}") from None


def _evaluate_run(run: Run, name: str, rows: Sequence[LabeledExample]) -> ModelResult:
    metadata, metrics = run.metadata, run.metadata.facts
    sentences = [run.recipe.description, f"Fitted on {metadata.data['train_rows']:,} rows."]
    if "glove_coverage" in metrics:
        coverage, word_count = metrics["glove_coverage"], metrics["training_words"]
        sentences.append(f"GloVe covers {coverage:.1%} of its {word_count:,} training words.")
    if "train_rmse" in metrics:
        sentences.append(f"Its training RMSE is {metrics['train_rmse']:.3f}.")
    if run.recipe.calibrate:
        sentences.append("Its slope and intercept were fitted to its dev rows.")
    curve = metrics.get("curve") or []
    if curve and not any("dev" in point for point in curve):
        curve = [*curve[:-1], curve[-1] | {"dev": metadata.dev["rmse"]}]
    stored_scores = dict(zip(get_edits(run.rows.dev), run.rows.predicted, strict=True))
    return ModelResult(
        name,
        _get_or_compute_scores(rows, stored_scores, run.score),
        description=" ".join(sentences),
        settings=_get_settings(metadata.recipe, metadata.data),
        is_seen=run.rows.seen if rows == run.rows.dev else None,
        learning_curve=curve,
    )


def _evaluate_tuned_run(run: TunedRun, name: str, rows: Sequence[LabeledExample]) -> ModelResult:
    stored_scores = dict(zip(get_edits(run.rows), run.selection.predicted, strict=True))
    scores = _get_or_compute_scores(rows, stored_scores, run.score)
    result = _create_result(name, scores, run.create_manifest())
    result.description += " Rows that it was tuned on have their cross-validated scores here."
    return result


def _evaluate_model(
    model: ModelDirectory, name: str, rows: Sequence[LabeledExample]
) -> ModelResult:
    predictions = Engine(model).score(get_edits(rows))
    if predictions.problems:
        index = min(predictions.problems)
        raise EditTooLongError.from_edit(rows[index].edit, predictions.problems[index])
    result = _create_result(name, predictions.scores, model.manifest)
    tunings = model.manifest.get("tunings", [])
    if hash_edits(rows) in [t["edits_sha256"] for t in tunings if t["level"] != LEVEL_NONE]:
        result.warning = (
            "was tuned on these rows, so its metrics are optimistically biased. Compare on other "
            "ratings, or pass its run directory, which has cross-validated scores."
        )
    return result


def _create_result(name: str, scores: FloatArray, manifest: Mapping[str, Any]) -> ModelResult:
    recipe = manifest["recipe"]
    description = recipe.get("description", "")
    settings = _get_settings(recipe, manifest.get("data", {})) | {
        "precision": manifest["precision"]
    }
    if recipe.get("calibrate") and "tunings" not in manifest:
        description += " Its slope and intercept were fitted to the dev rows of its run."
    for tuning in manifest.get("tunings", []):
        settings |= {"tuned on": f"{tuning['rows']:,} edits", "tuning level": tuning["level"]}
    return ModelResult(name, scores, description, settings=settings)


def _get_settings(recipe: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in recipe.items() if key not in ("name", "description")}
    if "train_rows" in data:
        settings["training rows"] = f"{data['train_rows']:,}"
    return settings


def _get_or_compute_scores(
    rows: Sequence[LabeledExample],
    stored_scores: dict[Edit, float],
    compute_scores: Callable[[list[Edit]], FloatArray],
) -> FloatArray:
    """Use `stored_scores` where possible, to avoid loading the model."""
    if missing := [row.edit for row in rows if row.edit not in stored_scores]:
        stored_scores = stored_scores | dict(zip(missing, compute_scores(missing), strict=True))
    return np.array([stored_scores[row.edit] for row in rows])
