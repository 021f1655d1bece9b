"""Splits text into words as spaCy does, from a serialized copy of spaCy's rules."""

import re
import string
from typing import Any


class RuleTokenizer:
    """Splits text at whitespace, and then at the prefixes, suffixes and infixes in `rules`."""

    def __init__(self, rules: dict[str, Any]) -> None:
        self._match_prefix = re.compile(rules["prefix"]).match
        self._search_suffix = re.compile(rules["suffix"]).search
        self._find_infixes = re.compile(rules["infix"]).finditer
        self._match_url = re.compile(rules["url"]).match
        self._special_cases: dict[str, list[str]] = rules["specials"]
        # A special case also applies inside a longer substring, after the affix rules split it.
        splits = {tuple(self._split_affixes(t, {})): w for t, w in self._special_cases.items()}
        self._merges = {split: words for split, words in splits.items() if len(split) > 1}
        self._merge_starts = frozenset(split[0] for split in self._merges)
        self._max_merge_length = max(map(len, self._merges), default=0)

    def __call__(self, text: str) -> list[str]:
        """Return the words and punctuation of `text`."""
        words: list[str] = []
        for substring in text.split():
            if substring in self._special_cases:
                words += self._special_cases[substring]
            elif substring.isalpha() or len(substring) == 1:
                words.append(substring)
            else:
                parts = self._split_affixes(substring, self._special_cases)
                words += self._merge_special_cases(parts)
        return words

    def _split_affixes(self, text: str, special_cases: dict[str, list[str]]) -> list[str]:
        """Split off prefixes and suffixes, and then split the remainder at its infixes."""
        head: list[str] = []
        tail: list[str] = []
        while text and text not in special_cases and not text.isalpha():
            prefix = match[0] if (match := self._match_prefix(text)) else ""
            rest = text[len(prefix) :]
            is_special = rest in special_cases
            match = None if is_special else self._search_suffix(rest, _count_leading_letters(rest))
            suffix = match[0] if match else ""
            if suffix and text.removesuffix(suffix) in special_cases:
                prefix, rest = "", text
            if not prefix and not suffix:
                break
            head.append(prefix)
            tail.append(suffix)
            text = rest.removesuffix(suffix)

        if text in special_cases:
            head += special_cases[text]
        elif text.isalpha() or self._match_url(text):
            head.append(text)
        else:
            start = 0
            for infix in self._find_infixes(text, _count_leading_letters(text)):
                if infix.start():
                    head += text[start : infix.start()], infix[0]
                    start = infix.end()
            head.append(text[start:])
        return [word for word in head + tail[::-1] if word]

    def _merge_special_cases(self, words: list[str]) -> list[str]:
        if self._merge_starts.isdisjoint(words[:-1]):
            return words
        return replace_ngrams(words, self._merges, self._max_merge_length)


def _count_leading_letters(text: str) -> int:
    """No rule splits a run of letters, so the slow patterns can start at its end."""
    return len(text) - len(text.lstrip(string.ascii_letters))


def replace_ngrams(
    words: list[str], replacements: dict[tuple[str, ...], list[str]], max_length: int
) -> list[str]:
    """Apply `replacements` to sequences of two or more words, leftmost and longest first."""
    result: list[str] = []
    start = 0
    while start < len(words):
        for end in range(min(len(words), start + max_length), start + 1, -1):
            if replacement := replacements.get(tuple(words[start:end])):
                result += replacement
                start = end
                break
        else:
            result.append(words[start])
            start += 1
    return result
