"""Exports a network with optimum, so that its optimizer recognizes the graph."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from optimum.exporters.onnx import OnnxConfig, export
from optimum.utils import NormalizedConfig
from transformers import PreTrainedModel

from funny_export.graph.builder import OPSET
from funny_runtime.tokenization.encoder import Encoding
from funny_train.families.transformer import Transformer
from funny_train.neural.network import PaddedBatch, pad_batch


class _FeatureModel(PreTrainedModel):
    _supports_sdpa = True

    def __init__(self, network: Transformer) -> None:
        super().__init__(network.backbone.config)
        self.network = network

    def forward(
        self, input_ids: torch.Tensor, roles: torch.Tensor, attention_mask: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        return {
            "features": self.network.compute_features(PaddedBatch(input_ids, roles, attention_mask))
        }


class _ExportConfig(OnnxConfig):  # type: ignore[misc]
    NORMALIZED_CONFIG_CLASS = NormalizedConfig
    example: PaddedBatch

    @property
    def inputs(self) -> dict[str, dict[int, str]]:
        return {name: {0: "batch_size", 1: "sequence_length"} for name in PaddedBatch._fields}

    @property
    def outputs(self) -> dict[str, dict[int, str]]:
        return {"features": {0: "batch_size"}}

    def generate_dummy_inputs(self, framework: str = "pt", **_: Any) -> dict[str, torch.Tensor]:
        return self.example._asdict()


def export_features_graph(network: Transformer, examples: Sequence[Encoding], path: Path) -> None:
    """Write to `path` a graph from token ids, roles and mask to the head's input."""
    model = _FeatureModel(network)
    config = _ExportConfig(model.config)
    config.example = pad_batch(examples)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Every benchmark run verifies the graph's scores.
        export(model, config, path, opset=OPSET, disable_dynamic_axes_fix=True)
