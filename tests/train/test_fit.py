import dataclasses

import numpy as np
import pytest
import torch

import factories
from funny_export.export import export_run
from funny_runtime import FunnyError, InputError
from funny_runtime.model.registry import get_cached_model_dir
from funny_runtime.text.edits import parse_edit
from funny_train.data.dataset import get_edits
from funny_train.neural import trainer
from funny_train.neural.optimizer import compute_rate_factor
from funny_train.recipe import NeuralRecipe
from funny_train.run.directory import Run
from helpers import make_varied_pairs


def test_fit_beats_constant(tiny_run):
    assert tiny_run.metadata.dev["rmse"] < 0.45  # The mean baseline has about 0.9.


@pytest.mark.parametrize(
    "settings",
    [
        {"adapter_rank": 4, "frozen_layers": 1, "learning_rate": 0.02},
        {"optimizer": "muon"},
        {"ranking_loss": 0.5, "averaging": 0.999},
        {"head": "score", "layers": 1, "feed_forward": 16},
    ],
)
def test_fit_beats_constant_with_each_setting(fit_tiny, settings):
    assert fit_tiny(**settings).metadata.dev["rmse"] < 0.5


def test_fit_supports_causal_bpe_encoder(fit_tiny, tmp_path):
    encoder = factories.make_encoder(tmp_path / "gpt2", "gpt2")
    run = fit_tiny(
        encoder=encoder, template=["cls", "edited", "edit"], pooling="edit", adapter_rank=4
    )
    assert run.metadata.dev["rmse"] < 0.5


