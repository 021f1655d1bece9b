"""Exports a BERT run as a standard Hugging Face directory, with a graph made by optimum."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers

from funny_export import parity
from funny_export.families.transformer import load_network
from funny_export.graph.builder import OPSET
from funny_runtime import InputError
from funny_runtime.metrics import compute_rmse
from funny_runtime.model.directory import GRAPH_FILENAME
from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_runtime.utils.atomic_write import create_directory_atomic
from funny_train.data.dataset import get_edits, get_scores
from funny_train.neural.hub import ENCODER_DIRNAME
from funny_train.run.directory import Run

# The recipe settings under which a network is a BertForSequenceClassification.
_REQUIRED_SETTINGS = {
    "family": "transformer",
    "pooling": "pooler",
    "head": "score",
    "mark_edit": False,
}
# The attribute of `Edit` that holds the text of each template part.
_TEXT_ATTRIBUTES = {"edit": "replacement"}
_BATCH_SIZE = 32


def export_optimum(run: Run, output_dir: Path) -> dict[str, float]:
    """Export `run` if optimum reproduces its dev scores. Return the dev RMSE and the parity."""
    if output_dir.exists() and any(output_dir.iterdir()):
        raise InputError(f"{output_dir} is not empty; choose another directory")
    _validate_run(run)
    from optimum.exporters.onnx import onnx_export_from_model

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        run.directory / ENCODER_DIRNAME,
        split_special_tokens=True,
        model_max_length=run.recipe.max_tokens,
    )
    with create_directory_atomic(output_dir) as staging_dir:
        with warnings.catch_warnings(action="ignore"):  # The parity check validates the trace.
            onnx_export_from_model(
                _create_classifier(run), staging_dir, OPSET, task="text-classification"
            )
        tokenizer.save_pretrained(staging_dir)
        onnx.checker.check_model(staging_dir / GRAPH_FILENAME)
        edits = get_edits(run.rows.dev)
        scores = _score_edits(staging_dir, edits, run.recipe.template[1::2])
        difference = parity.compute_max_difference(scores, run.score(edits))
        parity.check_tolerance("largest_difference", difference, parity.FP32_ROW_TOLERANCE)
    rmse = compute_rmse(scores, get_scores(run.rows.dev))
    return {"rmse": rmse, "largest_difference": difference}


def _validate_run(run: Run) -> None:
    """Raise an InputError that lists every setting that BertForSequenceClassification lacks."""
    errors = [
        f"{key} must be {expected!r}, got {actual!r}"
        for key, expected in _REQUIRED_SETTINGS.items()
        if (actual := getattr(run.recipe, key, expected)) != expected
    ]
    if run.recipe.family == "transformer":
        template = list(run.recipe.template)
        layout = [part if part in ("cls", "sep") else "TEXT" for part in template]
        if layout not in (["cls", "TEXT", "sep"], ["cls", "TEXT", "sep", "TEXT", "sep"]):
            errors.append(f"template must be cls, TEXT, sep[, TEXT, sep], got {template}")
        if (model_type := load_network(run).config.model_type) != "bert":
            errors.append(f"the encoder's model_type must be 'bert', got {model_type!r}")
    if errors:
        raise InputError(f"{run.directory} cannot be exported for optimum: {'; '.join(errors)}")


def _create_classifier(run: Run) -> Any:
    """Copy the network into a one-label classifier, with the calibration folded into its head."""
    network = load_network(run)
    config = copy.deepcopy(network.config)
    config.update({"id2label": {0: "score"}, "label2id": {"score": 0}, "_name_or_path": ""})
    config.update(
        {"problem_type": "regression", "architectures": ["BertForSequenceClassification"]}
    )
    classifier: Any = transformers.BertForSequenceClassification(config)
    classifier.bert.load_state_dict(network.backbone.state_dict())
    slope, intercept = run.metadata.calibration
    with torch.no_grad():
        classifier.classifier.weight.copy_(network.head.linear.weight * slope)
        classifier.classifier.bias.copy_(network.head.linear.bias * slope + intercept)
    return classifier.eval()


def _score_edits(model_dir: Path, edits: Sequence[Edit], text_parts: Sequence[str]) -> FloatArray:
    """Score `edits` as a user of the directory would, with Hugging Face's classes only."""
    from optimum.onnxruntime import ORTModelForSequenceClassification

    model = ORTModelForSequenceClassification.from_pretrained(model_dir)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_dir)
    names = [_TEXT_ATTRIBUTES.get(part, part) for part in text_parts]
    scores = []
    for start in range(0, len(edits), _BATCH_SIZE):
        batch = edits[start : start + _BATCH_SIZE]
        segments = [[getattr(edit, name) for edit in batch] for name in names]
        scores.append(model(**tokenizer(*segments, padding=True, return_tensors="np")).logits[:, 0])
    return clip_to_grade_range(np.concatenate(scores))
