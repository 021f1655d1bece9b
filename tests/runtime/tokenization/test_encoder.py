import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.text.normalization import normalize_text
from funny_runtime.tokenization.batching import create_batches
from funny_runtime.tokenization.cache import BoundedCache
from funny_runtime.tokenization.encoder import InputEncoder, create_role_ids
from text_strategies import unnormalized_text, words


class WordLengthTokenizer:
    unknown = 99

    def __call__(self, text):
        return [len(word) for word in text.split() if word != "the"]


class CachedWordLengthTokenizer(WordLengthTokenizer):
    splits_at_spaces = True


def test_encode_returns_token_ids_and_roles():
    encoder = InputEncoder(WordLengthTokenizer(), [50, "original", 51, "edited"], max_tokens=9)
    row = encoder.encode(Edit("a ", "bb", "ccc dddd", " eeeee"))
    assert row.ids == [50, 1, 2, 5, 51, 1, 3, 4, 5]
    assert create_role_ids([row], 10).tolist() == [[0, 0, 0, 0, 0, 1, 3, 3, 1, 0]]
    with pytest.raises(InputError, match=r"11 tokens.*limit is 9"):
        encoder.encode(Edit("a a ", "bb", "ccc dddd", " eeeee"))


def test_encode_uses_unknown_token_when_replacement_has_no_tokens():
    assert InputEncoder(WordLengthTokenizer(), ["edited"], 9).encode(
        Edit("a ", "b", "the", "")
    ).ids == [1, 99]


@given(st.lists(words, min_size=1, max_size=4), st.integers(0, 3), unnormalized_text, st.booleans())
def test_create_batches_matches_single_row_encoding(texts, extra, after, mixed_edits):
    encoder = InputEncoder(WordLengthTokenizer(), [50, "edited", 51, "replaced"], max_tokens=9)
    cached_encoder = InputEncoder(CachedWordLengthTokenizer(), encoder.parts, max_tokens=9)
    edits = [
        Edit("a " * (extra - n % 2), "the b", text + " c" * (n % 2), normalize_text(after))
        for n, text in enumerate(texts)
    ]
    batches, errors = create_batches(edits, cached_encoder, 16, mixed_edits)
    assert sorted([*errors, *(p for batch in batches for p in batch.row_indices)]) == list(
        range(len(edits))
    )
    for row_indices, inputs in batches:
        rows = [encoder.encode(edits[index]) for index in row_indices]
        assert inputs["input_ids"].tolist() == [row.ids for row in rows]
        assert inputs["roles"].tolist() == create_role_ids(rows, len(rows[0].ids)).tolist()
        assert mixed_edits or len({row.edit_end - row.edit_start for row in rows}) == 1


def test_create_batches_preserves_indices_of_rejected_rows():
    encoder = InputEncoder(CachedWordLengthTokenizer(), ["edited"], max_tokens=3)
    short, long = Edit("a ", "b", "cc", ""), Edit("a a a ", "b", "c", "")
    batches, errors = create_batches([InputError("first"), long, short, long, short], encoder, 16)
    assert [(b.row_indices, b.inputs["input_ids"].tolist()) for b in batches] == [
        ([2, 4], [encoder.encode(short).ids] * 2)
    ]
    too_long = "the text has 4 tokens; the model's limit is 3"
    assert errors == {0: "first", 1: too_long, 3: too_long}
    assert create_batches([InputError("only")], encoder, 16) == ([], {0: "only"})
    assert create_batches([], encoder, 16) == ([], {})


def test_bounded_cache_limits_size_and_key_length():
    cache = BoundedCache(len, max_size=10)
    assert [cache[str(number)] for number in range(100)] == [1] * 10 + [2] * 90
    assert cache["x" * 1000] == 1000
    assert len(cache) <= 10
    assert "x" * 1000 not in cache


@pytest.mark.parametrize("parts", [[], [50], ["edited", -1], ["edited", "headline"]])
def test_encoder_rejects_invalid_template(parts):
    with pytest.raises(InputError, match="template"):
        InputEncoder(WordLengthTokenizer(), parts, max_tokens=9)
