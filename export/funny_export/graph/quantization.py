"""int8 matrix multiplications whose result for a token is independent of the rest of its batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from funny_export.graph.builder import MICROSOFT, GraphBuilder, Value, Weights

# Without VNNI, x86 sums two uint8 x int8 products in 16 bits. 2 x 255 x 63 does not saturate.
MAX_QUANTIZED_WEIGHT = 63
EPSILON = 1e-12

# Maximum RMS error that a static scale may add to a matmul, relative to the output's variation.
STATIC_SCALE_TOLERANCE = 0.05
# Lower bound on a channel's abs_max, as a fraction of the median, so that activations larger than
# those in the calibration rows are not clipped.
_MIN_CHANNEL_RATIO = 0.25


class CalibrationStats(NamedTuple):
    """Per-channel statistics of a layer's input, and the activations of a sample of tokens."""

    minimum: Weights
    maximum: Weights
    mean: Weights
    sample_activations: Weights

    def compute_smoothing_scales(self) -> Weights:
        """Return SmoothQuant divisors, sqrt(abs_max), that move outliers into the weights."""
        abs_max = np.maximum(np.maximum(-self.minimum, self.maximum), 1e-3)
        lower_bound = _MIN_CHANNEL_RATIO * np.median(abs_max)
        scales: Weights = np.sqrt(np.maximum(abs_max, lower_bound), dtype=np.float32)
        return scales

    def compute_quantization_params(self) -> tuple[np.float32, np.uint8]:
        """Return the per-tensor uint8 scale and zero point that cover every channel."""
        low, high = min(float(self.minimum.min()), 0), max(float(self.maximum.max()), EPSILON)
        scale = (high - low) / 255
        return np.float32(scale), np.uint8(round(-low / scale))


class CalibratedLinear(NamedTuple):
    """The layer `x @ weight + bias`, with the calibration statistics of `x`."""

    weight: Weights
    bias: Weights | None
    stats: CalibrationStats

    def divide_inputs(self, scales: Weights) -> "CalibratedLinear":
        """Return the layer that computes the same output from `x / scales`."""
        stats = CalibrationStats(*(values / scales for values in self.stats))
        return CalibratedLinear(self.weight * scales[:, None], self.bias, stats)

    def divide_outputs(self, scales: Weights) -> "CalibratedLinear":
        """Return the layer whose output is this layer's divided by `scales`."""
        bias = None if self.bias is None else self.bias / scales
        return CalibratedLinear(self.weight / scales, bias, self.stats)


class _QuantizedTensor(NamedTuple):
    """A uint8 tensor. If it has `token_scales`, `scale` is 1."""

    values: Value
    scale: np.float32
    zero_point: np.uint8
    token_scales: Value | None = None


def add_quantized_embedding(graph: GraphBuilder, table: Weights, ids: Value) -> Value:
    """Store `table` in int8, and return its dequantized rows at `ids`."""
    quantized_table, scales = _round_to_int8(table, axis=1, max_value=127)
    rows = graph.add_node("Gather", quantized_table, ids)
    row_scales = graph.add_node("Gather", scales[:, 0], ids)
    return graph.add_node("DequantizeLinear", rows, row_scales, axis=0)


def add_quantized_matmuls(graph: GraphBuilder, x: Value, *layers: CalibratedLinear) -> list[Value]:
    """Quantize `x`, [tokens, width], once, and apply each of `layers` to it."""
    quantized_input, layers = _quantize_input(graph, x, layers)
    return [_add_matmul(graph, quantized_input, layer) for layer in layers]


def add_quantized_relu_ffn(
    graph: GraphBuilder, x: Value, up: CalibratedLinear, down: CalibratedLinear
) -> Value:
    """Apply `down(relu(up(x)))`, with no pass over the intermediate tensor if its scale is static.

    Quantizing to uint8 with zero point 0 is a ReLU, and a ReLU commutes with positive channel
    scales. So `up` can apply the smoothing scales and output uint8 directly.
    """
    smoothing_scales = down.stats.compute_smoothing_scales()
    up, down = up.divide_outputs(smoothing_scales), down.divide_inputs(smoothing_scales)
    quantized_input, (up,) = _quantize_input(graph, x, (up,))
    if not _is_static_scale_accurate((down,)):
        intermediate = _add_matmul(graph, quantized_input, up)
        return _add_matmul(graph, _quantize_per_token(graph, intermediate, apply_relu=True), down)
    scale, zero_point = down.stats.compute_quantization_params()
    if quantized_input.token_scales:
        intermediate = _add_matmul(graph, quantized_input, up)
        intermediate = graph.add_node("QuantizeLinear", intermediate, scale, zero_point)
    else:
        weight, weight_scales, bias = _quantize_weights(up)
        int32_bias = np.round(bias / (quantized_input.scale * weight_scales)).astype(np.int32)
        inputs = (quantized_input.values, quantized_input.scale, quantized_input.zero_point)
        weights = (weight, weight_scales, np.zeros(len(weight_scales), np.int8), int32_bias)
        intermediate = graph.add_node(
            "QGemm", *inputs, *weights, scale, zero_point, domain=MICROSOFT
        )
    return _add_matmul(graph, _QuantizedTensor(intermediate, scale, zero_point), down)


