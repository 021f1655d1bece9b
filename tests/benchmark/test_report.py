"""The speed page must show the results' figures, and no others."""

import json
import shutil

import pytest
from click.testing import CliRunner

from benchmarks.speed.charts import save_charts
from benchmarks.speed.cli import main
from benchmarks.speed.config import OPTIMUM, PREVIOUS_MODEL, PREVIOUS_RELEASE, RUNTIME
from benchmarks.speed.report import format_blocks, update_page
from helpers import ROOT

SETUP = {"cores": 2, "cpu": "CPU", "vnni": False, "python": "3.14", "onnxruntime": "1.32"}


def make_metrics(rows_per_second, latency_ms, **metrics):
    speeds = {"rows_per_second": rows_per_second, "round_speeds": [rows_per_second]}
    return speeds | {"latency_ms": latency_ms, "rms_difference": 0.01, "peak_mb": 100} | metrics


def make_model_results():
    backends = {RUNTIME: make_metrics(2000, 1), OPTIMUM: make_metrics(800, 1.5)}
    return {"setup": SETUP, "default": {"dev_rmse": 0.5, "backends": backends}}


def parse_rows(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_update_page_replaces_every_figure(tmp_path):
    path = shutil.copyfile(ROOT / "docs" / "speed.md", tmp_path / "speed.md")
    update_page(path, {"start": {RUNTIME: 0.125, OPTIMUM: 5}})
    assert "takes 125 ms in the runtime and 5 s in optimum" in path.read_text("utf-8")
    update_page(path, {})
    assert "takes 125 ms" not in path.read_text("utf-8")
    assert "## Why it is fast" in path.read_text("utf-8")


def test_page_matches_published_results(tmp_path):
    page_path, results_path = ROOT / "docs" / "speed.md", ROOT / "benchmarks/speed/results.json"
    path = shutil.copyfile(page_path, tmp_path / "speed.md")
    update_page(path, json.loads(results_path.read_bytes()) if results_path.exists() else {})
    assert path.read_text("utf-8") == page_path.read_text("utf-8")


def test_backend_table_gives_runtime_speedups():
    _, optimum_row = parse_rows(format_blocks(make_model_results())["backends"])
    assert optimum_row == ["", OPTIMUM, "800", "1.5", "100", "2.5x", "1.5x", "0.010"]


def test_release_and_command_tables_give_speedups():
    models = ("default", "fast")
    variants = {
        RUNTIME: make_metrics(1500, 1, suggest_seconds=0.1),
        PREVIOUS_RELEASE: make_metrics(1000, 2, suggest_seconds=0.3),
        PREVIOUS_MODEL: make_metrics(900, 2),
    }
    speeds = {model: {RUNTIME: 1600, PREVIOUS_RELEASE: 1000} for model in models}
    blocks = format_blocks(
        {
            "release": {"version": "0.3.0"} | dict.fromkeys(models, variants),
            "command": {"row_count": 10, "rows_per_second": speeds | {"paper-bert": {OPTIMUM: 40}}},
        }
    )
    rows = parse_rows(blocks["release"])
    assert rows[0] == ["`default`", "1.5x", "2x", "3x", "1.6x"]
    assert rows[2] == ["that release's `default`", "0.9x", "1x", "", ""]
    assert parse_rows(blocks["command"])[0] == ["`--model default`", "1,600", "**40x**"]


def test_save_charts_accepts_partial_results(tmp_path):
    save_charts(tmp_path, make_model_results())
    signatures = {path.name: path.read_bytes()[:4] for path in tmp_path.iterdir()}
    assert signatures == dict.fromkeys(["error-against-speed.png", "throughput.png"], b"\x89PNG")


@pytest.mark.parametrize("content", [b"", b"[]", b'{"machine": {}}', b"\xff"])
def test_publish_rejects_file_without_results(tmp_path, content):
    (tmp_path / "results.json").write_bytes(content)
    result = CliRunner().invoke(main, ["publish", str(tmp_path / "results.json")])
    assert result.exit_code == 1
    assert "is not a results file" in result.output
