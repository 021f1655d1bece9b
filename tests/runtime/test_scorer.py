import itertools
import shutil

import numpy as np
import pytest

from funny_runtime import FunnyError, InputError, Scorer
from funny_runtime.model.registry import list_bundled_models
from helpers import make_varied_pairs, write_csv
from model_fixtures import STORED_MODELS_DIR

FUNNY = ("Mayor promises to fix the city's <roads/> by spring", "toupees")
DULL = ("Mayor promises to fix the city's <roads/> by spring", "streets")


@pytest.mark.parametrize("model", list_bundled_models())
def test_score_is_independent_of_batch_order_and_thread_count(model):
    pairs = make_varied_pairs(300)
    scorer = Scorer(model, threads=1)
    single_scores = [scorer.score(*pair) for pair in pairs]
    assert scorer.score_many(pairs) == pytest.approx(single_scores, abs=1e-5)
    assert Scorer(model, threads=3).score_many(pairs[::-1])[::-1] == pytest.approx(
        single_scores, abs=1e-5
    )


@pytest.mark.parametrize("model", list_bundled_models())
def test_compare_prefers_joke_to_synonym(model):
    scorer = Scorer(model)
    result = scorer.compare(DULL, FUNNY)
    assert result.funnier == 2
    assert result.scores == pytest.approx((scorer.score(*DULL), scorer.score(*FUNNY)))
    assert result.margin == pytest.approx(result.scores[1] - result.scores[0])
    assert result.margin > 0.4


def test_grades_are_probabilities_with_score_as_mean(scorer):
    probabilities = scorer.grades(*FUNNY)
    assert (probabilities.sum(), probabilities @ [0, 1, 2, 3]) == pytest.approx(
        (1, scorer.score(*FUNNY))
    )
    assert scorer.grades(*DULL)[0] > probabilities[0] > 0


def test_typed_and_tokenized_text_score_equally(scorer):
    typed = scorer.score("Mayor's <aides/> aren't happy.", "cats")
    assert typed == scorer.score("Mayor ’s <aides/> are n’t happy .", "cats")


def test_stream_is_lazy(scorer):
    scores = scorer.stream(itertools.cycle([FUNNY, DULL]))
    assert list(itertools.islice(scores, 2)) == pytest.approx(scorer.score_many([FUNNY, DULL]))


def test_stream_yields_scores_before_invalid_item(scorer):
    scores = scorer.stream([FUNNY, ("no marker", "x")])
    assert next(scores) == pytest.approx(scorer.score(*FUNNY))
    with pytest.raises(InputError, match=r"item 1: .*no marker"):
        next(scores)


@pytest.mark.parametrize(
    "invalid",
    [
        None,
        "ab",
        ("<a/>",),
        ("<a/>", None),
        ("<a/>", np.nan),
        {"<a/>": 1, "b": 2},
        ("<a/>" + " b" * 200, "c"),
    ],
)
def test_invalid_item_raises_with_index_or_scores_nan(scorer, invalid):
    with pytest.raises(ValueError, match="item 1: ") as raised:
        scorer.score_many([FUNNY, invalid, DULL])
    assert isinstance(raised.value, FunnyError)
    scores = scorer.score_many([FUNNY, invalid, DULL], errors="nan")
    assert np.isnan(scores).tolist() == [False, True, False]


def test_empty_input_returns_empty_array(scorer):
    assert scorer.score_many([]).shape == (0,)
    assert list(scorer.stream(iter([]))) == []


def test_score_many_accepts_lists_generators_and_arrays(scorer):
    expected = scorer.score_many([FUNNY, DULL]).tolist()
    for pairs in ([list(FUNNY), list(DULL)], iter([FUNNY, DULL]), np.array([FUNNY, DULL])):
        assert scorer.score_many(pairs).tolist() == expected


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_score_many_accepts_data_frames_and_columns(scorer, library):
    frame = pytest.importorskip(library).DataFrame({"a": [FUNNY[0]] * 2, "b": [FUNNY[1], None]})
    expected = pytest.approx([scorer.score(*FUNNY), np.nan], nan_ok=True)
    assert scorer.score_many(frame, errors="nan") == expected
    assert scorer.score_many(zip(frame["a"], frame["b"], strict=True), errors="nan") == expected


def test_invalid_arguments_raise_input_error(scorer):
    for call in (
        lambda: Scorer(threads=0),
        lambda: Scorer(None),
        lambda: scorer.score_many("text"),
        lambda: scorer.score_many([], errors="ignore"),
    ):
        with pytest.raises(InputError):
            call()


def test_methods_accept_two_plain_sentences(scorer):
    original = "Mayor promises to fix the city's roads by spring"
    sentences = (original, original.replace("roads", "toupees"))
    expected = scorer.score(*FUNNY)
    assert scorer.score(*sentences) == scorer.rate(*sentences).score == expected
    assert scorer.grades(*sentences).tolist() == scorer.grades(*FUNNY).tolist()
    assert scorer.compare(sentences, DULL) == scorer.compare(FUNNY, DULL)
    assert scorer.score_many([sentences, FUNNY]) == pytest.approx([expected] * 2, abs=1e-5)


def test_rate_is_consistent_with_score_and_grades(scorer):
    pair = ("Mayor’s “bold” plan for <roads/>", "**noodles**")
    rating = scorer.rate(*pair)
    assert rating.edited == "Mayor’s “bold” plan for **noodles**"
    assert (rating.score, rating.grades) == (scorer.score(*pair), tuple(scorer.grades(*pair)))


def test_rate_returns_none_for_outputs_that_model_lacks():
    rating = Scorer(STORED_MODELS_DIR / "ridge").rate(*FUNNY)
    assert (rating.percentile, rating.fit, rating.sensitive) == (None, None, None)
    assert not rating.is_junk


def test_score_file_does_not_overwrite_model(tmp_path):
    directory = shutil.copytree(STORED_MODELS_DIR / "ridge", tmp_path / "model")
    source = write_csv(tmp_path / "in.csv", [FUNNY], ["original", "edit"])
    with pytest.raises(InputError, match="choose another name"):
        Scorer(directory).score_file(source, directory / "manifest.json")
    assert Scorer(directory).score(*FUNNY) > 0
