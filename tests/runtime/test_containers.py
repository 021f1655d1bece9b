"""The containers that `score_many` reads."""

import pickle
from collections import namedtuple

import numpy as np
import pytest

from funny_runtime import InputError, Scorer
from funny_runtime.text.edits import parse_edit

MARKED = ["Mayor fixes <roads/>", "Senate <votes/> on budget", "Bank loses <money/> again"]
WORDS = ["toupee", "dances", "pickles"]
PAIRS = list(zip(MARKED, WORDS, strict=True))
EDITS = [parse_edit(*pair) for pair in PAIRS]
LAYOUTS = [
    {"edit": WORDS, "id": [1, 2, 3], "original": MARKED},
    {"edited": [e.edited for e in EDITS], "original": [e.original for e in EDITS]},
    {"a": MARKED, "b": WORDS},
    {"a": [e.original for e in EDITS], "b": [e.edited for e in EDITS]},
    {
        "Edit": WORDS,
        "original": [e.original for e in EDITS],
        "replaced": [e.replaced for e in EDITS],
    },
]


@pytest.fixture(scope="module")
def fast_scorer():
    return Scorer("fast")


def to_rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


CONTAINERS = {
    "dict of columns": dict,
    "dict rows": to_rows,
    "named tuples": lambda c: [namedtuple("Row", c)(**row) for row in to_rows(c)],
    "record array": lambda c: np.rec.fromarrays(list(c.values()), names=list(c)),
    "pandas": lambda c: pytest.importorskip("pandas").DataFrame(c),
    "pandas rows": lambda c: (
        row for _, row in pytest.importorskip("pandas").DataFrame(c).iterrows()
    ),
    "polars": lambda c: pytest.importorskip("polars").DataFrame(c),
    "arrow table": lambda c: pytest.importorskip("pyarrow").table(c),
    "arrow batch": lambda c: pytest.importorskip("pyarrow").record_batch(c),
    "arrow structs": lambda c: pytest.importorskip("pyarrow").array(to_rows(c)),
    "dataset": lambda c: pytest.importorskip("datasets").Dataset.from_dict(c),
    "streamed dataset": lambda c: (
        pytest.importorskip("datasets").Dataset.from_dict(c).to_iterable_dataset()
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_container_gives_same_scores_in_each_layout(fast_scorer, container):
    expected = fast_scorer.score_many(PAIRS).tolist()
    for columns in LAYOUTS:
        assert (
            fast_scorer.score_many(CONTAINERS[container](columns), errors="nan").tolist()
            == expected
        )


def test_zipped_arrow_columns_are_unwrapped(fast_scorer):
    arrow = pytest.importorskip("pyarrow")
    pairs = zip(arrow.array(MARKED), arrow.array([*WORDS[:2], None]), strict=True)
    expected = [*fast_scorer.score_many(PAIRS[:2]), np.nan]
    assert fast_scorer.score_many(pairs, errors="nan") == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("errors", ["raise", "nan"])
@pytest.mark.parametrize(
    "container",
    [
        7,
        PAIRS[0],
        MARKED * 200,
        dict(PAIRS[:2]),
        {"original": MARKED[0], "edit": WORDS[0]},
        {"original": MARKED, "edit": WORDS[:2]},
        {"a": MARKED, "b": WORDS, "c": WORDS},
        {"original": MARKED, "author": WORDS},
        {"headline": MARKED, "Edit": WORDS},
        [{"original": MARKED[0], "author": WORDS[0]}],
        {"a": MARKED, "b": [1.5, 2, 3]},
        {"original": MARKED, "edit": np.arange(3)},
        [{"a": MARKED[0], "b": WORDS[0], "c": 1}],
        [(1, *pair) for pair in PAIRS],
        list(enumerate(MARKED)),
        [MARKED, WORDS],
        [(headline.encode(), word.encode()) for headline, word in PAIRS],
        EDITS,
    ],
)
def test_invalid_container_raises_in_both_error_modes(fast_scorer, container, errors):
    with pytest.raises(InputError):
        fast_scorer.score_many(container, errors=errors)


def test_container_of_only_invalid_rows_gives_nan(fast_scorer):
    for rows in ([None], [(None, None)] * 300, [("no marker", "x")], [(MARKED[0], 7)]):
        assert np.isnan(fast_scorer.score_many(rows, errors="nan")).tolist() == [True] * len(rows)
    assert np.isnan(fast_scorer.score_many(["ab", PAIRS[0]], errors="nan")).tolist() == [
        True,
        False,
    ]


def test_error_index_and_reason_survive_pickling(fast_scorer):
    with pytest.raises(InputError) as raised:
        fast_scorer.score_many(PAIRS * 100 + [(MARKED[0], " ")])
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.index, error.reason) == (300, "the edit is empty")
        assert str(error) == "item 300: the edit is empty"
    with pytest.raises(InputError) as raised:
        fast_scorer.score(MARKED[0], " ")
    assert (raised.value.index, raised.value.reason) == (None, "the edit is empty")


def test_lazy_frame_error_mentions_collect(fast_scorer):
    frame = pytest.importorskip("polars").LazyFrame(LAYOUTS[0])
    with pytest.raises(InputError, match="collect"):
        fast_scorer.score_many(frame, errors="nan")


@pytest.mark.parametrize("word", ["Jr.", "Yahoo!"])
def test_unchanged_word_with_final_punctuation_scores_zero(fast_scorer, word):
    assert fast_scorer.score(f"Mayor meets <{word}/> today", word) == 0


def test_pairs_accept_two_plain_sentences(fast_scorer):
    sentences = [(edit.original, edit.edited) for edit in EDITS]
    assert fast_scorer.score_many(sentences).tolist() == fast_scorer.score_many(PAIRS).tolist()


def test_missing_marker_error_names_layouts(fast_scorer):
    with pytest.raises(InputError, match=r"no marker.*original,replaced,edit"):
        fast_scorer.score_many({"original": ["Cat naps"], "edit": ["votes"]})


def test_duplicate_column_names_are_not_read_by_position():
    frame = pytest.importorskip("pandas").DataFrame(PAIRS, columns=["text", "text"])
    with pytest.raises(InputError, match="expected the columns"):
        Scorer("fast").score_many(frame, errors="nan")