def _quantize_input(
    graph: GraphBuilder, x: Value, layers: tuple[CalibratedLinear, ...]
) -> tuple[_QuantizedTensor, tuple[CalibratedLinear, ...]]:
    """Quantize `x` with the cheapest scheme that is accurate enough, and adapt `layers` to it.

    The schemes are a static per-tensor scale; the same after smoothing, which costs one more pass
    over `x`; and dynamic per-token scales, which cost four more.
    """
    if not _is_static_scale_accurate(layers):
        smoothing_scales = layers[0].stats.compute_smoothing_scales()
        smoothed_layers = tuple(layer.divide_inputs(smoothing_scales) for layer in layers)
        if not _is_static_scale_accurate(smoothed_layers):
            return _quantize_per_token(graph, x), layers
        x, layers = graph.add_node("Mul", x, 1 / smoothing_scales), smoothed_layers
    scale, zero_point = layers[0].stats.compute_quantization_params()
    values = graph.add_node("QuantizeLinear", x, scale, zero_point)
    return _QuantizedTensor(values, scale, zero_point), layers


def _quantize_per_token(
    graph: GraphBuilder, x: Value, apply_relu: bool = False
) -> _QuantizedTensor:
    """Quantize each token with a scale computed from its own abs_max."""
    add_node = graph.add_node
    zero_point, level_count = (np.uint8(0), 255) if apply_relu else (np.uint8(128), 127)
    abs_max = add_node("ReduceMax", x if apply_relu else add_node("Abs", x), [1], keepdims=0)
    scales = add_node("Max", add_node("Div", abs_max, float(level_count)), EPSILON)
    zero_points = add_node("Expand", zero_point, add_node("Shape", scales))
    values = add_node("QuantizeLinear", x, scales, zero_points, axis=0)
    return _QuantizedTensor(values, np.float32(1), zero_point, add_node("Unsqueeze", scales, [1]))


def _add_matmul(graph: GraphBuilder, x: _QuantizedTensor, layer: CalibratedLinear) -> Value:
    weight, weight_scales, bias = _quantize_weights(layer)
    operands = (x.values, weight, x.scale, weight_scales, x.zero_point)
    if x.token_scales is None:
        return graph.add_node("MatMulIntegerToFloat", *operands, None, bias, domain=MICROSOFT)
    unscaled = graph.add_node("MatMulIntegerToFloat", *operands, domain=MICROSOFT)
    return graph.add_node("Add", graph.add_node("Mul", unscaled, x.token_scales), bias)


def _quantize_weights(layer: CalibratedLinear) -> tuple[NDArray[np.int8], Weights, Weights]:
    """Return int8 weights, per-column scales, and a bias corrected for the mean rounding error."""
    weight, scales = _round_to_int8(layer.weight, axis=0, max_value=MAX_QUANTIZED_WEIGHT)
    correction = layer.stats.mean @ (layer.weight - weight * scales)
    return weight, scales[0], correction if layer.bias is None else correction + layer.bias


def _round_to_int8(values: Weights, axis: int, max_value: int) -> tuple[NDArray[np.int8], Weights]:
    """Return integers within ±`max_value`, and the scales that dequantize them."""
    scales = np.maximum(np.abs(values).max(axis, keepdims=True), EPSILON) / np.float32(max_value)
    return np.round(values / scales).astype(np.int8), scales


def _is_static_scale_accurate(layers: tuple[CalibratedLinear, ...]) -> bool:
    """Compare the rounding error with the median token's signal, which outliers do not inflate."""
    activations = layers[0].stats.sample_activations
    scale, _ = layers[0].stats.compute_quantization_params()
    rounding_error = np.round(activations / scale) * scale - activations
    centered = activations - np.median(activations, 0)
    for layer in layers:
        error = np.mean((rounding_error @ layer.weight) ** 2)
        signal = np.median(np.mean((centered @ layer.weight) ** 2, 1))
        if error > STATIC_SCALE_TOLERANCE**2 * signal:
            return False
    return True
