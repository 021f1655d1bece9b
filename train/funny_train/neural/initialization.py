"""Prepares a transformer for training: its starting weights, vocabulary and frozen parts."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import torch
import transformers

from funny_runtime import InputError
from funny_runtime.model.directory import TOKENIZER_FILENAME
from funny_train.filenames import CHECKPOINT_FILENAME
from funny_train.neural import hub, lora, pruning
from funny_train.neural.network import select_device, supports_bf16
from funny_train.neural.onnx_import import QuantizedGraphReader, copy_weights
from funny_train.start_model import find_start_model


def load_start_model(network: Any, tokenizer: Any, run_dir: Path) -> dict[str, Any]:
    """Apply the recipe's `start_from`, and return what the run's metadata records of it."""
    recipe = network.recipe
    if not recipe.start_from:
        return {}
    model = find_start_model(recipe.start_from)
    graph = QuantizedGraphReader(model)
    width = graph.get_feed_forward_width()
    if (saved := _load_unfinished_config(run_dir)) and (
        saved.intermediate_size != min(width, recipe.feed_forward or width)
        or (saved.vocab_size == len(tokenizer) and model.manifest["recipe"].get("added_words"))
    ):
        # An upgrade replaced the bundled model. Resume if the checkpoint has every weight.
        if recipe.frozen_layers or recipe.adapter_rank or not recipe.embedding_learning_rate:
            raise InputError(
                f"this run started from another {recipe.start_from} and keeps some of its weights; "
                "finish it with that model installed, or name a new directory"
            )
        pruning.resize_feed_forward(network, saved.intermediate_size)
        return {}
    pruning.resize_feed_forward(network, width)
    copy_weights(graph, network, recipe.layers if isinstance(recipe.layers, tuple) else None)
    if network.config.vocab_size > len(tokenizer):
        vocabulary = json.loads(model.read(TOKENIZER_FILENAME)).get("model", {}).get("vocab", {})
        hub.extend_vocabulary(tokenizer, sorted(vocabulary, key=vocabulary.get)[len(tokenizer) :])
    return {"started_from": model.manifest_sha256}


@torch.no_grad()
def add_frequent_words(network: Any, tokenizer: Any, text_counts: Counter[str]) -> None:
    """Add the `added_words` most frequent multi-token words, each near the mean of its tokens."""
    description = hub.describe_tokenizer(tokenizer)
    if not description or description.kind != "wordpiece":
        raise InputError(f"added_words requires a WordPiece encoder; got {network.recipe.encoder}")
    tokenize = hub.create_input_encoder(network.recipe, tokenizer).tokenize
    normalize = tokenizer.backend_tokenizer.normalizer.normalize_str
    counts: Counter[str] = Counter()
    for text, count in text_counts.items():
        for word in re.findall(r"\b[A-Za-z]{2,}\b", text):
            counts[word] += count
    split_counts: Counter[str] = Counter()
    for word, count in counts.items():
        if len(tokenize(word)) > 1:
            split_counts[normalize(word)] += count
    words = [word for word, _ in split_counts.most_common(network.recipe.added_words)]

    first_id = len(tokenizer)
    hub.extend_vocabulary(tokenizer, words)
    network.backbone.resize_token_embeddings(first_id + len(words), mean_resizing=False)
    table = network.embeddings.weight
    for index, word in enumerate(words, first_id):
        vectors = table[tokenize(word)]
        table[index] = vectors.sum(0) / len(vectors) ** 0.75  # A plain mean has too small a norm.


def set_trainable_parameters(network: Any) -> Any:
    """Freeze what the recipe does not train, and return the PEFT model if it has adapters."""
    recipe, peft_model = network.recipe, None
    trainable_layers = network.layers[recipe.frozen_layers :]
    if recipe.adapter_rank:
        peft_model = lora.add_adapters(network.backbone, trainable_layers, recipe.adapter_rank)
    else:
        network.layers.requires_grad_(False)
        trainable_layers.requires_grad_(True)
    # Parameters outside the layers, such as position embeddings, train with the token embeddings.
    for parameter in set(network.backbone.parameters()) - set(network.layers.parameters()):
        parameter.requires_grad_(recipe.embedding_learning_rate > 0)
    if recipe.pooling == "pooler":
        network.backbone.pooler.requires_grad_(True)
    if supports_bf16(select_device()):  # Cast frozen matrices once; autocast would at every step.
        for module in network.layers.modules():
            if isinstance(module, lora.LINEAR_TYPES) and not module.weight.requires_grad:
                module.bfloat16()
    return peft_model


def _load_unfinished_config(run_dir: Path) -> Any:
    if not (run_dir / CHECKPOINT_FILENAME).exists():
        return None
    with hub.wrap_hub_errors(run_dir / hub.ENCODER_DIRNAME):
        return transformers.AutoConfig.from_pretrained(run_dir / hub.ENCODER_DIRNAME)
