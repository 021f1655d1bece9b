import random

import nltk
import pytest
import spacy

from funny_runtime import InputError
from funny_runtime.text.normalization import normalize_text
from funny_runtime.tokenization.rule_tokenizer import RuleTokenizer
from funny_runtime.tokenization.word_tokenizer import WordTokenizer
from funny_train.data.dataset import get_edits
from funny_train.data.resources import find_glove_path, load_corpus, load_spacy_pipeline
from funny_train.recipe import load_recipe
from funny_train.words.compile import compile_tokenizer_config, load_spacy_rules
from helpers import load_real_headlines, needs_real_data


def compute_spacy_agreement(texts):
    actual, reference = RuleTokenizer(load_spacy_rules()), spacy.blank("en").tokenizer
    matches = [
        actual(text) == [t.text for t in reference(text) if not t.is_space] for text in texts
    ]
    return sum(matches) / len(matches)


def test_rule_tokenizer_matches_spacy_on_random_text():
    rng = random.Random(0)
    stems = ["cat", "U.S.", "can't", "Mr.", "10km", "2,000", "a-b", "x.com/y", "café", "it's", "5"]
    prefixes, suffixes = (
        ["", "", "(", '"', "$", "“"],
        ["", "", ".", ",", ")", "!", "...", "'s", "%"],
    )
    texts = [
        " ".join(rng.choice(prefixes) + rng.choice(stems) + rng.choice(suffixes) for _ in range(4))
        for _ in range(2000)
    ]
    assert compute_spacy_agreement(texts) == 1


@needs_real_data
def test_rule_tokenizer_matches_spacy_on_real_headlines():
    headlines = load_real_headlines()
    assert compute_spacy_agreement(headlines + list(map(normalize_text, headlines))) >= 0.999


@pytest.mark.parametrize(
    ("name", "overrides", "text", "expected"),
    [
        ("paper-bilstm", [], "The Clowns see http://x.com, taxes!", ["clown", "see", "tax"]),
        (
            "paper-word2vec-ridge",
            [],
            "Mayor isn't in New York, 20 pickles",
            ["mayor", "New York", "pickles"],
        ),
        ("paper-tfidf-ridge", ["reduce=stem"], "Demands pickling", ["demand", "pickl"]),
    ],
)
def test_paper_recipes_preprocess_text(resources, data, name, overrides, text, expected):
    config = compile_tokenizer_config(load_recipe(name, overrides), get_edits(data.train))
    assert WordTokenizer(config).split_words(text) == expected


def test_missing_resource_error_gives_download_command(monkeypatch, tmp_path):
    monkeypatch.setenv("FUNNY_GLOVE", str(tmp_path / "missing"))
    monkeypatch.setenv("FUNNY_SPACY", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="funny-train data glove"):
        find_glove_path()
    with pytest.raises(InputError, match="funny-train data spacy"):
        load_spacy_pipeline()


def test_load_corpus_leaves_nltk_search_path_unchanged(resources):
    search_path = list(nltk.data.path)  # An earlier `nltk.download` may have extended it.
    assert load_corpus("stopwords").words("english")
    assert nltk.data.path == search_path
