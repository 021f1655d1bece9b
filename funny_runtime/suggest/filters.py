"""Detects headlines with sensitive topics, for which the lexicon is not used.

Each list in topics/ holds patterns. A word matches all its forms (`stab`, `shoot/shot`), `*` any
suffix (`murder*`) or, alone, any word; `|` is alternation (`house|flat`), and hyphens join the
words of a phrase (`house|flat-fire`).
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from funny_runtime.errors import SensitiveTopicError
from funny_runtime.suggest.groups import find_national_origin
from funny_runtime.suggest.inflection import VERB_FORMS, inflect_word
from funny_runtime.suggest.lexicon import read_word_list

# Each list of patterns, and how the error message names its topic.
_TOPICS = {
    "suicide": "suicide or self-harm",
    "abuse": "abuse",
    "children": "children",
    "death": "death",
    "violence": "violence",
    "minorities": "a minority",
    "illness": "illness",
    "disaster": "an accident or disaster",
}

_UNDER_18 = (
    r"(?:1[0-7]|[1-9]|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:thir|four|fif|six|seven)teen)"
)
_CHILD_AGE_PATTERN = re.compile(
    rf"""(?<![\w-]) {_UNDER_18} [ -]* (?: (?:year|yr)s?[ -]*olds? | y/?o ) \b
       | \w+ [ -]+ (?:month|week|day)s? [ -]+ olds? \b
       | \b (?:age[ds]?|under-) [ ]? {_UNDER_18} s? \b
       | (?<=[a-z],[ ]) {_UNDER_18} (?= [ ]and[ ]\d | ,(?!\d) | $ )
       | (?<=[a-z][ ]\() {_UNDER_18} (?=\))""",
    re.VERBOSE,
)
_LIFESPAN = re.compile(r"^rip\b|\bgone at \d\d\b|[(,] ?19\d\d ?- ?20\d\d\)?$")
# Punctuation is tokenized, so that no phrase is found across them.
_WORD = re.compile(r"[a-z]+|\d+|[,:;]")
# Otherwise "a" would match "as", and "i" for "is".
_MIN_INFLECTED_LENGTH = 3


class Topic(NamedTuple):
    """What a headline seems to be about, and the words that show it."""

    name: str
    matched_text: str


def validate_topic(headline: str) -> None:
    """Raise SensitiveTopicError if a normalised headline has a sensitive topic."""
    if topic := find_sensitive_topic(headline):
        raise SensitiveTopicError(
            f"no suggestions: the headline seems to be about {topic.name} "
            f"({topic.matched_text!r}), which the built-in words do not joke about; your own "
            "candidates are still ranked"
        )


def find_sensitive_topic(headline: str) -> Topic | None:
    """Find a sensitive topic in a normalised headline. This favors recall."""
    text = _strip_accents(headline).lower()
    words = _WORD.findall(text)
    for start, end in list(_find_keyword_spans("harmless", words)):
        words[start:end] = [""] * (end - start)

    for list_name, name in _TOPICS.items():
        for start, end in _find_keyword_spans(list_name, words):
            return Topic(name, " ".join(words[start:end]))
    if age := _CHILD_AGE_PATTERN.search(text):
        return Topic(_TOPICS["children"], age[0])
    if lifespan := _LIFESPAN.search(text):
        return Topic(_TOPICS["death"], lifespan[0])
    if people := find_national_origin(words):
        return Topic("people of one national origin", people)
    return None


def is_child_or_minority_term(word: str) -> bool:
    """Return whether `word`, in any letter case, matches a pattern for children or a minority."""
    words = [_strip_accents(word).lower()]
    return any(_find_keyword_spans("children", words)) or any(
        _find_keyword_spans("minorities", words)
    )


def _find_keyword_spans(list_name: str, words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each span of words that matches a pattern in the list."""
    patterns = _index_patterns_by_initial(list_name)
    for start, word in enumerate(words):
        for pattern in patterns.get(word[:1], ()):
            span = words[start : start + len(pattern)]
            if len(span) == len(pattern) and all(map(_is_form_of, span, pattern)):
                yield start, start + len(pattern)


@cache
def _index_patterns_by_initial(list_name: str) -> dict[str, list[list[str]]]:
    patterns = defaultdict(list)
    for pattern in read_word_list(f"topics/{list_name}"):
        first_words, *rest = pattern.split("-")
        for first in first_words.split("|"):
            for initial in {spelling[0] for spelling in first.split("/")}:
                patterns[initial].append([first, *rest])
    return patterns


def _is_form_of(word: str, choices: str) -> bool:
    return any(
        word.startswith(entry[:-1]) if entry.endswith("*") else word in _get_inflections(entry)
        for entry in choices.split("|")
    )


@cache
def _get_inflections(entry: str) -> frozenset[str]:
    if len(entry) < _MIN_INFLECTED_LENGTH:
        return frozenset([entry])
    return frozenset(inflect_word(entry, form) for form in VERB_FORMS)


def _strip_accents(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
