"""Converts one transformer into the files that its baselines load, all with the same weights."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast
from unittest import mock

import onnx
import torch
from optimum.onnxruntime import ORTOptimizer, ORTQuantizer
from optimum.onnxruntime.configuration import AutoOptimizationConfig, AutoQuantizationConfig
from tokenizers import Tokenizer

from benchmarks.speed.baselines.optimum_export import export_features_graph
from benchmarks.speed.baselines.rebuild import rebuild_network
from benchmarks.speed.baselines.transformer import FP32_GRAPH_FILENAME, SETTINGS_FILENAME
from funny_runtime import FunnyError
from funny_runtime.model.directory import TOKENIZER_FILENAME, ModelDirectory
from funny_runtime.text.edits import parse_edit
from funny_runtime.tokenization.encoder import InputEncoder
from funny_train.families.model import TrainedModel
from funny_train.families.transformer import Transformer, load_from_adapters
from funny_train.filenames import BUNDLE_FILENAME
from funny_train.neural.hub import load_tokenizer
from funny_train.recipe import TransformerRecipe, validate_recipe
from funny_train.run.directory import Run

_OPTIMIZED_GRAPH_FILENAME = "model_optimized.onnx"
# The lengths differ, so that the tracer sees padding.
_EXAMPLES = [("Mayor fixes <roads/>", "toupee"), ("Senate <votes/> on the new budget", "dances")]


def has_vnni() -> bool:
    """Return whether the processor has AVX-512 VNNI, the int8 dot product instructions."""
    return bool(torch.cpu._is_vnni_supported())


def convert_bundled_model(model: ModelDirectory, output_dir: Path) -> None:
    """Convert a model that exists only as its int8 graph."""
    network, calibration = rebuild_network(model)
    tokenizer = Tokenizer.from_file(str(model.path / TOKENIZER_FILENAME))
    _write_files(network, model.load_encoder(), tokenizer, calibration, output_dir)


def convert_adapter_bundle(bundle_dir: Path, output_dir: Path) -> None:
    """Convert the single model in an adapter bundle."""
    ((name, member),) = json.loads((bundle_dir / BUNDLE_FILENAME).read_bytes())["members"].items()
    recipe = cast(TransformerRecipe, validate_recipe(member["record"]["recipe"]))
    model = load_from_adapters(recipe, bundle_dir / name)
    _convert_trained_model(model, member["record"]["calibration"], output_dir)


def convert_run(run_dir: Path, output_dir: Path) -> None:
    """Convert a finished run."""
    run = Run(run_dir)
    _convert_trained_model(run.model, run.metadata.calibration, output_dir)


def _convert_trained_model(
    model: TrainedModel, calibration: Sequence[float], output_dir: Path
) -> None:
    encoder, network = model[0], cast(Transformer, model.predictor)
    tokenizer = load_tokenizer(network.recipe.encoder, network.recipe.revision).backend_tokenizer
    _write_files(network.cpu(), encoder, tokenizer, calibration, output_dir)


def _write_files(
    network: Transformer,
    encoder: InputEncoder,
    tokenizer: Tokenizer,
    calibration: Sequence[float],
    output_dir: Path,
) -> None:
    tokenizer.save(str(output_dir / TOKENIZER_FILENAME))
    network.config.save_pretrained(output_dir)
    examples = [encoder.encode(parse_edit(*pair)) for pair in _EXAMPLES]
    export_features_graph(network, examples, output_dir / FP32_GRAPH_FILENAME)
    _optimize_graph(output_dir, network.config)
    _quantize_graph(output_dir)
    head = {
        "weight": network.head.linear.weight.tolist(),
        "bias": network.head.linear.bias.tolist(),
    }
    settings = {"template": encoder.parts, "calibration": calibration, **head}
    (output_dir / SETTINGS_FILENAME).write_text(json.dumps(settings), "utf-8")


def _optimize_graph(directory: Path, config: Any) -> None:
    """Apply optimum's O2, and verify that it fused the attention of a BERT encoder."""
    optimizer = ORTOptimizer.from_pretrained(directory, file_names=[FP32_GRAPH_FILENAME])
    optimizer.optimize(AutoOptimizationConfig.O2(), directory)
    nodes = onnx.load(directory / _OPTIMIZED_GRAPH_FILENAME).graph.node
    fused_count = Counter(node.op_type for node in nodes)["Attention"]
    if config.model_type == "bert" and fused_count < config.num_hidden_layers:
        raise FunnyError(
            f"O2 fused {fused_count} attention layers; expected {config.num_hidden_layers}, "
            "so the optimum baseline would be slower than it can be"
        )


def _quantize_graph(directory: Path) -> None:
    # Without VNNI, products of 8-bit weights overflow, and the baseline's scores would be wrong.
    config = AutoQuantizationConfig.avx512(is_static=False, reduce_range=not has_vnni())
    quantizer = ORTQuantizer.from_pretrained(directory, _OPTIMIZED_GRAPH_FILENAME)
    with mock.patch("optimum.onnxruntime.quantization.ONNXQuantizer", _create_quantizer):
        quantizer.quantize(config, directory)
    (directory / _OPTIMIZED_GRAPH_FILENAME).unlink()


def _create_quantizer(extra_options: dict[str, Any], **settings: Any) -> Any:
    """Create ONNX Runtime's quantizer with two options that optimum cannot pass.

    Type inference fails on O2's fused operators, so a default type is needed. The small matmuls of
    unfused attention stay in fp32, as in ONNX Runtime's own dynamic quantization.
    """
    from onnxruntime.quantization.onnx_quantizer import ONNXQuantizer

    extra_options |= {"DefaultTensorType": onnx.TensorProto.FLOAT, "MatMulConstBOnly": True}
    return ONNXQuantizer(extra_options=extra_options, **settings)
