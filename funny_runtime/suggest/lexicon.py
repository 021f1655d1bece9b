"""Loads the built-in word lists and expands each lemma into its inflected forms."""

import re
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from funny_runtime.suggest.inflection import VERB_FORMS, Form, inflect_word

Tone = Literal["friendly", "neutral", "demeaning"]

DATA_DIR = Path(__file__).parent / "data"
_TONE_BY_SUFFIX: dict[str, Tone] = {"*": "demeaning", "+": "friendly"}
# For each file in data/words/: the forms to generate, and the tone of entries without a suffix.
_WORD_LISTS: dict[str, tuple[tuple[Form, ...], Tone]] = {
    "nouns": (("noun", "plural"), "neutral"),
    "animals": (("noun", "plural"), "demeaning"),
    "roles": (("noun", "plural"), "friendly"),
    "plurals": (("plural",), "neutral"),
    "mass-nouns": (("mass",), "neutral"),
    "names": (("name",), "neutral"),
    "verbs": (VERB_FORMS, "neutral"),
    "adjectives": (("adjective",), "neutral"),
    "adverbs": (("adverb",), "neutral"),
}


class Word(NamedTuple):
    """One inflected form of `lemma`. `tone` is its connotation when applied to people."""

    text: str
    lemma: str
    form: Form
    tone: Tone


def read_word_list(name: str) -> list[str]:
    """Return the whitespace-separated entries of `data/{name}.txt`, without comments."""
    text = (DATA_DIR / f"{name}.txt").read_text("utf-8")
    return re.sub("#.*", "", text).split()


@cache
def load_lexicon() -> tuple[Word, ...]:
    """Return every form of every lemma. A surface form such as "dances" can occur twice."""
    words = []
    for name, (forms, default_tone) in _WORD_LISTS.items():
        for raw_entry in read_word_list(f"words/{name}"):
            entry = raw_entry.rstrip("".join(_TONE_BY_SUFFIX))
            tone = _TONE_BY_SUFFIX.get(raw_entry[-1], default_tone)
            lemma = entry.partition("/")[0]
            for form in forms:
                text = entry if name == "plurals" else inflect_word(entry, form)
                words.append(Word(text, lemma, form, tone))

    # Homographs share a demeaning tone (the verb and noun "fish") and a lemma ("napping").
    demeaning = {word.text for word in words if word.tone == "demeaning"}
    verb_lemmas = {word.text: word.lemma for word in words if word.form == "gerund"}
    return tuple(
        Word(text, verb_lemmas.get(text, lemma), form, "demeaning" if text in demeaning else tone)
        for text, lemma, form, tone in words
    )


@cache
def list_lexicon_words() -> tuple[str, ...]:
    """Return the distinct surface forms in the lexicon. Only proper names are capitalized."""
    return tuple(dict.fromkeys(word.text for word in load_lexicon()))


def lookup_entries(text: str) -> list[Word]:
    """Return the lexicon entries whose surface form is `text`, ignoring case."""
    return _build_text_index().get(text.casefold(), [])


@cache
def _build_text_index() -> dict[str, list[Word]]:
    index: dict[str, list[Word]] = {}
    for word in load_lexicon():
        index.setdefault(word.text.casefold(), []).append(word)
    return index
