"""A word-level tokenizer for the BiLSTM and Ridge, configured by tables compiled in training."""

import re
from itertools import chain, pairwise
from typing import Any

from funny_runtime.tokenization.cache import BoundedCache
from funny_runtime.tokenization.rule_tokenizer import RuleTokenizer, replace_ngrams

_WORD = re.compile(r"\w+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


class WordTokenizer:
    """Splits, expands, filters, lowercases, merges phrases, drops stop words, then stems."""

    unknown = 0

    def __init__(self, config: dict[str, Any]) -> None:
        self._split = RuleTokenizer(config["splitter"])
        self._keep: str = config["keep"]
        self._expansions: dict[str, str] = config["expansions"]
        self._names = frozenset(config["names"])
        self._phrases = {tuple(phrase.split()): [phrase] for phrase in config["phrases"]}
        self._phrase_bigrams = frozenset(phrase[:2] for phrase in self._phrases)
        self._max_phrase_length = max(map(len, self._phrases), default=0)
        self._stop_words = frozenset(config["stop_words"])
        self._reductions: dict[str, str] = config["reductions"]
        self._ids = {word: index for index, word in enumerate(config["vocabulary"], 1)}
        # Only phrases span a space. With phrases, the steps before merging are cached per word.
        self.splits_at_spaces = not self._phrases
        self._word_cache = BoundedCache(self.clean_words)

    def __call__(self, text: str) -> list[int]:
        """Return the token ids of `text`."""
        get_id, unknown = self._ids.get, self.unknown
        return [get_id(word, unknown) for word in self.split_words(text)]

    def split_words(self, text: str) -> list[str]:
        """Return the words and phrases of `text` in the form that the vocabulary lists."""
        if self._phrases:
            words = list(chain.from_iterable(map(self._word_cache.__getitem__, text.split())))
            if not self._phrase_bigrams.isdisjoint(pairwise(words)):
                words = replace_ngrams(words, self._phrases, self._max_phrase_length)
        else:
            words = self.clean_words(text)
        if not self._stop_words and not self._reductions:
            return words
        reduce, stop_words = self._reductions.get, self._stop_words
        return [reduce(word, word) for word in words if word not in stop_words]

    def clean_words(self, text: str) -> list[str]:
        """Split `text`, and expand, filter and lowercase its words."""
        words = self._split(text)
        if expansions := self._expansions:
            words = [expansions.get(word.lower(), word) for word in words]
        if self._keep == "letters":
            words = [word if word.isalpha() else _NOT_LETTERS.sub("", word) for word in words]
        if self._keep != "all":  # This also removes URLs.
            words = [word for word in words if word.isalpha() or _WORD.fullmatch(word)]
        if names := self._names:
            return [word if word in names else word.lower() for word in words]
        return list(map(str.lower, words))
