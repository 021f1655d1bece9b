"""Exports a tuned run: the base model's graph, with the correction added to its score.

The base graph is not modified, so `logits`, `fit` and `sensitive` are unchanged.
"""

from pathlib import Path
from typing import cast

import numpy as np
import onnx

from funny_export import parity
from funny_export.graph.builder import INPUT_IDS, ROLES, GraphBuilder, Value
from funny_export.model_writer import (
    hash_files,
    stage_model_directory,
    write_graph,
    write_manifest_and_card,
)
from funny_runtime.metrics import compute_rating_metrics
from funny_runtime.model.directory import GRAPH_FILENAME
from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.model.manifest import Manifest
from funny_runtime.types import FloatArray
from funny_runtime.utils.atomic_write import validate_output_path
from funny_train.data.dataset import get_edits, get_scores
from funny_train.tune.correction import LEVEL_NONE
from funny_train.tune.features import ROW_MAJOR
from funny_train.tune.tuning import TunedRun

ROW_TOLERANCE = 1e-3

_MAX_VERIFIED_ROWS = 1000


def export_tuned(run: TunedRun, output_dir: Path) -> Manifest:
    """Export `run` if the result matches it, and return the manifest.

    The manifest's `dev` holds the cross-validated metrics on the ratings that it was tuned on.
    """
    base_model = run.base_model
    validate_output_path(output_dir, [base_model.path])
    manifest = cast(Manifest, run.create_manifest())
    manifest["dev"] = compute_rating_metrics(run.selection.predicted, get_scores(run.rows))
    is_corrected = run.selection.level != LEVEL_NONE
    if is_corrected and "percentiles" in manifest:
        percentiles = _shift_percentiles(np.array(manifest["percentiles"]), run)
        manifest["percentiles"] = percentiles.round(4).tolist()

    with stage_model_directory(output_dir) as staging_dir:
        for name in manifest["files"]:  # These include an auxiliary model's files.
            (staging_dir / name).parent.mkdir(exist_ok=True)
            (staging_dir / name).write_bytes(base_model.read(name))
        if auxiliary := base_model.load_auxiliary():
            auxiliary_dir = staging_dir / manifest["auxiliary"]["folder"]
            write_manifest_and_card(auxiliary_dir, auxiliary.manifest)
        if is_corrected:
            graph_path = staging_dir / GRAPH_FILENAME
            write_graph(_add_correction(onnx.load(graph_path), run), graph_path)
        manifest["files"] = hash_files(staging_dir, manifest["files"])
        manifest = write_manifest_and_card(staging_dir, manifest)

        edits = get_edits(run.rows[:: len(run.rows) // _MAX_VERIFIED_ROWS + 1])
        scores = parity.score_edits(staging_dir, edits).scores
        difference = parity.compute_max_difference(scores, run.score(edits))
        parity.check_tolerance("largest_difference", difference, ROW_TOLERANCE)
    return manifest


def _shift_percentiles(percentiles: FloatArray, run: TunedRun) -> FloatArray:
    """Shift each percentile by the change that tuning made to rated edits with that score.

    The ratings may be too few, or too atypical, to provide percentiles themselves.
    """
    before, after = np.sort(run.selection.base_scores), np.sort(run.selection.predicted)
    shifted = percentiles + np.interp(percentiles, before, after - before)
    return np.sort(clip_to_grade_range(shifted))


def _add_correction(model: onnx.ModelProto, run: TunedRun) -> onnx.ModelProto:
    """Return `model` followed by the nodes of `Correction.apply`, omitting terms that are zero."""
    correction, tensor_names = run.selection.correction, run.tensor_names
    graph = GraphBuilder()
    add_node = graph.add_node
    outputs = list(model.graph.output)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensor_names.list_names())
    names = [output.name for output in model.graph.output]
    tensors = dict(zip(names, graph.inline_model(model, INPUT_IDS, ROLES), strict=True))

    score = tensors["score"]
    delta = add_node("Add", add_node("Mul", score, correction.slope), correction.offset)
    if tensor_names.head and correction.category_offsets.any():
        edit_mask = graph.add_edit_mask()
        means = [
            graph.add_masked_mean(_to_batch_first(graph, tensors[name], axes), edit_mask)
            for name, axes in tensor_names.states.items()
        ]
        features = add_node("Concat", *means, tensors[tensor_names.head], axis=1)
        logits = add_node(
            "Gemm", features, correction.classifier.weights, correction.classifier.biases
        )
        category_offset = add_node(
            "MatMul", add_node("Softmax", logits), correction.category_offsets
        )
        delta = add_node("Add", delta, category_offset)
    if tensor_names.head and correction.head.any():
        head_offset = add_node("MatMul", tensors[tensor_names.head], correction.head)
        delta = add_node("Add", delta, head_offset)

    low, high = correction.gate_range
    gate = add_node("Clip", add_node("Div", add_node("Sub", score, low), high - low), 0.0, 1.0)
    gated_delta = add_node("Min", delta, add_node("Mul", delta, gate))
    tensors["score"] = graph.clip_to_grade_range(add_node("Add", score, gated_delta))
    for output in outputs:
        shape = [
            dim.dim_param or dim.dim_value or None for dim in output.type.tensor_type.shape.dim
        ]
        graph.add_output(output.name, tensors[output.name], shape)
    return graph.build_model()


def _to_batch_first(graph: GraphBuilder, states: Value, axes: str) -> Value:
    """Rearrange `states`, whose axis order is `axes`, to [rows, tokens, width]."""
    if axes == ROW_MAJOR:
        return states
    length, row_count = (
        graph.add_node("Shape", ROLES, start=1),
        graph.add_node("Shape", ROLES, end=1),
    )
    shape = graph.add_node("Concat", length, row_count, [-1], axis=0)
    return graph.add_node("Transpose", graph.add_node("Reshape", states, shape), perm=[1, 0, 2])
