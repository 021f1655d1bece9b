"""optimum requires an older transformers, so CI runs this file in a separate environment too."""

import numpy as np
import pytest
import transformers
from click.testing import CliRunner

import factories
from funny_export.cli import funny_export
from funny_export.optimum_format import export_optimum
from funny_runtime import InputError
from funny_runtime.text.edits import parse_edit
from funny_train.recipe import load_recipe
from helpers import make_varied_pairs

PAPER_SETTINGS = {
    key: getattr(load_recipe("paper-bert"), key)
    for key in ("template", "pooling", "head", "mark_edit")
}


@pytest.mark.parametrize("changes", [{}, {"template": ["cls", "edited", "sep"], "calibrate": True}])
def test_pipeline_reproduces_run(fit_tiny, tmp_path, changes):
    runtime = pytest.importorskip("optimum.onnxruntime")
    run, model_dir = fit_tiny(**PAPER_SETTINGS | changes), tmp_path / "model"
    arguments = [str(run.directory), "--format", "optimum", "-o", str(model_dir)]
    assert CliRunner().invoke(funny_export, arguments, catch_exceptions=False).exit_code == 0

    model = runtime.ORTModelForSequenceClassification.from_pretrained(model_dir)
    classify = transformers.pipeline("text-classification", model=model, tokenizer=str(model_dir))
    edits = [parse_edit(*pair) for pair in make_varied_pairs(20)]
    inputs = [e.edited if changes else {"text": e.original, "text_pair": e.edited} for e in edits]
    scores = np.clip([result["score"] for result in classify(inputs)], 0, 3)
    assert scores == pytest.approx(run.score(edits), abs=1e-4)
    assert np.ptp(scores) > 0.01
    for path in model_dir.iterdir():
        assert str(tmp_path.parent).encode() not in path.read_bytes(), path.name


def test_incompatible_run_is_rejected_with_every_setting(fit_tiny, tmp_path):
    encoder = factories.make_encoder(tmp_path / "mpnet", "mpnet")
    run = fit_tiny(encoder=encoder, template=["edited", "sep", "replaced"], epochs=1)
    with pytest.raises(InputError, match=r"pooling.*head.*mark_edit.*template.*'mpnet'"):
        export_optimum(run, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_nonempty_output_directory_is_rejected(tiny_run, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        export_optimum(tiny_run, tmp_path)
