import copy
import json
import sys
from itertools import groupby
from unittest.mock import MagicMock

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner

from funny_runtime import InputError, Scorer, benchmark
from funny_runtime.cli.group import funny
from funny_runtime.model.directory import ModelDirectory
from helpers import run_cli, run_python
from model_fixtures import STORED_MODELS_DIR

RIDGE = str(STORED_MODELS_DIR / "ridge")
ROWS = b"original,edit\nSenate <votes/> on budget,dances\nno marker,x\nBank <lends/>,naps\n"
SETTINGS = ["--seconds", "0.01", "--batch-size", "1", "--batch-size", "8", "--threads", "1"]


@pytest.fixture(scope="module")
def results():
    """One real run, shared by the tests below."""
    result = run_cli("bench", "-", "-m", "fast", "-m", RIDGE, "--json", *SETTINGS, stdin=ROWS)
    assert result.returncode == 1
    assert result.stderr.startswith(b"line 3: ")
    return json.loads(result.stdout)


@pytest.fixture
def invoke_bench(results, monkeypatch, tmp_path):
    """Run the command in-process, replaying `results` instead of measuring."""
    monkeypatch.setattr(sys, "setswitchinterval", lambda seconds: None)
    monkeypatch.setattr(
        benchmark, "run_benchmark", lambda models, *_: {model: results[model] for model in models}
    )

    def invoke(*arguments, baseline=None):
        if baseline is not None:
            # The encoding of a redirect in Windows PowerShell.
            (tmp_path / "baseline.json").write_text(json.dumps(baseline), encoding="utf-16")
            arguments += ("--baseline", str(tmp_path / "baseline.json"))
        (tmp_path / "in.csv").write_bytes(ROWS.replace(b"no marker,x\n", b""))
        command = ["bench", str(tmp_path / "in.csv"), "-m", "fast", *SETTINGS, *arguments]
        return CliRunner().invoke(funny, command, catch_exceptions=False)

    return invoke


def scale_metric(result, keys, factor):
    parent = result = copy.deepcopy(result)
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] *= factor
    return result


def test_json_identifies_the_model_machine_and_workload(results):
    assert list(results) == ["fast", RIDGE]
    for model, result in results.items():
        assert result["model_sha256"] == ModelDirectory(model).manifest_sha256
        assert result["machine"]["cpu"]
        assert result["machine"]["onnxruntime"] == onnxruntime.__version__
        assert result["machine"]["numpy"] == np.__version__
        settings = [(row["threads"], row["batch_size"]) for row in result["throughput"]]
        assert (result["distinct_rows"], settings) == (2, [(1, 1), (1, 8)])
        assert 0 < result["latency_ms"]["p50"] <= result["latency_ms"]["p99"]
        assert result["cold_start_ms"] > 10


@pytest.mark.skipif(sys.platform == "win32", reason="peak memory is not reported on Windows")
def test_peak_memory_is_measured_per_model(results):
    graph_mb = (ModelDirectory("fast").path / "model.onnx").stat().st_size / 1e6
    difference = results["fast"]["peak_memory_mb"] - results[RIDGE]["peak_memory_mb"]
    assert graph_mb / 2 < difference < graph_mb * 8


@pytest.mark.skipif(sys.platform == "win32", reason="peak memory is not reported on Windows")
def test_peak_memory_counts_a_freed_allocation():
    code = """
from funny_runtime.benchmark import get_peak_memory_mb
before = get_peak_memory_mb()
len(b"x" * 200_000_000)
print(get_peak_memory_mb() - before)
"""
    assert float(run_python(code).stdout) == pytest.approx(200, abs=4)


def test_timings_match_a_simulated_clock_and_models_alternate(monkeypatch):
    clock, calls = [0.0], []

    def advance_clock(row_count, seconds_per_row):
        clock[0] += row_count * seconds_per_row

    def score_many(scorer, pairs):
        calls.append("fast" if "'fast'" in repr(scorer) else RIDGE)
        advance_clock(len(list(pairs)), 0.001 if calls[-1] == "fast" else 0.0005)

    monkeypatch.setattr(benchmark.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Scorer, "score", lambda *_: advance_clock(1, 0.002))
    monkeypatch.setattr(Scorer, "score_many", score_many)
    monkeypatch.setattr(
        benchmark, "create_batches", lambda rows, *_: advance_clock(len(rows), 1e-4)
    )
    process = MagicMock(returncode=0)
    process.__enter__.return_value, process.stdout.read.return_value = process, b"null"
    monkeypatch.setattr(benchmark, "subprocess", MagicMock(Popen=lambda *_, **__: process))
    results = benchmark.run_benchmark(["fast", RIDGE], [("Bank <lends/>", "naps")], [8], [1], 0.2)
    for model, rows_per_second, fraction in [("fast", 1000, 0.1), (RIDGE, 2000, 0.2)]:
        result = results[model]
        assert result["latency_ms"]["p50"] == pytest.approx(2)
        assert result["throughput"][0]["rows_per_second"] == pytest.approx(rows_per_second)
        assert (result["tokenizer_us"], result["tokenizer_share"]) == pytest.approx((100, fraction))
    assert [model for model, _ in groupby(calls)] == ["fast", RIDGE] * 5


