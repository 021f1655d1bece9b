"""Wraps any Hugging Face tokenizer with the `tokenizers` library. Needs the `tokenizers` extra."""

import json
from typing import Any

from funny_runtime.errors import ModelError
from funny_runtime.utils.extras import require_extra

_UNKNOWN_TOKENS = ("<unk>", "[UNK]", "<|endoftext|>")


class HuggingFaceTokenizer:
    """Converts text to token ids as the `tokenizer.json` in `config` specifies.

    It adds no special token, reads a typed one such as `</s>` as text, and never pads or truncates.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        with require_extra(ModelError):
            import tokenizers
        serialized = json.dumps(_disable_special_pieces(config))
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(serialized)
        except Exception as error:  # The Rust binding raises a bare Exception.
            raise ModelError(
                f"tokenizers {tokenizers.__version__} cannot read this model's tokenizer: {error}"
            ) from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True
        names = (config["model"].get("unk_token"), *_UNKNOWN_TOKENS)
        added_ids = {token["content"]: token["id"] for token in config.get("added_tokens", [])}
        self.unknown: int = next((added_ids[name] for name in names if name in added_ids), 0)

    def __call__(self, text: str) -> list[int]:
        """Return the token ids of `text`."""
        if not text.strip():
            return []
        # The library accepts only valid UTF-8, which excludes lone surrogates.
        valid_text = text.encode(errors="replace").decode()
        # One text per call: the batch methods start a thread pool, which is not fork-safe.
        token_ids: list[int] = self._tokenizer.encode(valid_text, add_special_tokens=False).ids
        return token_ids


def _disable_special_pieces(config: dict[str, Any]) -> dict[str, Any]:
    """Stop a Unigram model, such as T5's, from matching special tokens as ordinary pieces."""
    model = config["model"]
    if model.get("type") != "Unigram":
        return config
    special = {token["content"] for token in config.get("added_tokens", []) if token["special"]}
    # Normalized text never contains NUL, so such a piece keeps its id and matches nothing.
    pieces = [("\0" + text if text in special else text, score) for text, score in model["vocab"]]
    return config | {"model": model | {"vocab": pieces}}
