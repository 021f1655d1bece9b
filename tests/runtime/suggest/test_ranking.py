from collections import Counter

import numpy as np
import pytest

from funny_runtime.suggest.inflection import VERB_FORMS
from funny_runtime.suggest.lexicon import list_lexicon_words, load_lexicon, lookup_entries
from funny_runtime.suggest.priors import WordPrior
from funny_runtime.suggest.ranking import RankingModel, RankingWeights, rank_lexicon_words
from funny_runtime.suggest.slots import find_slots
from funny_runtime.text.edits import parse_edit


def make_fake_model(score=lambda edit: 1.0, fit=None, priors=None, shortlist_size=100, calls=None):
    """Return a model whose outputs are functions of the edit, and that logs edits to `calls`."""

    def predict(edits):
        if calls is not None:
            calls.extend(edits)
        fits = np.array([fit(edit) if fit else 0.5 for edit in edits])
        return np.array([score(edit) for edit in edits]), np.log(fits / (1 - fits))

    uniform_priors = dict.fromkeys(list_lexicon_words(), WordPrior(1.0, 0.0, 0.0))
    return RankingModel(predict, uniform_priors | (priors or {}), shortlist_size, fit is not None)


def get_forms(text):
    return {word.form for word in lookup_entries(text)}


def make_score_function(**scores):
    return lambda edit: scores.get(edit.replacement, 1.0)


def make_fit_function(form):
    return lambda edit: 0.7 if form in get_forms(edit.replacement) else 0.05


def rank_words(retriever, reranker=None, top=3, slots=None):
    slots = slots or [parse_edit("Senate <votes/> on budget", "x")]
    weights = RankingWeights(prior=0.8, std=1.0, fit=0.1, form_margin=1.0)
    edits = rank_lexicon_words(slots, retriever, reranker or retriever, top, weights=weights)
    return [edit.replacement for edit in edits][:top]


@pytest.mark.parametrize("form", ["noun", "plural", "adjective", "adverb", "name", *VERB_FORMS])
def test_rank_selects_form_by_fit_regardless_of_score(form):
    def score(edit):
        return 1.0 if form in get_forms(edit.replacement) else 3.0

    suggestions = rank_words(make_fake_model(score, make_fit_function(form)), top=10)
    assert len(suggestions) == 10
    assert all(form in get_forms(text) for text in suggestions)


def test_rank_prefer_word_higher_fit_among_selected_forms():
    def fit(edit):
        forms = get_forms(edit.replacement)
        return 0.7 if "mass" in forms else 0.55 if "adverb" in forms else 0.05

    def score(edit):
        return 1.5 if "adverb" in get_forms(edit.replacement) else 1.0

    suggestions = rank_words(make_fake_model(score, fit), top=10)
    assert ["mass" in get_forms(text) for text in suggestions] == [True] * 10


@pytest.mark.parametrize(
    ("word", "forms"), [("votes", {"plural", "present"}), ("voted", {"past", "participle"})]
)
def test_rank_selects_form_by_suffix_when_fit_is_constant(word, forms):
    reranker = make_fake_model(fit=lambda edit: 0.5)
    suggestions = rank_lexicon_words(
        [parse_edit(f"Senate <{word}/> on budget", "x")], reranker, reranker, top_k=10
    )
    assert [bool(forms & get_forms(edit.replacement)) for edit in suggestions][:10] == [True] * 10


def test_rank_subtracts_score_prior():
    score = make_score_function(underwear=2.0, yodels=1.6, naps=1.6)
    priors = {"underwear": WordPrior(2.0, 0.0, 0.0), "naps": WordPrior(1.0, 0.1, 0.0)}
    assert rank_words(make_fake_model(score, priors=priors)) == ["yodels", "naps", "underwear"]


def test_rank_subtracts_fit_prior():
    def fit(edit):
        return 0.9 if edit.replacement in ("naps", "yodels") else 0.5

    retriever = make_fake_model(fit=fit, priors={"naps": WordPrior(1.0, 0.0, 2.0)})
    assert rank_words(retriever, top=2) == ["yodels", "naps"]


def test_reranker_orders_shortlist():
    calls = []
    retriever = make_fake_model(make_score_function(yodels=2.0, naps=1.9))
    reranker = make_fake_model(
        make_score_function(yodels=1.2, naps=1.5), shortlist_size=20, calls=calls
    )
    assert rank_words(retriever, reranker, top=2) == ["naps", "yodels"]
    assert len(calls) == 20


def test_rerank_uses_retriever_fit_when_model_has_no_fit_output():
    def prefer_word(word):
        return lambda edit: 0.95 if edit.replacement == word else 0.5

    score = make_score_function(yodels=1.5, naps=1.55, juggles=1.5)
    retriever = make_fake_model(score, prefer_word("yodels"))
    assert rank_words(retriever, make_fake_model(score), top=1) == ["yodels"]
    assert rank_words(retriever, make_fake_model(score, prefer_word("juggles")), top=1) == [
        "juggles"
    ]


def test_rank_returns_one_word_per_stem():
    score = make_score_function(
        hairdo=2.0, hairdos=1.9, haircut=1.8, naps=1.7, napping=1.6, yodels=1.5
    )
    assert rank_words(make_fake_model(score)) == ["hairdo", "naps", "yodels"]


def test_rank_searches_only_best_slots_and_forms():
    calls = []
    slots = find_slots("Mayor quietly opens new bridge near city harbour")

    def score(edit):
        return 2.0 if edit.replaced == "bridge" else 1.0

    retriever = make_fake_model(score, make_fit_function("present"), calls=calls)
    best, *_ = rank_lexicon_words(slots, retriever, make_fake_model(score), top_k=1)
    assert best.replaced == "bridge"
    row_counts = sorted(Counter(edit.replaced for edit in calls).values())
    assert row_counts[-4] < 250 < row_counts[-3]
    assert row_counts[-1] < len(list_lexicon_words()) / 4


def test_reranker_probes_rejected_forms_only_in_screening_round():
    calls = []
    reranker = make_fake_model(fit=make_fit_function("present"), calls=calls)
    rank_words(make_fake_model(), reranker)
    assert sum(get_forms(edit.replacement) == {"adjective"} for edit in calls) == 4


def test_rank_skips_reranking_when_retriever_is_reranker():
    calls = []
    rank_words(make_fake_model(fit=make_fit_function("present"), calls=calls))
    present_count = sum(word.form == "present" for word in load_lexicon())
    assert present_count < len(calls) < present_count + 100
