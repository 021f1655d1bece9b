"""Rebuilds a torch network from a bundled model's int8 graph, to give baselines its weights."""

from typing import cast

import transformers

from funny_runtime.model.directory import ModelDirectory
from funny_train.families.transformer import Transformer
from funny_train.neural.onnx_import import MATMUL_OPS, QuantizedGraphReader, copy_weights
from funny_train.recipe import TransformerRecipe, validate_recipe

_MATMULS_PER_LAYER = 6


def rebuild_network(model: ModelDirectory) -> tuple[Transformer, tuple[float, float]]:
    """Return the BERT network in `model`'s graph, and its calibration's slope and intercept."""
    graph = QuantizedGraphReader(model)
    recipe = cast(TransformerRecipe, validate_recipe(model.manifest["recipe"]))
    vocabulary_size, hidden_size = graph.get_embedding_tables()[0].shape
    layer_norm = graph.find_nodes("LayerNormalization")[0]
    head_count = next(
        int(head_shape[0])
        for node in graph.find_nodes("Concat")
        if (head_shape := graph.get_constant(node, 2)) is not None and len(head_shape) == 2
    )
    config = transformers.BertConfig(
        vocab_size=vocabulary_size,
        hidden_size=hidden_size,
        num_hidden_layers=len(graph.find_nodes(*MATMUL_OPS)) // _MATMULS_PER_LAYER,
        num_attention_heads=head_count,
        intermediate_size=graph.get_feed_forward_width(),
        hidden_act="relu" if recipe.relu else "gelu",
        max_position_embeddings=recipe.max_tokens,
        layer_norm_eps=next(a.f for a in layer_norm.attribute if a.name == "epsilon"),
    )
    network = Transformer(transformers.AutoModel.from_config(config), recipe).eval()
    copy_weights(graph, network)

    add_node = graph.get_producer(graph.find_nodes("Clip")[-1])
    slope, intercept = (
        graph.get_constant(graph.get_producer(add_node), 1),
        graph.get_constant(add_node, 1),
    )
    return network, (float(slope), float(intercept))
