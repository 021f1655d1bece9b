"""The `report` command, and the metrics in its output."""

import dataclasses
import re
import shutil
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from funny_runtime import InputError, Scorer
from funny_runtime.text.edits import Edit
from funny_train.cli import funny_train
from funny_train.data.dataset import LabeledExample
from funny_train.fit import fit
from funny_train.recipe import validate_recipe
from funny_train.report import analysis, comparison
from funny_train.report.results import ModelResult
from helpers import ROOT, make_rows, write_csv

STORED_MODEL = ROOT / "tests/stored_models/1/transformer"


def fit_ridge(data, directory, **changes):
    settings = {"family": "ridge", "name": "plain", "template": ["edit"]} | changes
    return fit(validate_recipe(settings), data, directory)


def run_report(*arguments, output):
    arguments = ["report", *map(str, arguments), "-o", str(output)]
    CliRunner().invoke(funny_train, arguments, catch_exceptions=False, standalone_mode=False)
    return output.read_text("utf-8")


def parse_table(page, name):
    """Return the text of each cell of a table, row by row, without the header."""
    html = re.search(f'<table id="{name}".*?</table>', page, re.DOTALL)[0]
    rows = [re.findall("<td.*?>(.*?)</td>", row, re.DOTALL) for row in html.split("<tr>")[2:]]
    return [[" ".join(re.sub("<.*?>", " ", cell).split()) for cell in row] for row in rows]


def test_report_compares_models_and_constant_on_data_file(tmp_path):
    rows = make_rows(60)
    rescaled_rows = [
        [re.sub("<|/>", "", headline), re.search("<(.*)/>", headline)[1], word, 2 * label + 1]
        for _, headline, word, _, label in rows
    ]
    file = write_csv(tmp_path / "mine.csv", rescaled_rows, ["original", "old", "edit", "stars"])
    options = [
        "--data",
        file,
        "--label-column",
        "stars",
        "--scale",
        "1:7",
        "--replaced-column",
        "old",
    ]
    html = run_report("fast", STORED_MODEL, *options, output=tmp_path / "page.html")

    labels = np.array([row[4] for row in rows])
    expected = {f"always {labels.mean():.2f}": labels.std()}
    for model in ("fast", str(STORED_MODEL)):
        scores = Scorer(model).score_many([row[1:3] for row in rows])
        expected[model] = np.sqrt(np.mean((scores - labels) ** 2))
    reported = {
        name: float(rmse_cell.split()[0]) for name, rmse_cell, *_ in parse_table(html, "error")
    }
    assert reported == pytest.approx(expected, abs=0.0006)
    assert list(reported) == sorted(expected, key=expected.get)
    pairs = parse_table(html, "pairs")
    assert len(pairs) == 3
    for better, worse, difference, *_ in pairs:
        assert float(difference.split()[0]) == pytest.approx(
            expected[worse] - expected[better], abs=1e-4
        )
    assert "encoder" in [row[0] for row in parse_table(html, "settings")]


def test_report_compares_runs_on_dev_rows_and_lists_differing_settings(data, tmp_path):
    good, underfit = (
        fit_ridge(data, tmp_path / "a", alpha=0.1),
        fit_ridge(data, tmp_path / "b", alpha=1000),
    )
    page = run_report(underfit.directory, good.directory, output=tmp_path / "page.html")
    assert parse_table(page, "settings") == [["alpha", "0.1", "1000.0"]]
    assert parse_table(page, "error")[0][1].startswith(f"{good.metadata.dev['rmse']:.3f}")
    assert "significantly better than all the others" in page
    assert page.count("data:image/png") == 2

    other = fit_ridge(dataclasses.replace(data, dev=data.dev[:9]), tmp_path / "c", alpha=0.1)
    with pytest.raises(InputError, match=r"different dev rows.*--data"):
        run_report(good.directory, other.directory, output=tmp_path / "page.html")
    file = write_csv(tmp_path / "new.csv", make_rows(40, seed=5))
    page = run_report(
        good.directory, other.directory, "--data", file, output=tmp_path / "page.html"
    )
    assert parse_table(page, "pairs")[0][2::2] == ["0.0000 0.0000 to 0.0000", "not significant"]


