import json
import re

import pytest

from funny_runtime import InputError, Scorer
from funny_runtime.suggest.lexicon import (
    list_lexicon_words,
    lookup_entries,
)
from funny_runtime.text.edits import parse_edit
from helpers import ROOT, run_cli


@pytest.fixture(scope="module")
def fast_scorer():
    return Scorer("fast")


@pytest.mark.parametrize(
    ("model", "headline"),
    [("fast", "Scientists Publish Cheese Slogan"), ("default", "Senate <Votes/> on Budget")],
)
def test_suggest_returns_model_scores_in_descending_order(model, headline):
    scorer = Scorer(model)
    suggestions = scorer.suggest(headline, top=5)
    assert len(suggestions) == 5
    assert [item.score for item in suggestions] == sorted(
        (item.score for item in suggestions), reverse=True
    )
    for item in suggestions:
        assert item.edit[0].isupper() and lookup_entries(item.edit)
        assert item.edited == re.sub("<.*/>", item.edit, item.headline)
        assert item.score == pytest.approx(scorer.score(item.headline, item.edit), abs=1e-5)


def test_suggest_supports_model_without_fit_output():
    scorer = Scorer(ROOT / "tests/stored_models/1/ridge")
    suggestions = scorer.suggest("Senate rejects <budget/>", top=3)
    assert [item.score for item in suggestions] == pytest.approx(
        [scorer.score(item.headline, item.edit) for item in suggestions], abs=1e-5
    )
    assert len(suggestions) == 3


def test_exclude_removes_every_form_of_lemma(fast_scorer):
    headline = "Senate <votes/> on budget"
    first = [item.edit for item in fast_scorer.suggest(headline, top=5)]
    remaining = [
        item.edit for item in fast_scorer.suggest(headline, top=200, exclude=map(str.upper, first))
    ]
    lemmas = {word.lemma for text in first for word in lookup_entries(text)}
    assert len(remaining) == 200
    assert not any(word.lemma in lemmas for text in remaining for word in lookup_entries(text))


def test_exclude_applies_to_candidates(fast_scorer):
    suggestions = fast_scorer.suggest("a <b/>", ["Naps", "Xyz", "soup"], exclude=["nap", "xyz"])
    assert [item.edit for item in suggestions] == ["soup"]


def test_candidates_are_returned_unmodified(fast_scorer):
    suggestions = fast_scorer.suggest("FARMERS WANT AN <ANSWER/>", ["hairdos", "haircuts"])
    assert {item.edit for item in suggestions} == {"hairdos", "haircuts"}


def test_candidate_gets_one_slot_without_marker(fast_scorer):
    suggestions = fast_scorer.suggest("Mayor of Leeds fixes the roads", ["streets", "toupee"])
    assert [item.edit for item in suggestions] == ["toupee", "streets"]
    assert parse_edit(suggestions[0].headline, "x").original == "Mayor of Leeds fixes the roads"


def test_candidate_does_not_replace_group_without_marker(fast_scorer):
    suggestions = fast_scorer.suggest("Voters and farmers wait", ["rats", "vermin"])
    assert [parse_edit(item.headline, "x").replaced for item in suggestions] == ["wait", "wait"]


@pytest.mark.parametrize(
    "headline",
    ["Workers' pay beats bosses' <pay/>", "“No <pay/>” — mayor", "ha <ha ha/>", "a ' <b/> ' ."],
)
def test_edited_preserves_raw_punctuation(fast_scorer, headline):
    assert fast_scorer.suggest(headline, ["soup"])[0].edited == re.sub("<.*/>", "soup", headline)


def test_edited_is_one_printable_line(fast_scorer):
    (suggestions,) = fast_scorer.suggest("Mayor\x1b fixes\n<roads /> now", ["soup"])
    assert suggestions.edited == "Mayor fixes soup now"


def test_suggest_returns_empty_list_without_candidates(fast_scorer):
    assert fast_scorer.suggest("a <b/>", []) == []
    assert fast_scorer.suggest("Mayor fixes roads", []) == []
    assert fast_scorer.suggest("a <b/>", exclude=list_lexicon_words()) == []


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"headline": "a <b> c"}, "write <b/>"),
        ({"headline": "a <b c"}, "write <b/>"),
        ({"headline": "a b/> c"}, "write <b/>"),
        ({"headline": "of the"}, "no word"),
        ({"headline": "<a/> <b/>"}, "2 markers"),
        ({"headline": None}, "headline must be"),
        ({"headline": "<a/> " + "x," * 450}, "^(?!item).* tokens"),
        ({"headline": "<a/>", "candidates": "word"}, "list of words"),
        ({"headline": "<a/>", "candidates": ["b", " "]}, r"candidates\[1\]"),
        ({"headline": "<a/>", "exclude": "word"}, "exclude must be a list"),
        ({"headline": "<a/>", "top": 0}, "top must be"),
    ],
)
def test_suggest_rejects_invalid_arguments(fast_scorer, arguments, pattern):
    with pytest.raises(InputError, match=pattern):
        fast_scorer.suggest(**arguments)


def test_suggest_command_applies_exclude():
    arguments = ["suggest", "-m", "fast", "Mayor fixes <roads/>", "soup", "taxes", "naps"]
    suggestions = json.loads(
        run_cli(*arguments, "--exclude", "nap, x", "--exclude", "TAXES", "--json").stdout
    )
    assert {item["edit"] for item in suggestions} == {"soup"}
