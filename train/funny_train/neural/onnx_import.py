"""Reads a BERT encoder's weights back out of the int8 graph that it was exported as.

The exporter moves channel scales between neighbouring weights. They are left where they are, since
the network computes the same with them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import NodeProto, numpy_helper

from funny_runtime import InputError
from funny_runtime.model.directory import GRAPH_FILENAME, ModelDirectory
from funny_runtime.tokenization.encoder import ROLE_COUNT, SECOND_SEGMENT

MATMUL_OPS = ("MatMulIntegerToFloat", "QGemm")

# A layer's modules, in the order of their nodes.
_LINEARS = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "intermediate.dense",
    "output.dense",
)
_NORMS = ("attention.output.LayerNorm", "output.LayerNorm")


class QuantizedGraphReader:
    """Finds nodes and constants in a model directory's graph."""

    def __init__(self, directory: ModelDirectory) -> None:
        if (directory.manifest["family"], directory.manifest["precision"]) != (
            "transformer",
            "int8",
        ):
            raise InputError(f"{directory.path} is not a single transformer in int8")
        self.directory = directory
        graph = onnx.load_from_string(directory.read(GRAPH_FILENAME)).graph
        self._nodes = list(graph.node)
        self._constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        self._producers: dict[str, NodeProto] = {
            name: node for node in self._nodes for name in node.output
        }
        self._consumers = {name: node for node in self._nodes for name in node.input}

    def find_nodes(self, *op_types: str) -> list[NodeProto]:
        """List the nodes of these types, in order."""
        return [node for node in self._nodes if node.op_type in op_types]

    def get_constant(self, node: NodeProto, index: int) -> Any:
        """Return the node's input at `index`, or None if it is not a constant."""
        return self._constants.get(node.input[index]) if index < len(node.input) else None

    def get_producer(self, node: NodeProto) -> NodeProto:
        """Return the node that produces this one's first input."""
        return self._producers[node.input[0]]

    def get_int8_weights(self, matmul: NodeProto) -> Any:
        """Return a matmul's int8 weights: [inputs, outputs]."""
        return self.get_constant(matmul, 3 if matmul.op_type == "QGemm" else 1)

    def get_feed_forward_width(self) -> int:
        """Return the number of feed-forward units in a layer."""
        return len(self.get_int8_weights(self.find_nodes(*MATMUL_OPS)[-1]))

    def get_weight_and_bias(self, node: NodeProto) -> tuple[Any, Any]:
        """Return the parameters of a matmul or a layer norm, in fp32 and as torch holds them."""
        if node.op_type not in MATMUL_OPS:
            return self.get_constant(node, 1), self.get_constant(node, 2)
        if node.op_type == "QGemm":
            input_scale, scales, int32_bias = (self.get_constant(node, i) for i in (1, 4, 6))
            bias = int32_bias * input_scale * scales
        else:
            scales, bias = (self.get_constant(node, i) for i in (3, 6))
            if bias is None:  # Each token's own input_scale is applied first.
                scaling = self._consumers[node.output[0]]
                bias = self.get_constant(self._consumers[scaling.output[0]], 1)
        weight = (self.get_int8_weights(node) * scales).T
        if (quantizing := self.get_producer(node)).op_type == "QuantizeLinear":
            smoothing_node = self.get_producer(quantizing)
            if smoothing_node.op_type == "Mul" and self.get_constant(smoothing_node, 1) is not None:
                weight = weight * self.get_constant(smoothing_node, 1)
        return weight, bias

    def get_embedding_tables(self) -> list[Any]:
        """Return the token embeddings, the table by position and role, and any role embeddings."""
        tables = [self.get_constant(node, 0) for node in self.find_nodes("Gather")]
        int8_words, word_scales, position_table, *role_tables = (t for t in tables if t is not None)
        words = int8_words * word_scales.reshape(-1, 1)
        return [words, position_table.reshape(-1, ROLE_COUNT, words.shape[1]), *role_tables]


@torch.no_grad()
def copy_weights(
    graph: QuantizedGraphReader, network: Any, layer_indices: Sequence[int] | None = None
) -> None:
    """Copy the graph's embeddings, heads and layers (all, or `layer_indices`) into a BERT."""
    try:
        _copy_weights(graph, network, layer_indices)
    except (AttributeError, IndexError, RuntimeError, ValueError):
        raise InputError(
            f"{graph.directory.path} is not a BERT of this recipe's shape: the encoder, layers, "
            "pooling and head must be the same"
        ) from None


def _copy_weights(
    graph: QuantizedGraphReader, network: Any, layer_indices: Sequence[int] | None
) -> None:
    embeddings = network.backbone.embeddings
    words, position_table, *role_tables = graph.get_embedding_tables()
    if len(words) > network.config.vocab_size:
        network.backbone.resize_token_embeddings(len(words), mean_resizing=False)
    _assign_parameter(embeddings.word_embeddings.weight, words)
    _assign_parameter(
        embeddings.position_embeddings.weight[: len(position_table)], position_table[:, 0]
    )
    _assign_parameter(
        embeddings.token_type_embeddings.weight,
        position_table[0, [0, SECOND_SEGMENT]] - position_table[0, 0],
    )
    if role_tables:
        _assign_parameter(network.marks, role_tables[0])

    linears = [layer.get_submodule(path) for layer in network.layers for path in _LINEARS]
    norms = [layer.get_submodule(path) for layer in network.layers for path in _NORMS]
    embedding_norm, *norm_nodes = graph.find_nodes("LayerNormalization")

    def select_layers(nodes: list[NodeProto], per_layer: int) -> list[NodeProto]:
        indices = layer_indices or range(len(nodes) // per_layer)
        return [nodes[index * per_layer + i] for index in indices for i in range(per_layer)]

    outputs = graph.directory.manifest.get("outputs", [])
    head_names = ["linear", *(name for name in ("fit", "sensitive") if name in outputs)]
    heads = zip(
        (getattr(network.head, n) for n in head_names), graph.find_nodes("Gemm"), strict=False
    )
    pairs = [
        (embeddings.LayerNorm, embedding_norm),
        *zip(linears, select_layers(graph.find_nodes(*MATMUL_OPS), len(_LINEARS)), strict=True),
        *zip(norms, select_layers(norm_nodes, len(_NORMS)), strict=True),
        *((module, node) for module, node in heads if module),
    ]
    for module, node in pairs:
        weight, bias = graph.get_weight_and_bias(node)
        _assign_parameter(module.weight, weight)
        _assign_parameter(module.bias, bias)


def _assign_parameter(parameter: torch.Tensor, values: Any) -> None:
    if parameter.shape != values.shape:  # `copy_` would broadcast.
        raise ValueError
    parameter.copy_(torch.tensor(np.array(values)))
