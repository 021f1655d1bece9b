import pytest

from funny_runtime import Scorer
from funny_runtime.suggest.lexicon import list_lexicon_words, load_lexicon
from funny_runtime.suggest.priors import load_priors
from helpers import ROOT


def test_lexicon_contains_inflected_forms():
    assert len({word.lemma for word in load_lexicon()}) > 2400
    assert all(text.isalpha() for text in list_lexicon_words())
    assert {"geese", "stomachs", "pajamas", "swum", "Batman"} <= set(list_lexicon_words())
    assert not {"gooses", "pajamases", "underwears", "swimmed"} & set(list_lexicon_words())


@pytest.mark.parametrize("model", ["fast", "default"])
def test_priors_match_lexicon_and_model(model):
    message = "run python -m scripts.build_word_priors"
    assert set(load_priors(model)) == set(list_lexicon_words()), message
    lines = (ROOT / "benchmarks/headlines/reference.txt").read_text("utf-8").splitlines()
    headlines = [line.split(" | ")[1] for line in lines if line.startswith("plural |")]
    scorer = Scorer(model)
    for word in ("geese", "pajamas", "dentures", "toupees", "accordions", "sitcoms"):
        mean = scorer.score_many([(headline, word) for headline in headlines]).mean()
        assert load_priors(model)[word].score == pytest.approx(mean, abs=0.015), message
