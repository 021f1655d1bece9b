"""Locates the corresponding modules in each encoder architecture that supports int8 export."""

from typing import Any, NamedTuple

import torch

from funny_export.graph.builder import Weights, to_numpy
from funny_runtime.tokenization.encoder import ROLE_COUNT
from funny_train.families.transformer import Transformer

_FEED_FORWARD_PATHS = "intermediate.dense output.dense output.LayerNorm"
_BERT_PATHS = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    f"attention.output.LayerNorm {_FEED_FORWARD_PATHS}"
)
# For each model_type, a layer's submodule paths in the field order of EncoderLayerModules.
_MODULE_PATHS = {
    "bert": _BERT_PATHS,
    "roberta": _BERT_PATHS,
    "mpnet": "attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
    f"attention.LayerNorm {_FEED_FORWARD_PATHS}",
    "distilbert": "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
    "t5": "layer.0.SelfAttention.q layer.0.SelfAttention.k layer.0.SelfAttention.v "
    "layer.0.SelfAttention.o layer.0.layer_norm layer.1.DenseReluDense.wi "
    "layer.1.DenseReluDense.wo layer.1.layer_norm",
}


class EncoderLayerModules(NamedTuple):
    """One layer's modules. In a gated layer, `gate` multiplies the activation of `up`."""

    query: Any
    key: Any
    value: Any
    attention_output: Any
    attention_norm: Any
    up: Any
    down: Any
    feed_forward_norm: Any
    gate: Any = None


def supports_int8(config: Any) -> bool:
    """Return whether the int8 graph implements an encoder with this `config`."""
    return (
        config.model_type in _MODULE_PATHS
        and get_activation_name(config) in ("gelu", "gelu_new", "relu")
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
    )


def get_activation_name(config: Any) -> str | None:
    """Return the name of the feed-forward activation function."""
    names = ("hidden_act", "activation", "dense_act_fn")
    return next((getattr(config, name) for name in names if hasattr(config, name)), None)


def list_layer_modules(network: Transformer) -> list[EncoderLayerModules]:
    """List the modules of each layer of an encoder that supports int8."""
    paths = _MODULE_PATHS[network.config.model_type]
    if getattr(network.config, "is_gated_act", False):
        paths = paths.replace(".wi ", ".wi_0 ") + " layer.1.DenseReluDense.wi_1"
    return [
        EncoderLayerModules(*map(layer.get_submodule, paths.split())) for layer in network.layers
    ]


def compute_position_embeddings(network: Transformer, length: int) -> Weights:
    """Sum position and segment embeddings, by position and role: [length, roles, width]."""
    embeddings = network.backbone.embeddings
    starts_after_padding = network.config.model_type in ("mpnet", "roberta")
    start = embeddings.padding_idx + 1 if starts_after_padding else 0
    table = to_numpy(embeddings.position_embeddings.weight)[start : start + length, None]
    table = table.repeat(ROLE_COUNT, 1)
    if hasattr(embeddings, "token_type_embeddings"):
        segments = [role % 2 if network.has_segments else 0 for role in range(ROLE_COUNT)]
        table += to_numpy(embeddings.token_type_embeddings.weight)[segments]
    return table


def compute_attention_bias(network: Transformer, length: int) -> Weights | None:
    """Return MPNet's or T5's relative position bias: [1, heads, length, length]."""
    if network.config.model_type == "mpnet":
        states = torch.zeros(1, length, 1, device=network.device)
        return to_numpy(network.backbone.encoder.compute_position_bias(states))
    if network.config.model_type == "t5":
        attention: Any = network.layers[0].get_submodule("layer.0.SelfAttention")
        return to_numpy(attention.compute_bias(length, length))
    return None
