"""A bidirectional LSTM as one ONNX node. It needs no lengths, since the runtime never pads."""

import numpy as np
from torch import nn

from funny_export.graph.builder import GraphBuilder, Value, Weights, to_numpy

# torch orders the gates as input, forget, cell, output; ONNX as input, output, forget, cell.
_GATE_ORDER = [0, 3, 1, 2]


def add_bilstm(graph: GraphBuilder, lstm: nn.LSTM, states: Value) -> tuple[Value, Value]:
    """Apply `lstm` to [rows, tokens, width]. Return each token's output and the final states."""

    def stack_directions(name: str) -> Weights:
        weights = [to_numpy(getattr(lstm, f"{name}_l0{suffix}")) for suffix in ("", "_reverse")]
        return np.stack([np.concatenate(np.stack(np.split(w, 4))[_GATE_ORDER]) for w in weights])

    add_node = graph.add_node
    outputs, final_states = graph.add_multi_output_node(
        "LSTM",
        2,
        add_node("Transpose", states, perm=[1, 0, 2]),
        stack_directions("weight_ih"),
        stack_directions("weight_hh"),
        np.concatenate([stack_directions("bias_ih"), stack_directions("bias_hh")], 1),
        direction="bidirectional",
        hidden_size=lstm.hidden_size,
    )
    return (
        add_node("Reshape", add_node("Transpose", outputs, perm=[2, 0, 1, 3]), [0, 0, -1]),
        add_node("Reshape", add_node("Transpose", final_states, perm=[1, 0, 2]), [0, -1]),
    )
