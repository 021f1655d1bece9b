"""Data written by release 0.3.0 (commit 9cbfea7). The fixtures must never be regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from funny_export.tuned import export_tuned
from funny_runtime import Scorer
from funny_runtime.text.edits import parse_edit
from funny_train.data.loading import load_data, load_ratings
from funny_train.migrations import get_manifest_sources
from funny_train.recipe import validate_recipe
from funny_train.run.directory import Run
from funny_train.search import run_search
from funny_train.tune.tuning import TunedRun, tune_model
from helpers import ROOT

STORED_RUNS = ROOT / "tests/stored_runs"
EXPECTED = json.loads((STORED_RUNS / "0.3.0/expected.json").read_bytes())
# The results of int8 kernels depend on the processor.
TUNED_SCORES = pytest.approx(EXPECTED["tuned_scores"], abs=0.02)


@pytest.fixture(autouse=True)
def working_copy(tmp_path, monkeypatch):
    """Work in a copy of the fixtures, because the stored recipe has a relative encoder path."""
    monkeypatch.chdir(shutil.copytree(STORED_RUNS / "0.3.0", tmp_path / "stored"))


def test_stored_tuned_model_keeps_scores():
    assert Scorer("./tuned-model").score_many(EXPECTED["pairs"]) == TUNED_SCORES


def test_stored_tuned_run_scores_and_exports_like_stored_model():
    run = TunedRun(Path("tuned-run"))
    expected = Scorer("./tuned-model").score_many(EXPECTED["pairs"])
    edits = [parse_edit(*pair) for pair in EXPECTED["pairs"]]
    assert run.score(edits) == pytest.approx(expected, abs=1e-5)
    manifest = export_tuned(run, Path("exported"))
    assert Scorer("./exported").score_many(EXPECTED["pairs"]) == pytest.approx(expected, abs=1e-6)
    stored_manifest = json.loads(Path("tuned-model/manifest.json").read_bytes())
    assert manifest["tunings"] == stored_manifest["tunings"]
    assert manifest["dev"]["rmse"] == pytest.approx(stored_manifest["dev"]["rmse"])


def test_tune_reopens_stored_run_and_writes_same_format():
    path, ratings = Path("tuned-run/tuning.json"), load_ratings([Path("tuning-ratings.csv")])
    content = path.read_bytes()
    tune_model("tuned-run/untouched-model", ratings, path.parent)
    assert path.read_bytes() == content

    tune_model("tuned-run/untouched-model", ratings, Path("new-run"))
    expected, actual = json.loads(content), json.loads(Path("new-run/tuning.json").read_bytes())
    assert list(actual) == list(expected)
    for key in ("model", "fingerprint", "sources", "taps", "kinds", "rows"):
        assert actual[key] == expected[key]


def test_stored_search_resumes_from_checkpoint(caplog):
    caplog.set_level("INFO", "funny_train")
    (trial,) = Path("search").iterdir()
    recipe, data = validate_recipe(EXPECTED["recipe"]), load_data([Path("ratings.csv")])
    run = run_search(recipe, EXPECTED["search_space"], None, data, Path("search"))
    assert list(Path("search").glob("trial-*")) == [trial]
    assert "resuming at step 20" in caplog.text
    # Training uses bf16 on some processors and fp32 on others.
    assert run.rows.predicted == pytest.approx(EXPECTED["resumed_dev_scores"], abs=0.05)


def test_ridge_trial_names_match_stored_names():
    recipe = validate_recipe({"family": "ridge", "name": "plain"})
    space = ["alpha=[0.1,10]", "min_count=[2]"]
    run_search(recipe, space, None, load_data([Path("ratings.csv")]), Path("ridge"))
    assert sorted(path.name for path in Path("ridge").glob("trial-*")) == EXPECTED["ridge_trials"]


@pytest.mark.parametrize("family", ["ridge", "bilstm", "transformer"])
def test_run_files_round_trip_byte_for_byte(family, tmp_path):
    run = Run(STORED_RUNS / "0.1.0" / family)
    Run.save(tmp_path, run.metadata, run.rows)
    for name in ("run.json", "rows.json"):
        assert (tmp_path / name).read_bytes() == (run.directory / name).read_bytes()


def test_get_manifest_sources_reads_both_formats():
    assert get_manifest_sources({"source": "own"}) == ["own"]
    assert get_manifest_sources({"sources": ["own", "glove"]}) == ["own", "glove"]
