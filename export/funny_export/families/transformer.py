"""Exports a transformer run, as the optimized int8 graph or as the fp32 reference graph."""

from collections.abc import Sequence
from typing import cast

import torch

from funny_export.families.artifacts import ExportArtifacts
from funny_export.graph.architectures import supports_int8
from funny_export.graph.builder import PROBABILITY_OUTPUTS, GraphBuilder, Weights, to_numpy
from funny_export.graph.transformer_fp32 import add_fp32_encoder
from funny_export.graph.transformer_int8 import add_int8_encoder
from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_train.data.encoding import encode_edits
from funny_train.families.transformer import Transformer
from funny_train.neural.network import pad_batch
from funny_train.run.directory import Run

# An ONNX file is one protocol buffer of under 2 GiB. The remainder is for the nodes.
MAX_WEIGHT_BYTES = 2_000_000_000

_BYTES_PER_WEIGHT = {"int8": 1, "fp32": 4}
_CALIBRATION_ROW_COUNT = 256


def list_precisions(run: Run) -> tuple[str, ...]:
    """List the precisions that `run` can be exported in, fastest first."""
    return ("int8", "fp32") if supports_int8(load_network(run).config) else ("fp32",)


def convert_run(run: Run, precision: str) -> ExportArtifacts:
    """Build the graph and the tokenizer of `run`."""
    network = load_network(run)
    if network.tokenizer_file is None:
        raise InputError(
            f"{run.directory} cannot be exported: its tokenizer is implemented only in Python and "
            "has no tokenizer.json. The run can still be used as a teacher"
        )
    size = _BYTES_PER_WEIGHT[precision] * sum(p.numel() for p in network.parameters())
    if size > MAX_WEIGHT_BYTES:
        raise InputError(
            f"{run.directory} needs {size / 1e9:.1f} GB in {precision}, and one ONNX file holds at "
            f"most {MAX_WEIGHT_BYTES / 1e9:.1f} GB; use int8, fewer layers or a smaller encoder"
        )

    graph, head = GraphBuilder(), network.head
    rows = encode_edits(run.rows.sample[:_CALIBRATION_ROW_COUNT], run.model.input_encoder)
    add_encoder = add_int8_encoder if precision == "int8" else add_fp32_encoder
    features = add_encoder(graph, network, rows)
    head_output = graph.add_linear(features, head.linear)
    graph.add_output("features", features, ["rows", head.linear.in_features])
    for name, layer in _get_probability_layers(network).items():
        logits = graph.add_node("Reshape", graph.add_linear(features, layer), [-1])
        graph.add_output(name, graph.add_node("Sigmoid", logits), ["rows"])
    graph.add_score_outputs(head_output, head.kind, run.metadata)

    tokenizer_type, spec = network.tokenizer_file
    if tokenizer_type == "wordpiece":
        # As in the runtime: no padding, no truncation, and a typed [SEP] is ordinary text.
        spec = spec | {"padding": None, "truncation": None, "added_tokens": []}
    return ExportArtifacts(graph.build_model(), tokenizer_type, spec)


@torch.inference_mode()
def predict_probabilities(run: Run, edits: Sequence[Edit]) -> dict[str, Weights]:
    """Compute the network's probability outputs for `edits` in torch, as one fp32 batch."""
    network = load_network(run)
    features = network.compute_features(pad_batch(encode_edits(edits, run.model.input_encoder)))
    layers = _get_probability_layers(network)
    return {name: to_numpy(layer(features)[:, 0].sigmoid()) for name, layer in layers.items()}


def load_network(run: Run) -> Transformer:
    """Return the network of `run`, on the CPU."""
    return cast(Transformer, run.model.predictor).cpu()


def _get_probability_layers(network: Transformer) -> dict[str, torch.nn.Module]:
    layers = dict(network.head.named_children())
    return {name: layers[name] for name in PROBABILITY_OUTPUTS if name in layers}