def test_table_has_one_column_per_model(invoke_bench, results):
    lines = invoke_bench("-m", RIDGE).stdout.splitlines()
    assert ["fast", RIDGE] in [line.split() for line in lines]
    (row,) = (line for line in lines if "batch=8" in line)
    expected = [f"{result['throughput'][1]['rows_per_second']:,.0f}" for result in results.values()]
    assert row.split()[-2:] == expected


@pytest.mark.parametrize(
    ("keys", "factor", "arguments", "regressed_row"),
    [
        (["latency_ms", "p50"], 1 / 1.19, [], None),
        (["latency_ms", "p50"], 1 / 1.21, [], "latency p50"),
        (["latency_ms", "p50"], 1 / 1.21, ["--tolerance", "0.3"], None),
        (["latency_ms", "p50"], 1 / 1.01, ["--tolerance", "0"], "latency p50"),
        (["latency_ms", "p50"], 3, [], None),
        (["latency_ms", "p99"], 0.1, [], None),
        (["throughput", 1, "rows_per_second"], 2, [], "batch=8"),
        (["throughput", 1, "rows_per_second"], 0.5, [], None),
        (["cold_start_ms"], 0.5, [], "cold start"),
        (["tokenizer_us"], 0.5, [], "tokenizer"),
    ],
)
def test_baseline_gates_on_tolerance(invoke_bench, results, keys, factor, arguments, regressed_row):
    result = invoke_bench(*arguments, baseline=scale_metric(results["fast"], keys, factor))
    regressions = [line for line in result.stdout.splitlines() if "REGRESSION" in line]
    assert result.exit_code == len(regressions) == bool(regressed_row)
    assert all(regressed_row in line for line in regressions)
    assert f"{1 / factor - 1:+.1%}" in result.stdout


def test_baseline_matches_models_by_name_and_keeps_json_parseable(invoke_bench, results):
    baseline = dict(reversed(scale_metric(results, [RIDGE, "cold_start_ms"], 0.5).items()))
    result = invoke_bench("-m", RIDGE, "--json", baseline=baseline)
    assert json.loads(result.stdout) == results
    assert (result.exit_code, result.stderr.count("REGRESSION")) == (1, 1)


def test_baseline_with_integers_written_as_floats(invoke_bench, results):
    baseline = json.loads(json.dumps(results["fast"]), parse_int=float)
    assert invoke_bench(baseline=baseline).exit_code == 0


def test_baseline_without_a_hash_reports_what_differs(invoke_bench, results):
    baseline = {key: value for key, value in results["fast"].items() if key != "model_sha256"}
    baseline["machine"] = baseline["machine"] | {"numpy": "1.0"}
    result = invoke_bench(baseline=baseline)
    assert result.exit_code == 0
    assert f"numpy: 1.0 -> {np.__version__}" in result.stdout


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda result: [], "expected the output of"),
        (lambda result: {"rmse": 0.5}, "expected the output of"),
        (lambda result: result | {"cold_start_ms": "slow"}, "expected the output of"),
        (lambda result: result | {"cold_start_ms": float("inf")}, "expected the output of"),
        (lambda result: {"other": result}, "not 'fast'"),
        (lambda result: result | {"distinct_rows": 9}, "'rows': 9"),
        (lambda result: result | {"throughput": result["throughput"][:1]}, r"'batch_size': \[1\]"),
    ],
)
def test_unusable_baseline_is_rejected(invoke_bench, results, change, expected):
    with pytest.raises(InputError, match=expected):
        invoke_bench(baseline=change(results["fast"]))


def test_tolerance_requires_a_baseline(invoke_bench):
    result = invoke_bench("--tolerance", "0.1")
    assert (result.exit_code, "requires --baseline" in result.stderr) == (2, True)
