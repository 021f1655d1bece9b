"""Inflects English nouns and verbs, and infers the form of a word from its suffix."""

import re
from typing import Literal

Form = Literal[
    "noun",
    "plural",
    "mass",
    "name",
    "adjective",
    "adverb",
    "verb",
    "present",
    "past",
    "participle",
    "gerund",
]
VERB_FORMS: tuple[Form, ...] = ("verb", "present", "past", "participle", "gerund")

_SHORT_SYLLABLE = re.compile(r"(?:qu|[^aeiou])*[aeiou][^aeiouwxy]")
_STRESSED_SUFFIX = re.compile(r"(?:[dbm]mit|pel|gret|forget|gin|run|ysit|plug|wrap|drop|frog|zag)$")
_ES_SUFFIX_STEM = re.compile(r"(?:[sxz]|sh|(?<!stoma)ch|^go|^veto)$")
_CONSONANT_AND_Y = re.compile(r"[^aeiou]y$")
_SILENT_E = re.compile(r"[^eoy]e$")
# Each pattern requires a vowel in the stem, so "king", "shed" and "fly" do not match. The -ing and
# -ly suffixes also occur in nouns ("meeting", "rally").
_FORMS_BY_SUFFIX: dict[str, tuple[Form, ...]] = {
    r"[aeiouy].*(?<![sui'])s": ("plural", "present"),
    r"[aeiouy].*(?<!e)ed": ("past", "participle"),
    r"[aeiouy].*ing": ("gerund", "noun"),
    r"[aeiouy].+(?<!p)ly": ("adverb", "noun"),
}
_UNINFLECTED_FORMS: tuple[Form, ...] = ("noun", "mass", "name", "adjective", "verb")


def inflect_word(entry: str, form: Form) -> str:
    """Return `form` of a word list `entry` such as `dance`, `goose/geese` or `eat/ate/eaten`."""
    lemma, *irregular_forms = entry.split("/")
    match form:
        case "plural":
            return irregular_forms[0] if irregular_forms else _add_s_suffix(lemma)
        case "present":
            return _add_s_suffix(lemma)
        case "past":
            return irregular_forms[0] if irregular_forms else _add_ed_suffix(lemma)
        case "participle":
            return irregular_forms[-1] if irregular_forms else _add_ed_suffix(lemma)
        case "gerund":
            return _add_ing_suffix(lemma)
        case _:
            return lemma


def infer_forms(word: str) -> tuple[Form, ...]:
    """Return the forms that the suffix of `word` implies. Irregular forms are not detected."""
    for pattern, forms in _FORMS_BY_SUFFIX.items():
        if re.search(f"{pattern}$", word, re.IGNORECASE):
            return (*forms, "name") if word.istitle() else forms
    return _UNINFLECTED_FORMS


def _add_s_suffix(lemma: str) -> str:
    if _ES_SUFFIX_STEM.search(lemma):
        return lemma + "es"
    if _CONSONANT_AND_Y.search(lemma):
        return lemma[:-1] + "ies"
    return lemma + "s"


def _add_ed_suffix(lemma: str) -> str:
    if _CONSONANT_AND_Y.search(lemma):
        return lemma[:-1] + "ied"
    return _get_verb_stem(lemma).removesuffix("e") + "ed"


def _add_ing_suffix(lemma: str) -> str:
    if lemma.endswith("ie"):
        return lemma[:-2] + "ying"
    if _SILENT_E.search(lemma):
        return lemma[:-1] + "ing"
    return _get_verb_stem(lemma) + "ing"


def _get_verb_stem(lemma: str) -> str:
    """Return the stem that precedes -ed and -ing, such as "hugg" or "panick"."""
    if _SHORT_SYLLABLE.fullmatch(lemma) or _STRESSED_SUFFIX.search(lemma):
        return lemma + lemma[-1]
    if lemma.endswith("ic"):
        return lemma + "k"
    return lemma
