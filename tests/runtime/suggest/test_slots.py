import pytest

from funny_runtime.suggest.lexicon import read_word_list
from funny_runtime.suggest.slots import find_slots, get_candidates, get_case_converter
from funny_runtime.text.edits import parse_edit


def get_candidate_texts(headline):
    return {word.text for word in get_candidates(parse_edit(headline, "x"), set())}


@pytest.mark.parametrize(
    ("headline", "expected"),
    [
        ("Senate <votes/> on budget", "naps"),
        ("<Senate/> votes on budget", "Naps"),
        ("Senate <Votes/> on Budget", "Naps"),
        ("Senate Votes <on/> Budget Plan", "Naps"),
        ("SENATE <VOTES/> ON BUDGET", "NAPS"),
        ("McCAIN WINS <50/> VOTES", "NAPS"),
        ("Senate questions <FBI/> chief", "Naps"),
        ("<50/> senators visit Paris", "Naps"),
        ("Trump <meets/> Angela Merkel", "naps"),
        ("<senate/> votes on budget", "naps"),
    ],
)
def test_case_converter_matches_slot(headline, expected):
    assert get_case_converter(parse_edit(headline, "x"))("naps") == expected


@pytest.mark.parametrize("before", ["Mayor opens an ", "AN ", "Mayor calls it an ' "])
def test_candidates_start_with_vowel_sound_after_an(before):
    texts = get_candidate_texts(before + "<office/>")
    assert {"igloo", "hourglass", "umbrella"} <= texts
    assert not {"unicorn", "unibrow", "ukulele", "onesie", "taco", "igloos", "underwear"} & texts


def test_candidates_start_with_consonant_sound_after_a():
    texts = get_candidate_texts("Mayor opens a <library/>")
    assert {"unicorn", "taco", "haunted"} <= texts
    assert not {"igloo", "hourglass", "tacos", "spaghetti"} & texts
    assert {"igloo", "naps"} <= get_candidate_texts("Plan A <fails/>")


def test_candidates_exclude_lemmas_in_headline():
    assert not {"dance", "danced", "pickles"} & get_candidate_texts("Pickle maker <dances/>")


def test_candidates_exclude_final_s_before_possessive():
    texts = get_candidate_texts("<Mayor/>'s plan fails")
    assert "walrus" not in texts and "tacos" not in texts and "taco" in texts


@pytest.mark.parametrize(
    "headline",
    [
        "<Voters/> head to the polls",
        "Mayor meets <teachers/>",
        "<POLICE/> GET NEW CARS",
        "<Democrats/> unveil plan",
        "Mayor thanks <local nurses/>",
        "Mayor meets <young/> farmers",
        "Women are the <winners/> of the budget",
        "Seniors <march/> on city hall",
    ],
)
def test_candidates_exclude_animals_and_insults_for_groups(headline):
    texts = get_candidate_texts(headline)
    animals = {entry.partition("/")[0] for entry in read_word_list("words/animals")}
    assert "wizards" in texts and "tacos" in texts
    assert not (animals | {"pigs", "rats", "clowns", "garbage", "smelly", "oink"}) & texts


@pytest.mark.parametrize("group", ["women", "Germans", "the elderly", "veterans", "WIVES"])
def test_candidates_are_friendly_for_identity_terms(group):
    words = get_candidates(parse_edit(f"Mayor thanks <{group}/>", "x"), set())
    assert len(words) > 50
    assert {word.tone for word in words} == {"friendly"}


def test_candidates_include_every_tone_in_other_slots():
    assert {"pigs", "clowns"} <= get_candidate_texts("White House defends <budget/>")


def test_find_slots_skips_function_words_and_identity_terms():
    slots = find_slots("Mayor DOESN'T meet the refugees, Kurds, Haitians, girls or women in 2020")
    assert [slot.replaced for slot in slots] == ["Mayor", "meet"]


@pytest.mark.parametrize(
    "headline", ["Scientists Publish Cheese Slogan", "Plan Upsets Japan", "Titans Finish Artisan"]
)
def test_find_slots_keeps_words_that_resemble_nationalities(headline):
    assert [slot.replaced for slot in find_slots(headline)] == headline.split()
