"""The fixtures in tests/stored_* were written by earlier releases, and are never regenerated."""

import json
import shutil

import pytest

from funny_export.adapter_bundle import build_from_adapters
from funny_export.export import export_run
from funny_runtime import Scorer
from funny_train import cli
from funny_train.run.directory import Run
from helpers import ROOT

STORED_RUNS = ROOT / "tests/stored_runs/0.1.0"
STORED_MODELS = ROOT / "tests/stored_models/0.3.0"
STORED_BUNDLES = ROOT / "tests/stored_bundles/0.3.0"
EXPECTED = json.loads((STORED_MODELS / "expected.json").read_bytes())
FAMILIES = ["ridge", "bilstm", "transformer"]


@pytest.mark.parametrize("family", FAMILIES)
def test_stored_run_exports_with_recorded_scores(family, tmp_path):
    run = Run(STORED_RUNS / family)
    export_run(run, tmp_path / "model", "fp32")
    recorded = json.loads((STORED_RUNS / family / "rows.json").read_bytes())["predicted"]
    pairs = [(row.edit.marked, row.edit.replacement) for row in run.rows.dev]
    # A transformer recorded its scores in bf16.
    tolerance = 0.03 if family == "transformer" else 1e-4
    assert Scorer(tmp_path / "model").score_many(pairs) == pytest.approx(recorded, abs=tolerance)
    assert max(recorded) - min(recorded) > 1


def test_stored_transformer_exports_in_int8(tmp_path):
    assert export_run(Run(STORED_RUNS / "transformer"), tmp_path / "model")["precision"] == "int8"


def test_report_includes_stored_runs(tmp_path):
    runs = shutil.copytree(STORED_RUNS, tmp_path / "runs")
    page = tmp_path / "report.html"
    arguments = ["report", *(str(runs / family) for family in FAMILIES), "-o", str(page)]
    cli.funny_train.main(arguments, standalone_mode=False)
    for family in FAMILIES:
        assert f"{Run(runs / family).metadata.dev['rmse']:.3f}" in page.read_text("utf-8")


@pytest.mark.parametrize("name", ["blend", "huggingface"])
def test_stored_model_keeps_its_scores(name):
    scores = Scorer(STORED_MODELS / name).score_many(EXPECTED["pairs"])
    # int8 kernels differ between processors in their last digits.
    assert scores == pytest.approx(EXPECTED[name], abs=1e-3)
    assert max(scores) - min(scores) > 0.5


def test_stored_bundle_builds_with_its_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED_BUNDLES)  # The recipes name their encoder by a relative path.
    manifest = build_from_adapters(STORED_BUNDLES / "bundle", tmp_path)
    assert [member["folder"] for member in manifest["members"]] == ["first", "second"]
    # A build calibrates in torch, whose last digits can change a rounding on another processor.
    scores = Scorer(tmp_path).score_many(EXPECTED["pairs"])
    assert scores == pytest.approx(EXPECTED["bundle"], abs=0.02)
    assert max(scores) - min(scores) > 0.5
