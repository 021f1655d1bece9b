import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime import InputError
from funny_runtime.text.edits import Edit, find_edit, parse_edit, read_edit
from funny_runtime.text.normalization import normalize_text
from text_strategies import unnormalized_text, words


@given(st.text() | unnormalized_text, st.text() | unnormalized_text)
def test_parsers_return_edit_or_raise_input_error(headline, edit):
    for parse, first in [
        (parse_edit, headline),
        (parse_edit, headline + "<a/>"),
        (find_edit, headline),
        (read_edit, headline),
    ]:
        try:
            parsed = parse(first, edit)
        except InputError:
            continue
        assert parsed.replacement
        assert parsed.replaced
        assert parsed.remove_decoration().replacement


@given(st.lists(words, max_size=5), words, words, st.lists(words, max_size=5))
def test_both_layouts_parse_to_same_edit(before, old, new, after):
    if old != new:
        original, marked, edited = (" ".join([*before, w, *after]) for w in (old, f"<{old}/>", new))
        assert find_edit(original, edited) == parse_edit(marked, new)


@pytest.mark.parametrize(
    ("headline", "edit", "expected"),
    [
        ("<Mayor/> ’s plan", "Cat", ("", "Mayor", "Cat", "'s plan")),
        ("It <does/> n't work", "may", ("It ", "does", "may", "n't work")),
        ("Senate <vote/>s", "dance", ("Senate ", "votes", "dances", "")),
        ("a < b <New York />now \\", "None", ("a < b ", "New York", "None", " now \\")),
        ("anti-<war/> rally", " 007 ", ("anti-", "war", "007", " rally")),
    ],
)
def test_parse_edit(headline, edit, expected):
    assert parse_edit(headline, edit) == expected


@pytest.mark.parametrize(
    ("original", "edited", "replaced", "edit"),
    [
        ("Mayor's plan fails.", "Cat ’s plan fails .", "Mayor", "Cat"),
        ("Talks in North Dakota end", "Talks in pyjamas end", "North Dakota", "pyjamas"),
        ("Visit to New Mexico", "Visit to Mexico", "New Mexico", "Mexico"),
        ("U.S. bans cats", "Mars bans cats", "U.S.", "Mars"),
        ("Mayor fixes roads in town", "Mayor fixes toupee in town.", "roads", "toupee"),
        ("Cats > dogs today", "Cats love dogs today", ">", "love"),
        ("Mayor leaves the U.S.", "Mayor leaves the party", "U.S", "party"),
        ("SENATE votes", "Senate dances", "votes", "dances"),
    ],
)
def test_find_edit(original, edited, replaced, edit):
    assert find_edit(original, edited)[1:3] == (replaced, edit)


@pytest.mark.parametrize(
    ("parse", "first", "second", "reason"),
    [
        (parse_edit, "no marker", "x", "no marker"),
        (parse_edit, "<a/> <b/>", "x", "2 markers"),
        (parse_edit, "</> b", "x", "marker is empty"),
        (parse_edit, "<a/>", " \u200b", "edit is empty"),
        (parse_edit, "<a/>" + "b" * 997, "x", "1,001 characters"),
        (parse_edit, "<a/>", float("nan"), "must be text"),
        (find_edit, "same words", "Same  words", "the same as"),
        (find_edit, "one two three.", "four.", "both ends"),
        (parse_edit, "<a/>", "b\n2,<c/>,d", "edit holds a marker"),
        (parse_edit, "Cat <naps/> all day.", "cat votes all day", "edit is a whole headline"),
        (parse_edit, "Rain<br/>stops play", "x", "no marker"),
        (parse_edit, "Judge <quits/>", "Judge naps", "whole headline"),
        (parse_edit, "Judge <quits/> at noon", "The judge naps at around noon", "whole headline"),
        (parse_edit, "Cat <naps/> on a mat all day long", "Cat votes on it", "whole headline"),
        (parse_edit, "Judge <quits/>", "a b c d e f g h i", "9 words; the limit is 8"),
        (parse_edit, "Judge <quits/>", "#VALUE!", "error value"),
        (parse_edit, "Judge <quits/>", "#NAME?", "error value"),
        (parse_edit, "Judge <quits/>", " Err:502", "error value"),
        (find_edit, "Judge quits", "#N/A", "error value"),
        (find_edit, "A judge shuts court for good", "A cat shuts pub for good", "several places"),
        (find_edit, "Judge shuts court today", "Judge gladly shuts pub today", "several places"),
        (find_edit, "Judge shuts the court", "Judge eats a hat", "differ by 3 words"),
        (find_edit, "Judge quits", "Judge eats his very own hat", "differ by 5 words"),
        (find_edit, "one two three", "", "is empty"),
        (find_edit, "one two three", "four two five", "both ends"),
    ],
)
def test_parsers_report_reason_for_invalid_input(parse, first, second, reason):
    with pytest.raises(InputError, match=reason):
        parse(first, second)


@pytest.mark.parametrize(
    "headline",
    [
        "Judge&#8217;s &ldquo;big&rdquo; <plan/> &AMP; more",
        "Judge&#x27;s&nbsp;&quot;big&quot; <plan/> &amp; more",
        "Judge&amp;#39;s “big” &lt;plan/&gt; &amp;amp; more",
        "Judge's “big”<br><plan/><BR />& more<wbr/>",
        "<p>Judge's <b>“big”</b> <plan/> <a href='/x'>& more</a></p><hr/><img src=\"a.png\"/>",
    ],
)
def test_parse_edit_strips_html(headline):
    assert parse_edit(headline, "<i>caf&eacute;</i>") == parse_edit(
        "Judge’s “big” <plan/> & more", "café"
    )


def test_parse_edit_preserves_text_that_resembles_html():
    for text in ("R&D and Q&A; cut&copy", "AT&T; a < b and c > d", "<votes>"):
        assert normalize_text(text) == text
    for word in ("HR", "a", "a big win", "link", "img", "p"):
        assert parse_edit(f"Firm <{word}/> quits", "x").replaced == word


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("wig.", "wig"),
        ("wig?!", "wig"),
        ("“wig,”", "wig"),
        ("'rubber duck'.", "rubber duck"),
        ("U.S.", "U.S."),
        ("!!!", "!!!"),
        ("#winning", "#winning"),
        ("the judge's wig", "the judge's wig"),
    ],
)
def test_parse_edit_strips_punctuation_around_replacement(typed, expected):
    assert parse_edit("Judge loses <case/> again", typed).replacement == expected


def test_find_edit_ignores_final_period_in_one_sentence():
    expected = parse_edit("Judge loses <case/>", "wig")
    assert find_edit("Judge loses case", "Judge loses wig.") == expected


def test_read_edit_accepts_both_layouts():
    expected = Edit("Judge loses ", "case", "wig", " again")
    assert read_edit("Judge loses <case/> again", "wig") == expected
    assert read_edit("Judge loses case again", "Judge loses wig again") == expected


@pytest.mark.parametrize("edit", ["wig", "wig 😂", "rubber duck"])
def test_read_edit_reports_missing_marker(edit):
    with pytest.raises(InputError, match="no marker"):
        read_edit("Judge loses case again", edit)


@pytest.mark.parametrize("headline", ["Man bites dog", "Senate votes", "bridge"])
def test_read_edit_does_not_read_phrase_as_edited_headline(headline):
    with pytest.raises(InputError, match="no marker"):
        read_edit(headline, "hot dog")
