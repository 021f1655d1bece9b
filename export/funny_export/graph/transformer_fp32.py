"""The fp32 reference graph: the run's torch module, traced by torch's exporter."""

import logging
import warnings
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn

from funny_export.graph.builder import INPUT_IDS, OPSET, ROLES, GraphBuilder, Value
from funny_export.graph.lstm import add_bilstm
from funny_runtime.tokenization.encoder import Encoding
from funny_train.families.transformer import Transformer
from funny_train.neural.network import PaddedBatch, pad_batch

_EXAMPLE_ROW_COUNT = 8


class _TraceableEncoder(nn.Module):
    """The network without its head or its LSTM, whose sequence lengths do not trace correctly."""

    def __init__(self, network: Transformer) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: Tensor, roles: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = PaddedBatch(input_ids, roles, attention_mask)
        network = self.network
        return (
            network.compute_hidden_states(inputs)
            if network.lstm
            else network.compute_features(inputs)
        )


def add_fp32_encoder(graph: GraphBuilder, network: Transformer, rows: Sequence[Encoding]) -> Value:
    """Trace the encoder on some of `rows`, and return the head's input: [rows, width]."""
    traced_model = _trace_encoder(network, rows[:_EXAMPLE_ROW_COUNT])
    mask = graph.add_node("Expand", 1, graph.add_node("Shape", INPUT_IDS))
    (output,) = graph.inline_model(traced_model, INPUT_IDS, ROLES, mask)
    return add_bilstm(graph, network.lstm, output)[1] if network.lstm else output


def _trace_encoder(network: Transformer, rows: Sequence[Encoding]) -> onnx.ModelProto:
    """Return a graph from ids, roles and mask to features, for any number of rows and tokens."""
    network.backbone.set_attn_implementation("eager")  # T5's fused attention cannot be traced.
    inputs = tuple(pad_batch(rows))
    dynamic_shape = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # It warns that torchvision is not installed.
    try:
        with warnings.catch_warnings(action="ignore"):  # The parity check validates the trace.
            program = torch.onnx.export(
                _TraceableEncoder(network).eval(),
                inputs,
                dynamic_shapes=[dynamic_shape] * len(inputs),
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program
    model = program.model_proto
    # The metadata holds each node's stack trace, which would disclose the user's paths.
    for element in (*model.graph.node, *model.graph.initializer):
        element.ClearField("metadata_props")
    return model