def test_report_includes_learning_curve_for_neural_run(tiny_run, tmp_path):
    page = run_report(tiny_run.directory, output=tmp_path / "page.html")
    assert page.count("data:image/png") == 2
    assert "seen in training" in page


def test_report_is_self_contained_and_escapes_user_text(tmp_path):
    rows = [["Mayor &amp;lt;3 <cats/> <script alert(1)", '"onload=x', 3]]
    file = write_csv(tmp_path / "a&b.csv", rows, ["original", "edit", "meanGrade"])
    page = run_report("fast", "--data", file, output=tmp_path / "page.html")
    assert "&lt;script alert(1)" in page
    assert "a&amp;b.csv" in page
    assert "<script" not in page
    assert "http://" not in page
    assert "too few headlines" in page


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_report_overwrites_only_previous_report(data, tmp_path):
    run, model = (
        fit_ridge(data, tmp_path / "run"),
        shutil.copytree(STORED_MODEL, tmp_path / "model"),
    )
    file = write_csv(tmp_path / "ratings.csv", make_rows(20))
    (tmp_path / "link.html").symlink_to(file)
    arguments = [run.directory, model, "--data", file]
    for target in (file, tmp_path / "link.html", run.directory / "run.json", model / "model.onnx"):
        before = target.read_bytes()
        with pytest.raises(InputError, match="is the input"):
            run_report(*arguments, output=target)
        assert target.read_bytes() == before
    for _ in range(2):
        assert "Each pair" in run_report(*arguments, output=run.directory / "report.html")


def test_report_errors_name_invalid_input(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    page = tmp_path / "page.html"
    with pytest.raises(InputError, match="name a labelled file with --data"):
        run_report("fast", output=page)
    with pytest.raises(InputError, match="neither a finished run nor a model directory"):
        run_report(tmp_path, output=page)
    with pytest.raises(InputError, match=r"expected \.html"):
        run_report("fast", output=tmp_path / "page.csv")
    rows = [*make_rows(3), [9, "a " * 200 + "<plan/>", "clowns", "", 1]]
    with pytest.raises(InputError, match=r"fast cannot score .*long\.csv: line 5"):
        run_report("fast", "--data", write_csv(tmp_path / "long.csv", rows), output=page)
    assert not page.exists()


def create_rows(labels, edits_per_headline=1):
    return [
        LabeledExample(
            Edit(f"Story {index // edits_per_headline} ", "ends", f"word{index}", ""), score
        )
        for index, score in enumerate(labels)
    ]


def test_paired_bootstrap_detects_difference_within_overlapping_intervals():
    rng = np.random.default_rng(0)
    labels = rng.uniform(0, 3, 300)
    rows, errors = create_rows(labels), rng.normal(0, 0.5, 300)
    better, worse = (
        ModelResult("better", labels + errors),
        ModelResult("worse", labels + 1.02 * errors),
    )
    (pair,) = comparison.compare_pairs([worse, better], rows)
    assert (pair.better, pair.is_significant) == ("better", True)
    assert comparison.compute_metric_intervals(better.scores, rows)[0].high > np.std(1.02 * errors)


def test_duplicate_headlines_do_not_narrow_interval():
    rng = np.random.default_rng(0)
    labels, predicted = rng.uniform(0, 3, (2, 200))
    once = comparison.compute_metric_intervals(predicted, create_rows(labels))[0]
    copied = comparison.compute_metric_intervals(
        predicted.repeat(5), create_rows(labels.repeat(5), 5)
    )[0]
    assert copied == pytest.approx(once)
    standard_error = np.std((predicted - labels) ** 2) / np.sqrt(200) / (2 * once.value)
    assert once.high - once.low == pytest.approx(2 * 1.96 * standard_error, rel=0.15)


def test_group_errors_pool_to_overall_rmse(data):
    predicted = np.random.default_rng(0).uniform(0, 3, len(data.dev))
    result = ModelResult("any", predicted, is_seen=list(predicted > 1))
    overall = comparison.compute_metric_intervals(predicted, data.dev)[0].value
    group_errors = analysis.compute_group_errors(result, data.dev)
    assert len(group_errors) == 3
    for groups in group_errors.values():
        pooled = np.average([g.rmse**2 for g in groups], weights=[g.row_count for g in groups])
        assert pooled**0.5 == pytest.approx(overall)
