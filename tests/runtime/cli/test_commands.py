import gzip
import json
import re
import shutil

import pytest
from click.testing import CliRunner

from funny_runtime import Scorer
from funny_runtime.cli.group import funny
from funny_runtime.model.registry import (
    BUILDABLE_MODEL_NAMES,
    BUNDLED_MODELS_DIR,
    get_cached_model_dir,
)
from helpers import ROOT, SHARED, assert_fails_in_one_line, needs_real_data, read_csv, run_cli
from model_fixtures import STORED_MODELS_DIR, rewrite_manifest

FIRST, SECOND = ("Senate <votes/> on budget", "dances"), ("Senate votes on <budget/>", "toupees")
SINGLE = f"id,original,edit,meanGrade\n07,{','.join(FIRST)},1\n08,{','.join(SECOND)},2\n".encode()
PAIRS = (
    "id,original1,edit1,meanGrade1,original2,edit2,meanGrade2\n"
    f"x,{FIRST[0]},{FIRST[1]},1,{SECOND[0]},{SECOND[1]},2.5\n"
).encode()


def invoke_cli(*arguments):
    """Run a command in-process, which is faster than `run_cli` but skips the error handling."""
    return CliRunner().invoke(funny, list(map(str, arguments)), catch_exceptions=False)


def test_score_keeps_input_columns_and_adds_pred(scorer):
    result = run_cli("score", "-", stdin=SINGLE)
    rows = read_csv(result.stdout)
    assert (result.returncode, result.stderr) == (0, b"")
    assert [float(row.pop("pred")) for row in rows] == pytest.approx(
        scorer.score_many([FIRST, SECOND]), abs=1e-6
    )
    assert rows == read_csv(SINGLE)


def test_score_sample():
    result = run_cli("score", "--sample")
    assert result.returncode == 0
    assert [0 < float(row["pred"]) < 3 for row in read_csv(result.stdout)] == [True] * 20


def test_score_pairs_writes_choice_and_both_scores(scorer):
    row = json.loads(run_cli("score", "-", "--format", "jsonl", stdin=PAIRS).stdout)
    expected = scorer.compare(FIRST, SECOND)
    assert (row["score1"], row["score2"]) == pytest.approx(expected.scores, abs=1e-6)
    submission = run_cli("score", "-", "--format", "submission", stdin=PAIRS).stdout
    assert submission.decode() == f"id,pred\nx,{expected.funnier}\n"


def test_score_keeps_and_reports_rejected_rows():
    invalid = ["no marker,x", "<a/> <b/>,x", "<a/>,", "<a/>,x,y", "<a/>" + " b" * 200 + ",x"]
    result = run_cli("score", "-", stdin="\n".join(["original,edit", *invalid, "<a/>,ok"]).encode())
    assert result.returncode == 1
    assert [bool(row["pred"]) for row in read_csv(result.stdout)] == [False] * 5 + [True]
    expected_errors = ["no marker", "2 markers", "edit is empty", "3 cells", "tokens"]
    *messages, summary = result.stderr.decode().splitlines()
    assert summary == "5 of 6 rows were rejected"
    for line, (expected, message) in enumerate(zip(expected_errors, messages, strict=True), 2):
        assert message.startswith(f"line {line}: ")
        assert expected in message


def test_score_round_trips_its_own_output():
    content = b'original,edit,=note\n@mayor <quits/>,naps,"=1+1\r-2"\n'
    first = run_cli("score", "-", stdin=content).stdout
    (row,) = read_csv(run_cli("score", "-", stdin=first).stdout)
    assert list(row) == ["original", "edit", "'=note", "pred_1", "pred"]
    assert (row["original"], row["'=note"]) == ("'@mayor <quits/>", "'=1+1\r'-2")
    assert row["pred"] == row["pred_1"]
    assert (
        read_csv(run_cli("score", "-", "--verbatim", stdin=content).stdout)[0]["=note"]
        == "=1+1\r-2"
    )


