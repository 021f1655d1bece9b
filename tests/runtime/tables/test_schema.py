import pytest

from funny_runtime import InputError
from funny_runtime.text.edits import parse_edit
from helpers import write_csv
from table_helpers import get_fast_scorer, read_edits, score_to_records

REPLACED_HEADER = ("original", "replaced", "edit")


@pytest.mark.parametrize(
    ("headline", "replaced", "marked"),
    [
        ("Bank lends to bankers", "bank", "<Bank/> lends to bankers"),
        ("Mayor cuts red  tape, again", " Red tape", "Mayor cuts <red tape/>, again"),
        ("Judge’s ruling stands", "Judge", "<Judge/>’s ruling stands"),
        ("U.S. bans kites", "U.S.", "<U.S./> bans kites"),
        ("Town bans a hat", "a", "Town bans <a/> hat"),
        ("Anti-war march grows", "war", "Anti-<war/> march grows"),
        ("Anti-war march grows", "anti-war", "<Anti-war/> march grows"),
        ("10 held as 10,000 march", "10", "<10/> held as 10,000 march"),
        ("Team won but won't stay", "won", "Team <won/> but won't stay"),
        ("Cat bites <cat/>", "cat", "Cat bites <cat/>"),
    ],
)
def test_replaced_layout_equals_marked_layout(headline, replaced, marked):
    edits = read_edits(f"original\treplaced\tedit\n{headline}\t{replaced}\tyak\n")
    assert edits == [parse_edit(marked, "yak")]


def test_replaced_word_is_not_read_as_html_tag():
    (edit,) = read_edits("original,replaced,edit\nNew hr policy,hr,yak\n")
    assert edit == ("New ", "hr", "yak", " policy")


def test_replaced_word_must_occur_once(tmp_path):
    rows = [("Cat bites cat", word, "yak") for word in ("cat", "bite", "", "bites")]
    records = score_to_records(write_csv(tmp_path / "in.csv", rows, REPLACED_HEADER), details=True)
    for record, message in zip(records, ["2 times", "0 times", "is empty"], strict=False):
        assert (record["pred"], message in record["problem"]) == (None, True)
    assert (records[3]["edited"], records[3]["problem"]) == ("Cat yak cat", None)


def test_replaced_column_option_applies_to_pairs(tmp_path):
    header = [name + suffix for suffix in "12" for name in ("original", "Old word", "edit")]
    source = write_csv(tmp_path / "in.csv", [("Cat naps", "naps", "votes") * 2], header)
    (record,) = score_to_records(source, replaced_column="old word")
    expected = get_fast_scorer().score("Cat <naps/>", "votes")
    assert record["score2"] == pytest.approx(expected, abs=1e-6)
    with pytest.raises(InputError, match="expected original,other,edit"):
        score_to_records(source, replaced_column="other")


def test_single_words_are_not_scored_as_headlines(tmp_path):
    header = ("Headline", "Old word", "New word")
    source = write_csv(tmp_path / "in.csv", [("Cat naps", "naps", "votes")], header)
    options = {"original_column": "Old word", "edited_column": "New word"}
    (record,) = score_to_records(source, details=True, **options)
    assert (record["pred"], "original,replaced,edit" in record["problem"]) == (None, True)


def test_table_without_markers_raises_one_error_naming_layouts(tmp_path, caplog):
    rows = [("Cat naps", "votes")] * 300
    source = write_csv(tmp_path / "in.csv", rows, ("original", "edit"))
    with pytest.raises(InputError, match=r"no marker.*original,replaced,edit.*original,edited"):
        score_to_records(source)
    assert caplog.messages == []
    write_csv(source, [*rows, ("Cat <naps/>", "votes")], ("original", "edit"))
    assert [row["pred"] is None for row in score_to_records(source)] == [True] * 300 + [False]
