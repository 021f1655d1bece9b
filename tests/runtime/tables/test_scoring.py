"""`Scorer.score_file` and `Scorer.evaluate`, in every format."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime import FunnyError, InputError, Scorer
from funny_runtime.model.registry import BUNDLED_MODELS_DIR
from funny_runtime.tables.columns import Column
from funny_runtime.tables.readers.detection import open_table
from funny_runtime.tables.top_k import TopKRows
from funny_runtime.tables.writers.submission import write_submission
from helpers import make_varied_pairs, read_csv, run_cli, write_csv
from model_fixtures import add_sensitive_output
from table_helpers import PAIR_A, PAIR_B, get_fast_scorer, score_to_records

HEADER = ("id", "original", "edit", "meanGrade")
ROWS = [("07", *PAIR_A, 1), ("=1+1", *PAIR_B, 2), ("09", "no marker", "x", 0)]
DETAILS = ["edited", "percentile", "fit", "sensitive", "problem"]


@pytest.fixture
def scorer():
    return get_fast_scorer()


@pytest.fixture
def source(tmp_path):
    return write_csv(tmp_path / "in.csv", ROWS, HEADER)


@pytest.fixture(params=[".csv", ".tsv", ".csv.gz", ".jsonl", ".json", ".parquet", ".xlsx"])
def suffix(request):
    if request.param == ".parquet":
        pytest.importorskip("pyarrow")
    return request.param


def test_format_round_trips(scorer, source, suffix):
    output = source.with_name("out" + suffix)
    assert scorer.score_file(source, output, details=True, verbatim=True) == (3, 1)
    rows = score_to_records(output)
    assert [(row["id"], row["original"], row["edit"]) for row in rows] == [r[:3] for r in ROWS]
    expected = pytest.approx(scorer.score_many([PAIR_A, PAIR_B]), abs=1e-6)
    assert [row["pred"] for row in rows[:2]] == expected
    assert [float(row["pred_1"]) for row in rows[:2]] == expected
    assert rows[2]["pred"] is None
    assert "no marker" in rows[2]["problem"]
    assert scorer.evaluate(output) == scorer.evaluate(source)


@pytest.mark.parametrize("top", [None, 2])
def test_empty_table_keeps_header(scorer, tmp_path, suffix, top):
    output = tmp_path / f"out{suffix}"
    assert scorer.score_file(write_csv(tmp_path / "in.csv", [], HEADER), output, top=top) == (0, 0)
    if "json" in suffix:
        assert "".join(output.read_text().split()) == ("[]" if suffix == ".json" else "")
    else:
        with open_table(output) as table:
            assert (table.header, list(table)) == ([*HEADER, "pred"], [])


@pytest.mark.parametrize(("name", "delimiter"), [("out.TSV", "\t"), ("out.tmp", ",")])
def test_suffix_selects_delimiter(scorer, source, name, delimiter):
    scorer.score_file(source, output := source.with_name(name))
    with output.open(encoding="utf-8", newline="") as file:
        assert next(csv.reader(file, delimiter=delimiter)) == [*HEADER, "pred"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.html", {}, ".html cannot be written"),
        ("out.csv.bz2", {}, ".bz2 cannot be written"),
        ("out.xlsx.gz", {}, "already compressed"),
        ("out.csv", {"format": "jsonl"}, "the suffix implies csv"),
        ("out", {"format": "yaml"}, "format must be one of"),
        ("out.csv", {"format": "submission", "details": True}, "only id and pred"),
        ("out.csv", {"top": 0}, "top must be"),
        ("in.csv", {}, "is the input"),
    ],
)
def test_invalid_output_is_rejected(scorer, source, name, options, message):
    content = source.read_bytes()
    with pytest.raises(InputError, match=message):
        scorer.score_file(source, source.with_name(name), **options)
    assert (list(source.parent.iterdir()), source.read_bytes()) == ([source], content)


def test_output_inside_model_directory_is_rejected(source, tmp_path):
    directory = shutil.copytree(BUNDLED_MODELS_DIR / "fast", tmp_path / "model")
    content = (manifest := directory / "manifest.json").read_bytes()
    with pytest.raises(InputError, match="inside"):
        Scorer(directory).score_file(source, manifest)
    assert manifest.read_bytes() == content


def test_read_only_output_is_rejected(scorer, source):
    (output := source.with_name("out.csv")).touch(0o444)
    with pytest.raises(InputError, match="read-only"):
        scorer.score_file(source, output)


def test_locked_output_fails_before_scoring(scorer, source, monkeypatch):
    (output := source.with_name("out.xlsx")).touch()
    open_path, reports = Path.open, []

    def open_unless_locked(path, *args, **options):
        if path == output:  # What Windows does while Excel has the file open.
            raise PermissionError(13, "Permission denied", str(path))
        return open_path(path, *args, **options)

    monkeypatch.setattr(Path, "open", open_unless_locked)
    with pytest.raises(PermissionError):
        scorer.score_file(source, output, on_progress=reports.append)
    assert reports == []


def test_output_that_is_not_a_path_is_rejected(scorer, source, monkeypatch):
    with pytest.raises(InputError, match="a file path, got StringIO"):
        scorer.score_file(source, io.StringIO())
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    with pytest.raises(InputError, match="notebook"):
        scorer.score_file(source, "-")


def test_details_match_rating(source, tmp_path):
    directory = BUNDLED_MODELS_DIR / "fast"
    if get_fast_scorer().rate(*PAIR_A).sensitive is None:
        directory = add_sensitive_output(directory, tmp_path / "model")
    scorer = Scorer(directory)
    scorer.score_file(source, output := tmp_path / "out.json", details=True)
    first, _, rejected = json.loads(output.read_text())
    rating = scorer.rate(*PAIR_A)
    assert list(first) == [*HEADER, "pred", *DETAILS]
    assert first["edited"] == rating.edited == "Judge’s “odd” hat, again"
    assert first["percentile"] == pytest.approx(rating.percentile, abs=0.01)
    assert first["fit"] == pytest.approx(rating.fit, abs=1e-6)
    assert first["sensitive"] == pytest.approx(rating.sensitive, abs=1e-6)
    assert first["problem"] is None
    assert [rejected[name] for name in ("pred", *DETAILS[:-1])] == [None] * 5


def test_details_keep_existing_edited_column(tmp_path):
    path = write_csv(tmp_path / "in.csv", [("Bank lends", "Bank  sings")], ("original", "edited"))
    (row,) = score_to_records(path, details=True)
    assert list(row) == ["original", "edited", "pred", *DETAILS[1:]]
    assert row["edited"] == "Bank  sings"


def test_pairs_have_details_per_edit(scorer, tmp_path):
    header = ("original1", "edit1", "original2", "edit2")
    path = write_csv(tmp_path / "in.csv", [(*PAIR_A, "no marker", "x"), (*PAIR_A, *PAIR_B)], header)
    rejected, row = score_to_records(path, details=True)
    assert (rejected["score1"], rejected["pred"], rejected["edited1"]) == (None, None, None)
    assert rejected["problem"].startswith("headline 2: ")
    assert list(row)[-3:] == ["sensitive1", "sensitive2", "problem"]
    assert row["pred"] == scorer.compare(PAIR_A, PAIR_B).funnier
    assert row["edited2"] == "Bank sings to farmers"
    assert score_to_records(path, details=True, top=5) == [row]


def test_top_equals_head_of_sorted_table(tmp_path):
    rows = [(index, *pair, 1) for index, pair in enumerate(make_varied_pairs(300))]
    path = write_csv(tmp_path / "in.csv", [*ROWS, *rows], HEADER)
    scored = [row for row in score_to_records(path) if row["pred"] is not None]
    assert score_to_records(path, top=7) == sorted(scored, key=lambda row: -row["pred"])[:7]


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, 3, np.nan]), min_size=1)), st.integers(1, 6))
def test_top_k_rows_equals_stable_sort(chunks, top_k):
    top_rows, rows = TopKRows(top_k), []
    for scores in chunks:
        numbered = list(enumerate(scores, len(rows)))
        top_rows.add_rows([Column(numbered)], np.array(scores, dtype=float))
        rows += numbered
    expected = sorted((row for row in rows if not np.isnan(row[1])), key=lambda row: -row[1])
    assert [row for column in top_rows.merge_rows() for row in column.values] == expected[:top_k]


def test_several_inputs_give_one_output(scorer, source, caplog):
    record = {"Edit": PAIR_B[1], "mean_grade": 3, "id": 5, "original": PAIR_B[0]}
    (other := source.with_name("more.jsonl")).write_text(json.dumps(record))
    rows = score_to_records([source, other])
    assert [row["id"] for row in rows] == ["07", "=1+1", "09", 5]
    assert rows[3]["pred"] == rows[1]["pred"]
    assert [message.split(": the")[0] for message in caplog.messages] == [f"{source}: line 4"]
    assert scorer.evaluate([source, other])["rows"] == 3


def test_mismatched_headers_are_rejected_before_output(scorer, source, capfd):
    other = write_csv(source.with_name("other.csv"), [PAIR_A], ("original", "edit"))
    for sources, message in [([source, other], "lacks the column"), ([other, source], "is not in")]:
        with pytest.raises(InputError, match=message):
            scorer.score_file(sources, "-")
    assert capfd.readouterr().out == ""


def test_on_progress_replaces_logging(source, caplog):
    reports = []
    score_to_records(source, on_progress=reports.append)
    assert (reports[-1].rows, reports[-1].refused, caplog.messages) == (3, 1, [])
    assert reports[-1].problems[0].startswith("line 4: ")


def test_reserved_and_repeated_names_are_numbered(tmp_path):
    header = ("original", "edit", "Pred", "pred_1", "x", "x", "x_1", "", "", "100%s")
    (row,) = score_to_records(write_csv(tmp_path / "in.csv", [(*PAIR_A, *range(8))], header))
    assert list(row)[2:] == ["Pred_1", "pred_1", "x", "x_2", "x_1", "", "_1", "100%s", "pred"]


def test_lone_surrogate_is_writable(scorer, tmp_path, suffix):
    row = {"original": PAIR_A[0], "edit": PAIR_A[1], "\ud83d": "\ud83d"}
    (path := tmp_path / "in.jsonl").write_text(json.dumps(row))
    assert scorer.score_file(path, output := tmp_path / f"out{suffix}") == (1, 0)
    expected = "\ud83d" if "json" in suffix else "\\ud83d"
    assert score_to_records(output)[0][expected] == expected


def test_evaluate_maps_scale_and_rejects_labels_outside_it(scorer, tmp_path):
    rows = [(1, *PAIR_A, 1), (2, *PAIR_B, 5), (3, *PAIR_B, "?")]
    path = write_csv(tmp_path / "in.csv", rows, HEADER)
    errors = scorer.score_many([PAIR_A, PAIR_B]) - [0, 3]
    assert scorer.evaluate(path, scale=(1, 5))["rmse"] == pytest.approx(np.mean(errors**2) ** 0.5)
    with pytest.raises(InputError, match=r"in\.csv: line 3: .*`scale`"):
        scorer.evaluate(path)


def test_write_submission_rounds_and_quotes(tmp_path):
    write_submission(path := tmp_path / "out.csv", ["1", "a,b"], np.array([0.5, 1 / 3]))
    assert path.read_bytes() == b'id,pred\n1,0.5\n"a,b",0.333333\n'


def test_missing_extra_gives_install_hint(scorer, source, monkeypatch):
    monkeypatch.delitem(sys.modules, "funny_runtime.tables.writers.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(FunnyError, match=r"pip install .*\[tables\]"):
        scorer.score_file(source, source.with_name("out.parquet"))
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"], indirect=True)
def test_binary_format_is_read_from_pipe_and_rejected_when_truncated(
    scorer, source, suffix, capfdbinary
):
    scorer.score_file(source, "-", format=suffix[1:])
    content = capfdbinary.readouterr().out
    rows = read_csv(run_cli("score", "-", "-m", "fast", stdin=content).stdout)
    assert [row["original"] for row in rows] == [row[1] for row in ROWS]
    source.write_bytes(content[:-30])
    with pytest.raises(InputError, match="cannot be read"):
        scorer.evaluate(source)
