import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime import Scorer
from funny_runtime.text.edits import Edit, parse_edit, read_edit
from model_fixtures import STORED_MODELS_DIR
from text_strategies import words

HEADLINE = "Judge loses <case/> again"
CLEAN = Edit("Judge loses ", "case", "wig", " again")
DECORATIONS = [
    *("**%s**", "*%s*", "_%s_", "__%s__", "~~%s~~", "||%s||", "`%s`", "```%s```"),
    *("** %s **", "**%s*"),
    *("(%s)", "[%s]", "{%s}", "( %s )", "【%s】", "“%s”", "#%s", "@%s", "> %s", "- %s"),
    *("%s 😂", "😂%s😂", "%s! 👍🏽", "%s 👨\u200d👩\u200d👧", "%s 🇳🇿", "%s ❤️", "%s‼️", "1️⃣ %s"),
    *("%s :joy:", "%s :)", "%s" + " 😂" * 9, "%s <:joy:123>", "%s ;P", "%s ^_^", "*%s", "**%s"),
]  # fmt: skip


@pytest.mark.parametrize("decoration", DECORATIONS)
def test_remove_decoration_returns_plain_edit(decoration):
    assert parse_edit(HEADLINE, decoration % "wig").remove_decoration() == CLEAN
    assert not parse_edit(HEADLINE, decoration % "wig").is_unchanged
    assert parse_edit(HEADLINE, decoration % "Case").is_unchanged


@given(
    words, st.lists(st.sampled_from(["**%s**", "_%s_", "(%s)", "[%s]", "%s 😂", "🎉 %s", "%s!"]))
)
def test_remove_decoration_handles_nesting(word, decorations):
    text = word
    for decoration in decorations:
        text = decoration % text
    assert parse_edit(HEADLINE, text).remove_decoration().replacement == word


@pytest.mark.parametrize(
    "entry",
    [
        *("C#", "C++", "f**k", "f**k s**t", "M*A*S*H", "$5", "#1", "-5", "10:30", "U.S.", "P!nk"),
        *("snake_case", "401(k)", "(a) or (b)", "café"),
    ],
)
def test_remove_decoration_preserves_meaningful_symbols(entry):
    for text in (entry, f"**{entry}**", f"{entry} 😂"):
        assert parse_edit(HEADLINE, text).remove_decoration().replacement == entry


@pytest.mark.parametrize("entry", ["😂", "😂 😂", "***", "(!!)", "#"])
def test_remove_decoration_preserves_edit_without_word(entry):
    assert parse_edit(HEADLINE, entry).remove_decoration().replacement == entry


@pytest.mark.parametrize(
    ("headline", "edit"),
    [
        ("🚨 Judge loses <case/> again", "wig"),
        ("Judge loses <case/> again 😂😂", "wig"),
        ("Judge⚖️loses <case/>🔥 again", "wig"),
        ("Judge loses <case 📁/> again", "wig"),
        ("Judge loses case again", "Judge loses **wig** again"),
        ("Judge loses case again", "Judge loses wig again 😂"),
        ("🚨 Judge loses case again", "Judge loses wig again"),
    ],
)
def test_remove_decoration_strips_emoji_from_headline(headline, edit):
    assert read_edit(headline, edit).remove_decoration() == CLEAN


@pytest.mark.parametrize("text", ["**big** red **wig**", "big _red_ wig", "#big #red #wig 🎩"])
def test_remove_decoration_handles_each_word_of_phrase(text):
    assert parse_edit(HEADLINE, text).remove_decoration().replacement == "big red wig"


def test_remove_decoration_handles_marker_inside_word():
    assert parse_edit("Senate <vote/>s", "**dance**").remove_decoration().replacement == "dances"


def test_is_unchanged_ignores_decoration_around_abbreviation():
    assert parse_edit("Smith <Jr./> wins", "**Jr.**").is_unchanged
    assert not parse_edit("Smith <Jr./> wins", "Jr").is_unchanged


def test_parse_edit_keeps_decoration_for_stored_hashes():
    expected = Edit("🚨 Judge loses ", "case", "**wig**", " again")
    assert parse_edit(f"🚨 {HEADLINE}", "**wig**") == expected


@pytest.mark.parametrize("model", ["fast", STORED_MODELS_DIR / "bilstm"])
def test_decoration_does_not_affect_score(model):
    scorer = Scorer(model)
    pairs = [(f"{HEADLINE} 😂", decoration % "pickles") for decoration in DECORATIONS]
    expected = scorer.score(HEADLINE, "pickles")
    assert scorer.score_many(pairs) == pytest.approx([expected] * len(pairs), abs=1e-5)
    assert scorer.score(*pairs[0]) == expected
    assert scorer.score(HEADLINE, "**case**") == 0