@pytest.fixture
def interrupt_fit(fit_tiny, monkeypatch):
    """Fit for 25 steps, with a checkpoint after each."""

    def interrupt_fit(directory, **settings):
        real_loss, calls = trainer.TrainingLoss.forward, iter(range(25))

        def raise_interrupt(*arguments):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return real_loss(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
            patch.setattr(trainer.TrainingLoss, "forward", raise_interrupt)
            with pytest.raises(KeyboardInterrupt):
                fit_tiny(directory, **settings)

    return interrupt_fit


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_resume_matches_uninterrupted_run(fit_tiny, interrupt_fit, caplog, optimizer):
    settings = {"dropout": True, "epochs": 2, "optimizer": optimizer}
    caplog.set_level("INFO", "funny_train")
    complete = fit_tiny("complete", **settings)
    interrupt_fit("interrupted", **settings)
    resumed = fit_tiny("interrupted", **settings)
    assert "resuming at step 25" in caplog.text
    assert resumed.rows.predicted == complete.rows.predicted
    assert resumed.metadata.facts == complete.metadata.facts
    assert fit_tiny("other", seed=1, **settings).rows.predicted != complete.rows.predicted


def test_resume_when_parameter_order_changed(fit_tiny, interrupt_fit, monkeypatch):
    named_parameters = torch.nn.Module.named_parameters
    with monkeypatch.context() as patch:
        patch.setattr(
            trainer.Network,
            "named_parameters",
            lambda *a, **k: reversed(list(named_parameters(*a, **k))),
        )
        interrupt_fit("interrupted")
    complete = fit_tiny("complete")
    assert fit_tiny("interrupted").rows.predicted == pytest.approx(
        complete.rows.predicted, abs=0.02
    )


def test_resume_when_start_model_was_replaced(fit_tiny, interrupt_fit, tiny_run, tmp_path):
    export_run(tiny_run, tmp_path / "start")
    settings = {"start_from": str(tmp_path / "start")}
    complete = fit_tiny("complete", **settings)
    interrupt_fit("interrupted", **settings)
    interrupt_fit("frozen", frozen_layers=1, **settings)
    export_run(fit_tiny("narrow", feed_forward=16), tmp_path / "start")

    assert fit_tiny("interrupted", **settings).rows.predicted == pytest.approx(
        complete.rows.predicted
    )
    with pytest.raises(InputError, match="started from another"):
        fit_tiny("frozen", frozen_layers=1, **settings)


def test_resume_migrates_release_0_1_lora_names(fit_tiny, interrupt_fit, tmp_path):
    settings = {"adapter_rank": 2, "epochs": 2}
    interrupt_fit("interrupted", **settings)
    path = tmp_path / "interrupted" / "checkpoint.pt"
    state = torch.load(path)
    del state["objective"]
    for key in ("weights", "best"):
        state[key] = {
            name.replace("lora_A.default", "down").replace("lora_B.default", "up"): tensor
            for name, tensor in state[key].items()
        }
    torch.save(state, path)
    complete = fit_tiny("complete", **settings)
    assert fit_tiny("interrupted", **settings).rows.predicted == complete.rows.predicted


def test_learning_rate_warms_up_then_decays_linearly():
    recipe = NeuralRecipe(family="bilstm", name="any", warmup=0.2)
    rates = [8 * compute_rate_factor(recipe, step, 10) for step in range(10)]
    assert rates == pytest.approx([4, 8, 8, 7, 6, 5, 4, 3, 2, 1])


def test_layers_truncates_layer_types(fit_tiny, tmp_path):
    ids = {
        "pad_token_id": 0,
        "cls_token_id": 2,
        "bos_token_id": 2,
        "sep_token_id": 3,
        "eos_token_id": 3,
    }
    encoder = factories.make_encoder(tmp_path / "modernbert", "modernbert", **ids)
    run = fit_tiny(encoder=encoder, layers=1, epochs=1)
    assert len(run.model.predictor.layers) == 1


def test_layers_selects_layers_of_start_model_found_by_hash(
    fit_tiny, tiny_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    manifest = export_run(tiny_run, get_cached_model_dir("earlier"))
    settings = {"layers": [1], "epochs": 1, "learning_rate": 0}
    run = fit_tiny(start_from=f"sha256:{manifest['sha256']}", **settings)
    (layer,) = run.model.predictor.layers
    expected = tiny_run.model.predictor.layers[1].attention.self.query.weight
    torch.testing.assert_close(layer.attention.self.query.weight, expected, atol=0.01, rtol=0)
    assert run.metadata.facts["started_from"] == manifest["sha256"]
    with pytest.raises(InputError, match="matches no bundled model"):
        fit_tiny("other", start_from="sha256:0", **settings)


def test_fit_restores_global_random_state(fit_tiny):
    state = torch.get_rng_state()
    fit_tiny(epochs=1)
    assert torch.equal(torch.get_rng_state(), state)


def test_early_stopping_keeps_best_epoch(fit_tiny, data):
    opposite = [row._replace(score=3 - row.score) for row in data.dev]
    run = fit_tiny(data=dataclasses.replace(data, dev=opposite), epochs=30, patience=1)
    errors = [point["dev"] for point in run.metadata.facts["curve"] if "dev" in point]
    assert len(errors) < 30
    assert run.metadata.dev["rmse"] == pytest.approx(min(errors), abs=0.003)


def test_funlines_offset_removes_bias(fit_tiny, data):
    shifted = [r._replace(score=r.score + 0.6, counts=None, from_funlines=True) for r in data.train]
    mixed = dataclasses.replace(data, train=data.train + shifted)
    offset, merged = (
        fit_tiny(mode, data=mixed, funlines=mode, head="score").metadata.dev["bias"]
        for mode in ("offset", "merge")
    )
    assert abs(offset) < 0.12 < 0.2 < merged


def test_funlines_first_orders_batches(fit_tiny, data, monkeypatch):
    rows = [row._replace(from_funlines=bool(i % 2)) for i, row in enumerate(data.train)]
    seen, loss = [], trainer.TrainingLoss.forward
    monkeypatch.setattr(
        trainer.TrainingLoss,
        "forward",
        lambda *arguments: seen.extend(arguments[-1].targets.is_funlines) or loss(*arguments),
    )
    settings = {"funlines_first": True, "passes_after_funlines": 2, "epochs": 1}
    fit_tiny(data=dataclasses.replace(data, train=rows), **settings)
    funlines = sum(row.from_funlines for row in rows)
    expected = [True] * funlines + [False] * 2 * (len(rows) - funlines)
    assert seen == expected


def test_calibration_makes_slope_one_and_bias_zero(fit_tiny):
    run = fit_tiny(calibrate=True, epochs=2)
    assert (run.metadata.dev["slope"], run.metadata.dev["bias"]) == pytest.approx((1, 0), abs=1e-6)


def test_padding_does_not_change_a_score(tiny_run, data):
    edits = get_edits(data.dev[:8])
    alone = np.concatenate([tiny_run.score([edit]) for edit in edits])
    assert tiny_run.score(edits) == pytest.approx(alone, abs=1e-5)


def test_fit_reopens_run_when_setting_is_missing(fit_tiny):
    path = fit_tiny(epochs=1).directory / "recipe.toml"
    earlier = path.read_text().replace("averaging =", "# averaging =")
    path.write_text(earlier)
    assert fit_tiny(epochs=1).directory == path.parent
    assert path.read_text() == earlier


def test_fit_rejects_directory_with_other_content(fit_tiny, tmp_path):
    fit_tiny(epochs=1)
    with pytest.raises(InputError, match="another recipe"):
        fit_tiny(epochs=2)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "recipe.toml").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        fit_tiny("mine")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_fit_uses_cuda_when_available(tiny_run):
    assert tiny_run.model.predictor.device.type == "cuda"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("starts_on_cuda", [True, False])
def test_resume_on_other_device(
    fit_tiny, interrupt_fit, tmp_path, monkeypatch, caplog, starts_on_cuda
):
    caplog.set_level("INFO", "funny_train")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts_on_cuda)
    interrupt_fit("run", epochs=2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: not starts_on_cuda)
    resumed = fit_tiny("run", epochs=2)
    assert "resuming at step 25" in caplog.text
    edits = [parse_edit(*pair) for pair in make_varied_pairs(20)]
    scores = resumed.score(edits)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts_on_cuda)
    reopened = Run(tmp_path / "run")
    assert reopened.score(edits) == pytest.approx(scores, abs=1e-4)
    assert reopened.model.predictor.device.type == ("cuda" if starts_on_cuda else "cpu")


def test_fit_reuses_directory_after_divergence(fit_tiny):
    with pytest.raises(FunnyError, match="lower the learning rate"):
        fit_tiny(learning_rate=1e30)
    assert fit_tiny().metadata.dev["rmse"] < 0.45


@pytest.mark.parametrize("content", [b"", b"half a checkpoint", b"PK\x03\x04cut short"])
def test_corrupt_checkpoint_error_names_file(fit_tiny, tmp_path, content):
    fit_tiny(epochs=1)
    (tmp_path / "run" / "run.json").unlink()
    (tmp_path / "run" / "checkpoint.pt").write_bytes(content)
    with pytest.raises(InputError, match=r"checkpoint\.pt is corrupt"):
        fit_tiny(epochs=1)
