"""Recognises the words for groups of people, whom a suggestion must not demean."""

import re
from collections.abc import Sequence
from itertools import pairwise

from funny_runtime.suggest.inflection import inflect_word
from funny_runtime.suggest.lexicon import Tone, read_word_list
from funny_runtime.text.edits import Edit

_WORD = re.compile(r"[a-z]+")
_NON_PERSON_PHRASE_PATTERN = re.compile(r"white house|(?:north|south) pole|pole (?:position|vault)")


def _expand_plurals(entries: str) -> frozenset[str]:
    forms = (
        (inflect_word(entry, "noun"), inflect_word(entry, "plural")) for entry in entries.split()
    )
    return frozenset(word for pair in forms for word in pair)


_NATIONALITIES = frozenset(read_word_list("nationalities"))
_PLURAL_DEMONYMS = frozenset(nationality + "s" for nationality in _NATIONALITIES)
# In English-language news these mean a country's public or its government, not a minority.
_MAJORITIES = _expand_plurals(
    "american australian austrian belgian brit british briton canadian czech dane danish dutch"
    " english european finn finnish french german norwegian russian saudi scot scottish swede"
    " swedish swiss welsh zealander"
)
_GENERIC_PERSON_NOUNS = _expand_plurals(
    "person/people man/men woman/women family community resident citizen national neighbor"
    " neighbour student worker laborer labourer maid driver tourist couple mother father"
    " descent origin heritage diaspora population voter american"
)

# Identity terms, as opposed to occupations and affiliations.
_IDENTITIES = (
    _NATIONALITIES
    | _PLURAL_DEMONYMS
    | _expand_plurals(
        "person/people man/men woman/women male female lady gentleman/gentlemen wife/wives husband"
        " mother father mom mum dad parent son daughter sister brother bride girlfriend"
        " grandmother grandfather grandma grandpa granny grandparent family community folk"
        " elder elderly senior pensioner retiree veteran poor unemployed jobless obese overweight"
        " blind dwarf/dwarves white christian catholic protestant evangelical baptist methodist"
        " anglican lutheran quaker nun monk believer worshiper worshipper pilgrim pole"
    )
)
_OTHER_GROUPS = _expand_plurals(
    "police staff crew crowd troop public clergy personnel workforce cabinet congress senate"
    " parliament jury team audience nation gop"
)
_PERSON_SUFFIX_PATTERN = re.compile(
    r"""\w{2}(?: [eo]rs | ists | ans | [ae]nts | ees | crats | ives | als | ites | men | people
               | ics | ires | aries )$
      | ^(?: fans|cops|dems|nurses|judges|chefs|pilots|athletes|aides|allies|tories|bosses|ceos|mps
           | experts|guests|hosts|inmates|priests|bishops|marines|guards|coaches|couples|adults
           | graduates|candidates|delegates|diplomats|colleagues|friends|pundits|stars|maids|guys
           | humans|chiefs|clerks|cooks|envoys|deputies|attorneys|spies|celebrities|models|vets )$
    """,
    re.VERBOSE,
)


def find_national_origin(words: Sequence[str]) -> str | None:
    """Find lower-case words that name people by origin: "haitians", or "polish workers"."""
    for word, following in pairwise([*words, ""]):
        if word in _MAJORITIES:
            continue
        if word in _PLURAL_DEMONYMS:
            return word
        if word in _NATIONALITIES and following in _GENERIC_PERSON_NOUNS:
            return f"{word} {following}"
    return None


def contains_identity_term(text: str) -> bool:
    """Return whether `text` names people by sex, age, family, faith or nationality."""
    return not _IDENTITIES.isdisjoint(
        _WORD.findall(_NON_PERSON_PHRASE_PATTERN.sub("", text.lower()))
    )


def get_allowed_tones(slot: Edit) -> set[Tone]:
    """Return the tones of the words that may go in a slot without demeaning a group of people."""
    about_an_identity = contains_identity_term(slot.original)
    if about_an_identity and contains_identity_term(slot.replaced):
        return {"friendly"}
    # "Women are <winners/>" and "<Young/> voters" say something of the group, too.
    next_word = _WORD.findall(slot.after.lower())[:1]
    near_words = _WORD.findall(slot.replaced.lower()) + next_word
    if about_an_identity or any(map(is_possible_group_term, near_words)):
        return {"friendly", "neutral"}
    return {"friendly", "neutral", "demeaning"}


def is_possible_group_term(word: str) -> bool:
    """Return whether a lower-case word may name people. A false positive removes candidates."""
    return word in _OTHER_GROUPS or _PERSON_SUFFIX_PATTERN.search(word) is not None
