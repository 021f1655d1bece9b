import dataclasses
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

from funny_export.cli import funny_export
from funny_export.export import export_blend, export_run
from funny_export.parity import score_edits
from funny_runtime import FunnyError, InputError, Scorer
from funny_runtime.metrics import compute_rmse
from funny_runtime.text.edits import parse_edit
from funny_train.data.dataset import get_edits, get_scores
from funny_train.fit import fit
from funny_train.recipe import load_recipe
from funny_train.run.directory import Run
from helpers import make_varied_pairs

PAIRS = make_varied_pairs(20)


def test_blend_is_weighted_sum_of_runs(tiny_run, data, tmp_path):
    runs = [tiny_run, fit(load_recipe("paper-tfidf-ridge"), data, tmp_path / "ridge")]
    blend_dir = tmp_path / "blend"
    manifest = export_blend(runs, blend_dir)
    edits = [parse_edit(*pair) for pair in PAIRS]
    weights = [member["weight"] for member in manifest["members"]]
    expected = np.dot(weights, [run.score(edits) for run in runs]) + manifest["intercept"]
    scorer = pickle.loads(pickle.dumps(Scorer(blend_dir)))
    assert compute_rmse(scorer.score_many(PAIRS), expected.clip(0, 3)) < 0.03
    dev_scores = score_edits(blend_dir, get_edits(data.dev)).scores
    assert manifest["dev"]["rmse"] == pytest.approx(compute_rmse(dev_scores, get_scores(data.dev)))
    assert manifest["dev"]["rmse"] <= min(run.metadata.dev["rmse"] for run in runs) + 0.01

    (blend_dir / "tiny/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other than a model"):
        export_run(tiny_run, blend_dir)
    (blend_dir / "tiny/notes.txt").unlink()
    assert export_run(tiny_run, blend_dir)["family"] == "transformer"


def test_parity_failure_keeps_previous_export(tiny_run, tmp_path):
    export_run(tiny_run, tmp_path / "model")
    previous_graph = (tmp_path / "model/model.onnx").read_bytes()
    mismatched_run = Run(tiny_run.directory)
    mismatched_run.metadata = dataclasses.replace(tiny_run.metadata, calibration=[1, 0.1])
    with pytest.raises(FunnyError, match="does not match its run"):
        export_run(mismatched_run, tmp_path / "model")
    assert (tmp_path / "model/model.onnx").read_bytes() == previous_graph
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_directory_with_other_files_is_not_replaced(tiny_run, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for directory in (tmp_path, tiny_run.directory):
        with pytest.raises(InputError, match="other than a model"):
            export_run(tiny_run, directory)


def test_foreign_model_is_kept_but_corrupt_export_is_replaced(tiny_run, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    (tmp_path / "manifest.json").write_text('{"name": "mine"}')
    with pytest.raises(InputError, match="other than a model"):
        export_run(tiny_run, tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "mine"
    (tmp_path / "manifest.json").write_text('{"format": 1, "fam')
    assert export_run(tiny_run, tmp_path)["family"] == "transformer"


@pytest.mark.parametrize("option", [["--precision", "int8"], ["--keep-adapters", "a"], ["other"]])
def test_cli_rejects_options_that_optimum_format_lacks(tmp_path, option):
    arguments = ["run", *option, "--format", "optimum", "-o", str(tmp_path / "model")]
    result = CliRunner().invoke(funny_export, arguments)
    assert result.exit_code == 2
    assert "exports one run" in result.output
