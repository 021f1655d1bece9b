import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime.text.normalization import normalize_text
from text_strategies import unnormalized_text


@pytest.mark.parametrize(
    ("typed", "tokenized"),
    [
        ("Mayor's aides aren't happy.", "Mayor ’s aides are n’t happy ."),
        ("We can't, won't and cannot pay", "We ca n't , wo n't and can not pay"),
        ("\"I'm gonna win,\" says 'King'", "“ I ’m gon na win , ” says ‘ King ’"),
        ("Fines rise 5% to $40 (again): report", "Fines rise 5 % to $ 40 ( again ) : report"),
        ("Farmers' wait...", "Farmers ’ wait …"),
        ("AT&T loses—again", "AT&amp;T loses -- again"),
        ("Café  in\xa0the U.S.?", unicodedata.normalize("NFD", " Café in the U.S. ? ")),
        ("'Sad' day", "' Sad ' day"),
    ],
)
def test_normalize_text_equates_typed_and_tokenized_text(typed, tokenized):
    assert normalize_text(typed) == normalize_text(tokenized)


def test_normalize_text_returns_canonical_form():
    assert (
        normalize_text("“ Mayor ’s aides are n’t happy . ”") == "\" Mayor's aides aren't happy. \""
    )


@given(st.text() | unnormalized_text)
def test_normalize_text_ignores_composition_and_outer_whitespace(text):
    assert normalize_text(f" {unicodedata.normalize('NFD', text)}\n") == normalize_text(text)
