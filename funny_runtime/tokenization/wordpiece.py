"""BERT's tokenizer, with the same ids as Hugging Face's. A typed `[SEP]` is ordinary text."""

import json
import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

_MAX_WORD_LENGTH = 100
_CONTINUATION_PREFIX = "##"
_ASCII_WORD = re.compile(r"[0-9A-Za-z]+|[^ ]")
# The settings in Hugging Face's `tokenizer.json` that `WordPiece` implements.
_BERT_SETTINGS: dict[str, dict[str, object]] = {
    "normalizer": {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {
        "type": "WordPiece",
        "continuing_subword_prefix": _CONTINUATION_PREFIX,
        "max_input_chars_per_word": _MAX_WORD_LENGTH,
    },
}


class WordPiece:
    """Splits words into vocabulary pieces by greedy longest match.

    `config` is Hugging Face's `tokenizer.json`, or the `pieces` table of formats 1 and 2.
    """

    splits_at_spaces = True

    def __init__(self, config: dict[str, Any]) -> None:
        if "pieces" in config:
            pieces, unknown_token, normalizer = config["pieces"], config["unknown"], config
            self._ids: dict[str, int] = dict(zip(pieces, range(len(pieces)), strict=True))
        elif is_bert_tokenizer(config):
            self._ids, unknown_token = config["model"]["vocab"], config["model"]["unk_token"]
            normalizer = config["normalizer"]
        else:
            raise ValueError("expected BERT's normalizer, pre-tokenizer and WordPiece model")
        self.unknown = self._ids[unknown_token]
        self._lowercase: bool = normalizer["lowercase"]
        strip_accents = normalizer["strip_accents"]
        self._strip_accents: bool = self._lowercase if strip_accents is None else strip_accents

    def __call__(self, text: str) -> list[int]:
        """Return the token ids of `text`."""
        if not (text.isascii() and text.isprintable()):
            words = self._split_unicode(text)
        else:
            text = text.lower() if self._lowercase else text
            if text.isalnum():
                return self._encode_word(text)
            words = _ASCII_WORD.findall(text)
        token_ids = []
        for word in words:
            token_ids += self._encode_word(word)
        return token_ids

    def _split_unicode(self, text: str) -> list[str]:
        deleted, ideograph, combining_mark, word = _compile_unicode_patterns()
        text = ideograph.sub(r" \g<0> ", deleted.sub("", text))
        if self._strip_accents:
            text = combining_mark.sub("", unicodedata.normalize("NFD", text))
        if self._lowercase:
            # BERT lowercases each character separately, so it never produces a final sigma.
            text = text.replace("Σ", "σ").lower()
        return word.findall(text)

    def _encode_word(self, word: str) -> list[int]:
        if len(word) > _MAX_WORD_LENGTH:
            return [self.unknown]
        get_id = self._ids.get
        token_ids = []
        prefix = ""
        while piece := word:
            while (token_id := get_id(prefix + piece)) is None:
                piece = piece[:-1]
                if not piece:
                    return [self.unknown]
            token_ids.append(token_id)
            word, prefix = word[len(piece) :], _CONTINUATION_PREFIX
        return token_ids


def is_bert_tokenizer(config: dict[str, Any]) -> bool:
    """Return whether `WordPiece` implements the Hugging Face `tokenizer.json` in `config`."""
    return all(token["special"] for token in config["added_tokens"]) and all(
        (config[section] or {}).get(key) == value
        for section, settings in _BERT_SETTINGS.items()
        for key, value in settings.items()
    )


@cache
def _compile_unicode_patterns() -> tuple[re.Pattern[str], ...]:
    """BERT's character classes are those of Unicode 8, so `unicodedata` cannot provide them."""
    classes = json.loads(Path(__file__).with_name("bert_characters.json").read_bytes())
    punctuation = classes["punctuation"]
    return (
        *(re.compile(f"[{classes[name]}]") for name in ("deleted", "ideographs", "marks")),
        re.compile(rf"[^\s{punctuation}]+|\S"),
    )
