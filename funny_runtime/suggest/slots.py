"""Finds the replaceable words of a headline, and the lexicon entries allowed in each position.

A slot is an `Edit` whose `replacement` is ignored.
"""

import re
from collections.abc import Callable, Set
from functools import cache

from funny_runtime.suggest.filters import is_child_or_minority_term
from funny_runtime.suggest.groups import contains_identity_term, get_allowed_tones
from funny_runtime.suggest.inflection import Form
from funny_runtime.suggest.lexicon import Word, load_lexicon, lookup_entries, read_word_list
from funny_runtime.text.edits import Edit, find_tokens

_ARTICLE = re.compile(r"(?:^|[\s(])(an?) (?:['\"] )?$", re.IGNORECASE)
_LETTER_A = re.compile(r"\b(?:plan|vitamin|class|group|grade|type|series?) a $", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!uni[bcfv]|use|uku|one|eu)[aeiou]|hour|honor", re.IGNORECASE)
_INVALID_FORMS_AFTER_ARTICLE: set[Form] = {"plural", "mass", "verb", "present", "past"}
_LONG_WORD = re.compile(r"\b[^\W\d_]{4,}")
_MIN_SLOT_LENGTH = 3
# Less than 1, because uppercase headlines contain words such as "McCAIN" and "1990s".
_MIN_UPPERCASE_FRACTION = 0.8


def find_slots(headline: str) -> list[Edit]:
    """Return an unchanged edit for each content word of the normalized `headline`.

    Identity terms, such as "women" or "Kurds", are skipped.
    """
    return [
        Edit(headline[: token.start()], token[0], token[0], headline[token.end() :])
        for token in find_tokens(headline)
        if _is_replaceable(token[0].lower()) and not headline.lower().startswith("n't", token.end())
    ]


def get_candidates(slot: Edit, excluded_lemmas: Set[str]) -> list[Word]:
    """Return the lexicon entries allowed in `slot` by tone, article and possessive."""
    tones = get_allowed_tones(slot)
    skipped_lemmas = excluded_lemmas | {
        word.lemma for token in find_tokens(slot.original) for word in lookup_entries(token[0])
    }
    words = [
        word for word in load_lexicon() if word.tone in tones and word.lemma not in skipped_lemmas
    ]
    if (article := _ARTICLE.search(slot.before)) and not _LETTER_A.search(slot.before):
        requires_vowel = article[1].lower() == "an"
        words = [
            word
            for word in words
            if word.form not in _INVALID_FORMS_AFTER_ARTICLE
            and bool(_VOWEL_SOUND.match(word.text)) == requires_vowel
        ]
    if slot.after.lower().startswith("'s"):
        words = [word for word in words if not word.text.endswith("s")]
    return words


def get_case_converter(slot: Edit) -> Callable[[str], str]:
    """Return a function that converts a lexicon word to the letter case of `slot`."""
    upper_count = sum(map(str.isupper, slot.original))
    lower_count = sum(map(str.islower, slot.original))
    if upper_count > _MIN_UPPERCASE_FRACTION * (upper_count + lower_count):
        return str.upper
    if slot.replaced[0].isupper():
        return _capitalize_first_letter
    if slot.replaced.islower() and _LONG_WORD.match(slot.replaced):
        return str

    # A number, "on" or "iPhone" does not indicate the case, so infer it from the context.
    context_words = _LONG_WORD.findall(f"{slot.before} {slot.after}")
    is_title_case = len(context_words) > 2 and all(word[0].isupper() for word in context_words)
    return _capitalize_first_letter if is_title_case or (upper_count and not slot.before) else str


def _capitalize_first_letter(word: str) -> str:
    return word[0].upper() + word[1:]


def _is_replaceable(word: str) -> bool:
    if len(word) < _MIN_SLOT_LENGTH or not word.isalpha() or word in _load_function_words():
        return False
    return not contains_identity_term(word) and not is_child_or_minority_term(word)


@cache
def _load_function_words() -> frozenset[str]:
    return frozenset(read_word_list("function-words"))
