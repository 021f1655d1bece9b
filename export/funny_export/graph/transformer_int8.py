"""The optimized int8 graph for BERT-like and T5 encoders.

The runtime batches rows of equal length, so there is no padding and no mask. The last layer is
computed only at the positions that the head reads. Hidden states are [tokens x rows, width]
matrices in position-major order, in which attention reads each head without a copy.

`funny_train.neural.onnx_import` reads BERT's weights back by node order.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from funny_export.graph import architectures, quantization
from funny_export.graph.architectures import EncoderLayerModules
from funny_export.graph.builder import INPUT_IDS, MICROSOFT, ROLES, GraphBuilder, Value, to_numpy
from funny_export.graph.calibration import collect_calibration_stats
from funny_export.graph.lstm import add_bilstm
from funny_export.graph.quantization import CalibratedLinear
from funny_runtime.tokenization.encoder import ROLE_COUNT, Encoding
from funny_train.families.transformer import Transformer
from funny_train.progress import create_progress_bar


def add_int8_encoder(graph: GraphBuilder, network: Transformer, rows: Sequence[Encoding]) -> Value:
    """Add the encoder with scales calibrated on `rows`. Return the head's input: [rows, width]."""
    return _Int8EncoderBuilder(graph, network, rows).add_encoder()


class _Int8EncoderBuilder:
    def __init__(self, graph: GraphBuilder, network: Transformer, rows: Sequence[Encoding]) -> None:
        self._graph, self._add_node = graph, graph.add_node
        self._add_matmuls = partial(quantization.add_quantized_matmuls, graph)
        self._network, self._config, self._recipe = network, network.config, network.recipe
        self._is_t5 = self._config.model_type == "t5"
        self._layers = architectures.list_layer_modules(network)
        modules = [m for x in self._layers for m in (x.query, x.attention_output, x.up, x.down)]
        self._stats = collect_calibration_stats(network, modules, rows)

        self._row_count = self._add_node("Shape", INPUT_IDS, end=1)
        self._length = self._add_node("Shape", INPUT_IDS, start=1)
        self._roles = self._add_node("Transpose", ROLES)
        head_count = self._config.num_attention_heads
        self._head_size = self._layers[0].query.out_features // head_count
        self._per_head_shape = self._add_shape(head_count, self._head_size)
        self._attention_bias = self._add_attention_bias()

    def add_encoder(self) -> Value:
        positions, edit_weights = self._select_pooled_positions()
        states = self._add_embeddings()
        with create_progress_bar("quantizing", len(self._layers), "layer") as bar:
            for index, layer in enumerate(self._layers):
                if self._recipe.mark_edit and index == self._recipe.frozen_layers:
                    roles = self._add_node("Reshape", self._roles, [-1])
                    role_embeddings = self._add_node("Gather", to_numpy(self._network.marks), roles)
                    states = self._add_node("Add", states, role_embeddings)
                is_last = layer is self._layers[-1]
                states = self._add_attention(layer, states, positions if is_last else None, is_last)
                states = self._add_feed_forward(layer, states)
                bar.update()
        if self._is_t5:
            final_norm = self._network.backbone.final_layer_norm
            states = self._add_rms_norm(states, to_numpy(final_norm.weight))
        states = self._add_node("Reshape", states, self._add_shape(self._config.hidden_size))
        return self._add_pooling(states, edit_weights)

    def _add_shape(self, *sizes: int) -> Value:
        """Return the shape [positions, rows, *sizes], for Reshape."""
        return self._add_node("Concat", [-1], self._row_count, sizes, axis=0)

    def _add_embeddings(self) -> Value:
        add_node = self._add_node
        ids = add_node("Reshape", add_node("Transpose", INPUT_IDS), [-1])
        token_table = to_numpy(self._network.embeddings.weight)
        token_embeddings = quantization.add_quantized_embedding(self._graph, token_table, ids)
        if self._is_t5:
            return token_embeddings
        table = architectures.compute_position_embeddings(self._network, self._recipe.max_tokens)
        offsets = add_node("Slice", np.arange(len(table))[:, None] * ROLE_COUNT, [0], self._length)
        flat_indices = add_node("Reshape", add_node("Add", offsets, self._roles), [-1])
        position_embeddings = add_node("Gather", table.reshape(-1, table.shape[2]), flat_indices)
        norm = self._network.backbone.embeddings.LayerNorm
        return self._add_residual(token_embeddings, position_embeddings, norm)

    def _add_attention_bias(self) -> Value | None:
        table = architectures.compute_attention_bias(self._network, self._recipe.max_tokens)
        if table is None:
            return None
        ends = self._add_node("Concat", self._length, self._length, axis=0)
        return self._add_node("Slice", table, [0, 0], ends, [2, 3])

    def _select_pooled_positions(self) -> tuple[Value | None, Value | None]:
        """Return the positions that pooling reads, [rows, count], and the edit's mean weights.

        Position 0 comes first, if it is read. A row whose edit is shorter than the longest in the
        batch is padded with other positions, of weight 0.
        """
        add_node, pooling = self._add_node, self._recipe.pooling
        if pooling == "bilstm":
            return None, None
        first = add_node("Mul", add_node("Slice", ROLES, [0], [1], [1]), 0)
        if "edit" not in pooling:
            return first, None
        edit_mask = self._graph.add_edit_mask()
        lengths = add_node("ReduceSum", edit_mask, [1])
        max_length = add_node("ReduceMax", lengths, [0], keepdims=0)
        max_length = add_node("Cast", max_length, to=TensorProto.INT64)
        mask, positions = self._graph.add_multi_output_node("TopK", 2, edit_mask, max_length)
        weights = add_node("Unsqueeze", add_node("Transpose", add_node("Div", mask, lengths)), [2])
        if pooling == "edit":
            return positions, weights
        return add_node("Concat", first, positions, axis=1), weights

    def _add_pooling(self, states: Value, edit_weights: Value | None) -> Value:
        """Pool the last layer's `states`, [positions, rows, width], into the head's input."""
        add_node, network, pooling = self._add_node, self._network, self._recipe.pooling
        if network.lstm:
            batch_first = add_node("Transpose", states, perm=[1, 0, 2])
            return add_bilstm(self._graph, network.lstm, batch_first)[1]
        if pooling == "edit":
            return add_node("ReduceSum", add_node("Mul", states, edit_weights), [0], keepdims=0)
        first = add_node("Gather", states, 0)
        if pooling == "first+edit":
            edit = add_node("Slice", states, [1], [self._recipe.max_tokens + 1])
            edit = add_node("ReduceSum", add_node("Mul", edit, edit_weights), [0], keepdims=0)
            return add_node("Concat", first, edit, axis=1)
        if pooling == "pooler":
            return add_node("Tanh", self._graph.add_linear(first, network.backbone.pooler.dense))
        return first

    def _add_attention(
        self, layer: EncoderLayerModules, states: Value, positions: Value | None, is_last: bool
    ) -> Value:
        """Add the attention sublayer, with queries only at `positions` if they are given."""
        add_node = self._add_node
        linears = self._get_linears(layer.query, layer.key, layer.value)
        inputs, (query, key, value) = self._apply_pre_norm(states, layer.attention_norm, linears)
        if is_last:
            self._graph.add_output("states", inputs, ["tokens by rows", self._config.hidden_size])
        # Attention is linear in the values, so their projection can smooth its output at no cost.
        (output,) = self._get_linears(layer.attention_output)
        smoothing_scales = output.stats.compute_smoothing_scales()
        value = value.divide_outputs(smoothing_scales)
        output = output.divide_inputs(smoothing_scales)

        bias = self._attention_bias
        if positions is None:
            projections = self._add_matmuls(inputs, query, key, value)
        else:
            flat_indices = self._compute_flat_indices(positions)
            states = add_node("Gather", states, flat_indices)
            query_input = add_node("Gather", inputs, flat_indices) if self._is_t5 else states
            projections = self._add_matmuls(query_input, query)
            projections += self._add_matmuls(inputs, key, value)
            if bias:
                bias = add_node("Gather", add_node("Squeeze", bias, [0]), positions, axis=1)
                bias = add_node("Transpose", bias, perm=[1, 0, 2, 3])
        (update,) = self._add_matmuls(self._add_dot_product_attention(projections, bias), output)
        return self._add_residual(update, states, layer.attention_norm)

    def _compute_flat_indices(self, positions: Value) -> Value:
        """Convert `positions`, [rows, count], to indices into the position-major states."""
        add_node = self._add_node
        row_count = add_node("Squeeze", self._row_count)
        offsets = add_node("Mul", add_node("Transpose", positions), row_count)
        indices = add_node("Add", offsets, add_node("Range", 0, row_count, 1))
        return add_node("Reshape", indices, [-1])

    def _add_dot_product_attention(self, projections: list[Value], bias: Value | None) -> Value:
        # MultiHeadAttention takes 1.7 times as long on rows this short, because of its copies.
        add_node = self._add_node
        query, key, value = (add_node("Reshape", x, self._per_head_shape) for x in projections)
        scale = 1.0 if self._is_t5 else self._head_size**-0.5
        # transBatch reads [tokens, rows, heads, width] as [rows, heads, tokens, width].
        add_matmul = partial(add_node, "FusedMatMul", transBatchB=1, domain=MICROSOFT)
        scores = add_matmul(query, key, transBatchA=1, transB=1, alpha=scale)
        weights = add_node("Softmax", add_node("Add", scores, bias) if bias else scores)
        context = add_node("Transpose", add_matmul(weights, value), perm=[2, 0, 1, 3])
        return add_node("Flatten", context, axis=2)

    def _add_feed_forward(self, layer: EncoderLayerModules, states: Value) -> Value:
        linears = self._get_linears(*filter(None, (layer.up, layer.gate)))
        inputs, linears = self._apply_pre_norm(states, layer.feed_forward_norm, linears)
        (down,) = self._get_linears(layer.down)
        is_relu = architectures.get_activation_name(self._config) == "relu"
        if is_relu and not layer.gate:
            update = quantization.add_quantized_relu_ffn(self._graph, inputs, linears[0], down)
        else:
            intermediate, *gates = self._add_matmuls(inputs, *linears)
            # FastGelu is within 0.0005 of the exact GELU, far below the quantization error.
            op_type, domain = ("Relu", None) if is_relu else ("FastGelu", MICROSOFT)
            intermediate = self._add_node(op_type, intermediate, domain=domain)
            for gate in gates:
                intermediate = self._add_node("Mul", intermediate, gate)
            (update,) = self._add_matmuls(intermediate, down)
        return self._add_residual(update, states, layer.feed_forward_norm)

    def _get_linears(self, *modules: Any) -> list[CalibratedLinear]:
        """Return the weights and statistics of `modules`, which share one input."""
        stats = self._stats[modules[0]]
        return [
            CalibratedLinear(
                to_numpy(module.weight).T,
                None if module.bias is None else to_numpy(module.bias),
                stats,
            )
            for module in modules
        ]

    def _apply_pre_norm(
        self, states: Value, norm: Any, linears: list[CalibratedLinear]
    ) -> tuple[Value, list[CalibratedLinear]]:
        """Apply T5's pre-norm, with the smoothing scales of `linears` folded into its weight."""
        if not self._is_t5:
            return states, linears
        smoothing_scales = linears[0].stats.compute_smoothing_scales()
        normalized = self._add_rms_norm(states, to_numpy(norm.weight) / smoothing_scales)
        return normalized, [linear.divide_inputs(smoothing_scales) for linear in linears]

    def _add_rms_norm(self, states: Value, weight: Any) -> Value:
        epsilon = self._config.layer_norm_epsilon
        return self._add_node("RMSNormalization", states, weight, epsilon=epsilon)

    def _add_residual(self, update: Value, states: Value, norm: Any) -> Value:
        """Add `update` to `states`, then apply `norm` in a post-norm architecture."""
        total = self._add_node("Add", update, states)
        if self._is_t5:
            return total
        # SkipLayerNormalization's CPU kernel takes eight times as long as these two nodes.
        weights = (to_numpy(norm.weight), to_numpy(norm.bias))
        return self._add_node("LayerNormalization", total, *weights, epsilon=norm.eps)
