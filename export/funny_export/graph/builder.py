"""Builds ONNX graphs from expressions, with the inputs and outputs that every model shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from funny_runtime.model.grades import GRADES
from funny_runtime.tokenization.encoder import IN_EDIT
from funny_train.run.directory import RunMetadata

OPSET = 18
MICROSOFT = "com.microsoft"
INPUT_IDS = "input_ids"
ROLES = "roles"
# The optional outputs that are the sigmoid of a linear layer of the same name in the head.
PROBABILITY_OUTPUTS = ("fit", "sensitive")

_OUTPUT_ORDER = ("score", "logits", *PROBABILITY_OUTPUTS, "states", "features")
# The first opset with RMSNormalization. Other graphs keep OPSET, which more runtimes support.
_RMS_NORM_OPSET = 23

Value = str
Operand = Value | ArrayLike | None
Weights = NDArray[np.float32]


class GraphBuilder:
    """Collects nodes, constants and outputs, and builds an ONNX model from them."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._output_names: dict[Value, str] = {}

    def add_node(self, op_type: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node and return its output. Operands other than tensor names become constants."""
        return self.add_multi_output_node(op_type, 1, *operands, **attributes)[0]

    def add_multi_output_node(
        self, op_type: str, output_count: int, *operands: Operand, **attributes: Any
    ) -> list[Value]:
        """Add a node and return its `output_count` outputs."""
        inputs = [self._resolve_operand(operand) for operand in operands]
        outputs = [f"{op_type}_{len(self._nodes)}_{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return outputs

    def add_output(self, name: str, value: Value, shape: Sequence[str | int | None]) -> None:
        """Declare `value` as the fp32 graph output `name`."""
        self._output_names[value] = name
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def cast_to_float(self, value: Operand) -> Value:
        """Cast `value` to fp32."""
        return self.add_node("Cast", value, to=TensorProto.FLOAT)

    def add_edit_mask(self) -> Value:
        """Return an fp32 mask, [rows, tokens], that is 1 at the replacement's tokens."""
        return self.cast_to_float(self.add_node("GreaterOrEqual", ROLES, IN_EDIT))

    def add_linear(self, features: Value, layer: Any) -> Value:
        """Apply the torch linear `layer` to `features`, [rows, width], in fp32."""
        weight, bias = to_numpy(layer.weight), to_numpy(layer.bias)
        return self.add_node("Gemm", features, weight, bias, transB=1)

    def add_masked_mean(self, states: Value, mask: Value) -> Value:
        """Average `states`, [rows, tokens, width], where `mask` is 1. An empty mask gives 0."""
        total = self.add_node("MatMul", self.add_node("Unsqueeze", mask, [1]), states)
        count = self.add_node("Max", self.add_node("ReduceSum", mask, [1]), 1.0)
        return self.add_node("Div", self.add_node("Squeeze", total, [1]), count)

    def clip_to_grade_range(self, score: Value) -> Value:
        """Clip `score` to the range of the grades."""
        return self.add_node("Clip", score, float(GRADES[0]), float(GRADES[-1]))

    def inline_model(self, model: onnx.ModelProto, *inputs: Value) -> list[Value]:
        """Copy the nodes of `model`, connect them to `inputs`, and return its outputs."""
        subgraph = onnx.compose.add_prefix(model, f"inline_{len(self._nodes)}/").graph
        for declared, value in zip(subgraph.input, inputs, strict=True):
            self._nodes.append(helper.make_node("Identity", [value], [declared.name]))
        for node in subgraph.node:
            # Earlier T5 exports have ONNX Runtime's non-standard name for the same operator.
            if node.op_type == "SimplifiedLayerNormalization":
                node.op_type = "RMSNormalization"
        self._nodes += subgraph.node
        self._constants += subgraph.initializer
        return [output.name for output in subgraph.output]

    def add_score_outputs(self, head_output: Value, head_type: str, metadata: RunMetadata) -> None:
        """Derive the outputs `score` and `logits` from `head_output`, [rows, 1] or [rows, 4]."""
        add_node = self.add_node
        if head_type == "grades":
            logits = head_output
            grades = np.array(GRADES, dtype=np.float32)[:, None]
            score = add_node("MatMul", add_node("Softmax", head_output), grades)
        else:
            zeros = add_node("Mul", head_output, 0.0)
            logits = add_node("Add", zeros, np.log(metadata.grade_shares))
            score = add_node("Relu", head_output) if head_type == "relu" else head_output
        slope, intercept = map(float, metadata.calibration)
        score = add_node("Add", add_node("Mul", add_node("Reshape", score, [-1]), slope), intercept)
        self.add_output("score", self.clip_to_grade_range(score), ["rows"])
        self.add_output("logits", logits, ["rows", len(GRADES)])

    def build_model(self) -> onnx.ModelProto:
        """Return the model, with the oldest opsets and IR version that its nodes allow."""
        # Outputs are renamed in place, since an Identity node would copy its tensor in every run.
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [self._output_names.get(name, name) for name in names]
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["rows", "tokens"])
            for name in (INPUT_IDS, ROLES)
        ]
        outputs = sorted(self._outputs, key=lambda output: _OUTPUT_ORDER.index(output.name))
        graph = helper.make_graph(self._nodes, "funny", inputs, outputs, self._constants)
        has_rms_norm = any(node.op_type == "RMSNormalization" for node in self._nodes)
        versions = {node.domain: 1 for node in self._nodes}
        versions[""] = _RMS_NORM_OPSET if has_rms_norm else OPSET
        opsets = [helper.make_opsetid(*entry) for entry in sorted(versions.items())]
        ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)

    def _resolve_operand(self, operand: Operand) -> Value:
        """Return the tensor name of `operand`. An array becomes a constant, with fp32 floats."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name


def to_numpy(tensor: Any) -> Weights:
    """Convert a torch tensor to an fp32 array."""
    return np.asarray(tensor.detach().cpu().numpy(), dtype=np.float32)
