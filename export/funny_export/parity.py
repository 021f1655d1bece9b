"""Scores an export with the runtime, and rejects it unless it matches its run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from funny_runtime import FunnyError
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import Predictions, zero_unchanged_scores
from funny_runtime.metrics import compute_rmse
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.data.dataset import get_edits, get_scores
from funny_train.run.directory import Run

FP32_ROW_TOLERANCE = 1e-4
INT8_RMS_TOLERANCE = 0.03
INT8_ROW_TOLERANCE = 0.3
INT8_RMSE_COST = 0.001
INT8_PROBABILITY_RMS_TOLERANCE = 0.05
BATCH_TOLERANCE = 1e-5

_COLLINEARITY_HINT = (
    "; nearly collinear features give weights too large for fp32, "
    "so fit again with regressor=ridge and a larger alpha"
)
_SINGLE_ROW_COUNT = 32
_PROBABILITY_ROW_COUNT = 128
# On fewer dev rows, the sampling noise of the RMSE difference exceeds INT8_RMSE_COST.
_MIN_ROWS_FOR_RMSE_COST = 2000


def verify_export(
    run: Run, model_dir: Path, from_adapters: bool = False
) -> tuple[FloatArray, dict[str, float]]:
    """Return the dev scores of the model in `model_dir`, and its parity metrics against `run`.

    Adapters are stored in fp16, so a model built `from_adapters` has int8's tolerances.
    """
    directory = ModelDirectory(model_dir)
    is_quantized = directory.manifest["precision"] == "int8" or from_adapters
    engine, edits = Engine(directory), get_edits(run.rows.dev)
    scores = engine.score(edits).raise_for_errors().scores
    # The recorded scores may be in bf16, which is precise enough for int8 and saves minutes.
    expected = np.array(run.rows.predicted) if is_quantized else run.score(edits)
    zero_unchanged_scores(expected, edits)
    single_row_scores = [engine.score([edit]).scores[0] for edit in edits[:_SINGLE_ROW_COUNT]]
    labels = get_scores(run.rows.dev)
    probability_metrics = _compare_probabilities(run, engine, edits)
    metrics = {
        "largest_difference": compute_max_difference(scores, expected),
        "rms_difference": compute_rmse(scores, expected),
        "rmse_cost": compute_rmse(scores, labels) - compute_rmse(expected, labels),
        "batch_difference": compute_max_difference(
            scores[:_SINGLE_ROW_COUNT], np.array(single_row_scores)
        ),
    } | probability_metrics

    tolerances = dict.fromkeys(["largest_difference", *probability_metrics], FP32_ROW_TOLERANCE)
    if is_quantized:
        tolerances = dict.fromkeys(probability_metrics, INT8_PROBABILITY_RMS_TOLERANCE)
        tolerances.update(largest_difference=INT8_ROW_TOLERANCE, rms_difference=INT8_RMS_TOLERANCE)
        if len(edits) >= _MIN_ROWS_FOR_RMSE_COST:
            tolerances["rmse_cost"] = INT8_RMSE_COST
    hint = "; try precision fp32" if is_quantized and not from_adapters else ""
    if run.recipe.family == "ridge":
        hint = _COLLINEARITY_HINT
    for name, tolerance in (tolerances | {"batch_difference": BATCH_TOLERANCE}).items():
        check_tolerance(name, metrics[name], tolerance, hint)
    return scores, metrics


def verify_probe_scores(model_dir: Path, probes: Sequence[Edit], expected: FloatArray) -> None:
    """Reject a model built from an adapter bundle unless it gives `probes` the stored scores."""
    difference = compute_rmse(score_edits(model_dir, probes).scores, expected)
    hint = "; restore the adapters, or download the base model again"
    check_tolerance("rms_difference", difference, INT8_RMS_TOLERANCE, hint, "the stored scores")


def check_tolerance(
    metric: str, value: float, tolerance: float, hint: str = "", reference: str = "its run"
) -> None:
    """Raise a FunnyError if `value` is NaN or above `tolerance`."""
    if not value <= tolerance:
        raise FunnyError(
            f"the export does not match {reference}: {metric} is {value:.2g}, "
            f"expected at most {tolerance:g}{hint}"
        )


def compute_max_difference(actual: FloatArray, expected: FloatArray) -> float:
    """Return the largest absolute difference between corresponding elements."""
    return float(np.abs(actual - expected).max())


def score_edits(model_dir: Path, edits: Sequence[Edit]) -> Predictions:
    """Score `edits` with the model in `model_dir`, through the runtime."""
    return Engine(ModelDirectory(model_dir)).score(edits).raise_for_errors()


def _compare_probabilities(run: Run, engine: Engine, edits: Sequence[Edit]) -> dict[str, float]:
    """Return the RMS difference from torch of `fit` and `sensitive`, on a sample of `edits`."""
    sample = [edit for edit in edits if not edit.is_unchanged][:_PROBABILITY_ROW_COUNT]
    if not sample or not (engine.has_fit or engine.has_sensitive):
        return {}
    from funny_export.families.transformer import predict_probabilities

    actual = engine.score(sample).get_numeric_details()
    return {
        f"{name}_rms_difference": compute_rmse(np.asarray(actual[name]), expected.astype(float))
        for name, expected in predict_probabilities(run, sample).items()
    }