def test_score_infers_format_from_output_name(tmp_path):
    run_cli("score", "-", "-o", tmp_path / "out.jsonl.gz", stdin=SINGLE)
    lines = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["07", "08"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected"),
    [
        (["score", "missing.csv"], b"", "missing.csv: No such file"),
        (["score", "-"], b"a,b\n", "column is missing"),
        (["score", "-", "--encoding", "klingon"], SINGLE, "klingon"),
        (["score", "-", "--model", "nowhere"], SINGLE, "no model"),
        (["score", "-", "--model", "x" * 300], SINGLE, "no model"),
        (["score", "-", "-o", "nowhere/out.csv"], SINGLE, "nowhere/out.csv"),
        (["score", "-", "--format", "submission"], b"original,edit\n", "needs id"),
        (["evaluate", "-"], b"original,edit\n", "meanGrade"),
        (["evaluate", "-"], SINGLE + b"09,<a/>,b,4\n", "line 4: meanGrade 4 is outside"),
        (["evaluate", "-", "-m", "fast", "-m", "default"], SINGLE, "got stream '-'"),
        (["rate", "no marker", "word"], b"", "no marker"),
    ],
)
def test_error_is_one_line(arguments, stdin, expected):
    assert_fails_in_one_line(run_cli(*arguments, stdin=stdin), expected)


def test_evaluate_computes_metrics_on_valid_rows(scorer):
    a, b = scorer.score_many([FIRST, SECOND])
    result = run_cli("evaluate", "-", "--json", stdin=SINGLE + b"09,<a/>,b,high\n")
    assert (result.returncode, result.stderr[:7]) == (1, b"line 4:")
    expected = (((a - 1) ** 2 + (b - 2) ** 2) / 2) ** 0.5
    assert json.loads(result.stdout)["rmse"] == pytest.approx(expected)
    pairs = json.loads(run_cli("evaluate", "-", "--json", stdin=PAIRS).stdout)
    assert (pairs["accuracy"], pairs["reward"]) == ((1, 1.5) if b > a else (0, -1.5))


def test_options_are_passed_to_scorer(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(SINGLE.replace(b"original", b"title"))
    common = [path, path, "-m", "fast", "--original-column", "title"]
    top_rows = json.loads(
        invoke_cli("score", *common, "--top", 3, "--details", "--format", "json").stdout
    )
    assert [row["problem"] for row in top_rows] == [None] * 3
    metrics = json.loads(invoke_cli("evaluate", *common, "--scale", "1:5", "--json").stdout)
    assert metrics == Scorer("fast").evaluate([path] * 2, original_column="title", scale=(1, 5))


def test_rate_accepts_marker_or_two_sentences(scorer):
    marked = json.loads(invoke_cli("rate", *FIRST, "--json").stdout)
    assert marked["score"] == pytest.approx(scorer.score(*FIRST))
    plain = run_cli("rate", "Senate votes on budget", "Senate dances on budget").stdout.decode()
    assert f"{marked['score']:.2f} out of 3" in plain


def test_suggest_ranks_candidates():
    suggestions = json.loads(
        invoke_cli("suggest", SECOND[0], "spending", "toupees", "--json").stdout
    )
    assert [item["edit"] for item in suggestions] == ["toupees", "spending"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "option"),
    [
        (["score", "-"], "original,edit\nCafé <opens/>,naps\n".encode("cp1252"), "--encoding"),
        (["evaluate", "-"], SINGLE + b"09,<a/>,b,4\n", "--scale LOW:HIGH"),
        (["evaluate", "-"], b"original,edit\n", "--label-column"),
    ],
)
def test_error_names_the_option_that_resolves_it(arguments, stdin, option):
    assert_fails_in_one_line(run_cli(*arguments, "-m", "fast", stdin=stdin), option)


def test_replaced_column_scores_like_a_marker(scorer):
    content = b"original,Old word,edit\nSenate votes on budget,votes,dances\n"
    result = run_cli("score", "-", "--replaced-column", "Old word", stdin=content)
    assert float(read_csv(result.stdout)[0]["pred"]) == pytest.approx(
        scorer.score(*FIRST), abs=1e-6
    )


