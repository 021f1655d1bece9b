import shutil

import pytest
import tomli_w
from click.testing import CliRunner

import factories
from funny_export.paper.cli import funny_paper
from funny_runtime import FunnyError, Scorer
from helpers import make_rows, write_csv


def run_paper(*arguments):
    result = CliRunner().invoke(funny_paper, list(map(str, arguments)))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.splitlines()]
    return result, rows[2:]


def format_expected_cells(model, labeled_file):
    metrics = Scorer(model).evaluate(labeled_file)
    return [f"{metrics[name]:.4f}" for name in metrics if name.startswith("rmse")]


def test_paper_evaluates_on_dev_then_resumes_with_test_labels(data_dir, encoder, tmp_path):
    task, output_dir = shutil.copytree(data_dir, tmp_path / "task"), tmp_path / "out"
    bert = tmp_path / "bert.toml"
    bert.write_text(tomli_w.dumps(factories.transformer_settings(encoder, name="paper-bert")))
    test_rows = [[n, f"Crew {n} <sails/> home", *row[2:]] for n, row in enumerate(make_rows(40))]
    arguments = [bert, "paper-tfidf-ridge", "--data", task, "-o", output_dir]

    result, rows = run_paper(*arguments)
    assert result.exit_code == 0, result.exception
    ridge = output_dir / "models/paper-tfidf-ridge"
    assert [row[:2] for row in rows] == [
        ["paper-bert", "here, on dev"],
        ["", "in the paper, on test"],
        ["paper-tfidf-ridge", "here, on dev"],
    ]
    assert rows[1][2] == "0.530"
    assert rows[2][2:] == format_expected_cells(ridge, task / "dev.csv")

    modification_times = {path: path.stat().st_mtime_ns for path in output_dir.rglob("*.json")}
    assert ridge / "manifest.json" in modification_times
    write_csv(task / "test.csv", test_rows)
    result, rows = run_paper(*arguments)
    assert rows[2][1:] == ["here, on test", *format_expected_cells(ridge, task / "test.csv")]
    assert modification_times == {
        path: path.stat().st_mtime_ns for path in output_dir.rglob("*.json")
    }


def test_paper_attempts_every_recipe_and_reports_failures(data_dir, tmp_path, monkeypatch):
    attempted = []

    def evaluate_recipe(recipe, *_):
        attempted.append(recipe.name)
        if recipe.family != "ridge":
            raise FunnyError("a resource is missing")
        return dict.fromkeys(["rmse", "rmse@10", "rmse@20", "rmse@30", "rmse@40"], 0.5)

    monkeypatch.setattr("funny_export.paper.table.evaluate_recipe", evaluate_recipe)
    result, rows = run_paper("--data", data_dir, "-o", tmp_path)
    assert len(attempted) == 6
    assert [row[0] for row in rows] == ["paper-tfidf-ridge", "paper-word2vec-ridge", ""]
    with pytest.raises(FunnyError, match="lacks paper-bert, "):
        raise result.exception
