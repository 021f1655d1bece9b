"""Encoders and tokenizers from Hugging Face."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import transformers

from funny_runtime import FunnyError, InputError
from funny_runtime.tokenization.encoder import TOKENIZERS, InputEncoder
from funny_runtime.tokenization.wordpiece import is_bert_tokenizer
from funny_train.recipe import TransformerRecipe

ENCODER_DIRNAME = "encoder"


class TokenizerFile(NamedTuple):
    """The name of the runtime's tokenizer for an encoder, and its `tokenizer.json`."""

    kind: str
    content: dict[str, Any]


@contextmanager
def wrap_hub_errors(name: str | Path) -> Iterator[None]:
    """Silence transformers' notices about unused heads, and reduce its errors to one line."""
    if not sys.stderr.isatty():  # As with our own bars.
        transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"the encoder {name} cannot be loaded: {cause}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)


def skip_weight_initialization() -> AbstractContextManager[None]:
    """Build encoders without random initialization, which takes seconds for a large one."""
    # The benchmark's environment has transformers 4, which keeps this elsewhere.
    module_name = (
        "modeling_utils" if transformers.__version__.startswith("4.") else "initialization"
    )
    context: AbstractContextManager[None] = import_module(
        f"transformers.{module_name}"
    ).no_init_weights()
    return context


def load_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    """Load an encoder's tokenizer, such that a typed `[SEP]` stays text."""
    with wrap_hub_errors(name):
        return transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, split_special_tokens=True
        )


def extend_vocabulary(tokenizer: Any, words: Sequence[str]) -> None:
    """Append `words` to a WordPiece tokenizer's vocabulary, in place."""
    backend = tokenizer.backend_tokenizer
    vocabulary = backend.get_vocab(with_added_tokens=False)
    vocabulary |= {word: index for index, word in enumerate(words, len(vocabulary))}
    backend.model = tokenizers.models.WordPiece(vocabulary, unk_token=backend.model.unk_token)


def save_config_and_tokenizer(config: Any, tokenizer: Any, directory: Path) -> None:
    """Save what rebuilds the encoder, so that a run no longer needs the hub."""
    config.save_pretrained(directory)
    try:
        tokenizer.save_pretrained(directory)
    except Exception as error:  # Its Rust side reports a full disk as a bare Exception.
        raise FunnyError(f"{directory} cannot be written: {error}") from None


def describe_tokenizer(tokenizer: Any) -> TokenizerFile | None:
    """Describe a tokenizer to the runtime, or return None if it exists only as Python code."""
    if not tokenizer.is_fast:
        return None
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    return TokenizerFile("wordpiece" if is_bert_tokenizer(spec) else "huggingface", spec)


def create_input_encoder(recipe: TransformerRecipe, tokenizer: Any) -> InputEncoder:
    """Create the recipe's input encoder, with the tokenizer that the runtime will use."""
    special = {
        "cls": (tokenizer.cls_token_id, tokenizer.bos_token_id, tokenizer.pad_token_id),
        "sep": (tokenizer.sep_token_id, tokenizer.eos_token_id),
    }
    template: list[str | int] = []
    for part in recipe.template:
        choices = [choice for choice in special.get(part, [part]) if choice is not None]
        if not choices:
            raise InputError(f"{recipe.encoder} has no {part} token; take it out of the template")
        template.append(choices[0])
    file = describe_tokenizer(tokenizer)
    tokenize = TOKENIZERS[file.kind](file.content) if file else _SlowTokenizerAdapter(tokenizer)
    return InputEncoder(tokenize, template, recipe.max_tokens)


class _SlowTokenizerAdapter:
    """Wraps a Python-only tokenizer, so that its encoder can still be a teacher."""

    def __init__(self, tokenizer: Any) -> None:
        self.unknown: int = tokenizer.unk_token_id or 0
        self._encode = lru_cache(1 << 16)(partial(tokenizer.encode, add_special_tokens=False))

    def __call__(self, text: str) -> list[int]:
        return list(self._encode(text)) if text.strip() else []