def test_evaluate_compares_models_in_one_table(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(SINGLE + b"09,no marker,b,1\n")
    models = ["fast", str(STORED_MODELS_DIR / "ridge")]
    arguments = ["evaluate", path, "-m", models[0], "-m", models[1]]
    expected = {model: Scorer(model).evaluate(path) for model in models}
    assert json.loads(invoke_cli(*arguments, "--json").stdout) == expected
    result = invoke_cli(*arguments)
    header, *rows = (line.split() for line in result.stdout.splitlines())
    assert header == models
    assert ["rmse", *(f"{metrics['rmse']:.4f}" for metrics in expected.values())] in rows
    assert (result.exit_code, result.stderr[:13]) == (1, "fast: line 4:")


def test_info_reports_dev_rmse():
    manifest = json.loads(invoke_cli("info", "--json").stdout)
    assert re.search(rf"dev RMSE +{manifest['dev']['rmse']:.4f}", invoke_cli("info").stdout)


def test_info_labels_rmse_of_tuned_model_as_cross_validated(tmp_path):
    model_dir = shutil.copytree(STORED_MODELS_DIR / "ridge", tmp_path / "model")
    rewrite_manifest(model_dir, tunings=[{"level": "calibration"}])
    output = invoke_cli("info", "-m", model_dir).stdout
    assert "cross-validated RMSE" in output
    assert "dev RMSE" not in output


def test_models_lists_bundled_built_and_unbuilt_models(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    shutil.copytree(STORED_MODELS_DIR / "ridge", get_cached_model_dir("large"))
    models = json.loads(invoke_cli("models", "--json").stdout)
    statuses = {name: model["status"] for name, model in models.items()}
    assert statuses == {
        "default": "bundled",
        "fast": "bundled",
        "large": "built",
        "best": "not built",
    }
    for name in ("fast", "large"):
        info = json.loads(invoke_cli("info", "-m", name, "--json").stdout)
        assert (models[name]["bytes"], models[name]["dev_rmse"]) == (
            info["bytes"],
            info["dev"]["rmse"],
        )
    assert models["large"]["outputs"] == ["score", "grades"]
    assert "fit" in models["fast"]["outputs"]
    assert "funny-export best" in invoke_cli("models").stdout

    (get_cached_model_dir("large") / "model.onnx").unlink()
    result = invoke_cli("models", "--json")
    assert (result.exit_code, json.loads(result.stdout)["large"]["status"]) == (0, "invalid")
    assert "model.onnx" in result.stderr


def test_models_reports_the_stored_rmse_of_unbuilt_models(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    models = json.loads(invoke_cli("models", "--json").stdout)
    for name in BUILDABLE_MODEL_NAMES:
        bundle = json.loads((ROOT / "adapters" / name / "stored.json").read_bytes())
        measured = (bundle.get("blend") or bundle["members"][name])["measured"]
        assert models[name]["dev_rmse"] == round(measured["dev"]["rmse"], 4)


@needs_real_data
@pytest.mark.parametrize(
    ("model", "rmse", "megabytes"), [("default", 0.504, 25), ("fast", 0.517, 16)]
)
def test_bundled_model_meets_rmse_and_size_limits(model, rmse, megabytes):
    dev = SHARED / "humicroedit/subtask-1/dev.csv"
    metrics = json.loads(invoke_cli("evaluate", dev, "-m", model, "--json").stdout)
    assert metrics["rmse"] <= rmse
    assert 0.95 <= metrics["slope"] <= 1.05
    assert abs(metrics["bias"]) <= 0.01
    assert (
        sum(path.stat().st_size for path in (BUNDLED_MODELS_DIR / model).iterdir())
        <= megabytes * 1e6
    )


@needs_real_data
@pytest.mark.parametrize(
    ("model", "accuracy"),
    [
        ("default", 0.655),
        ("fast", 0.645),
    ],
)
def test_bundled_model_meets_pair_accuracy(model, accuracy):
    dev = SHARED / "humicroedit/subtask-2/dev.csv"
    assert (
        json.loads(invoke_cli("evaluate", dev, "-m", model, "--json").stdout)["accuracy"]
        >= accuracy
    )
