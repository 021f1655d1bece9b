"""The round trip of `best` and `large`, with tiny encoders: fit, store, build and score."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
from click.testing import CliRunner

import factories
from funny_export.adapter_bundle import build_from_adapters, save_adapter_bundle
from funny_export.cli import funny_export
from funny_export.parity import score_edits
from funny_runtime import FunnyError, InputError, ModelError, Scorer
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.text.edits import parse_edit
from funny_train.fit import fit
from funny_train.recipe import validate_recipe
from helpers import ROOT, make_varied_pairs

PAIRS = make_varied_pairs(20)
EDITS = [parse_edit(*pair) for pair in [*PAIRS, ("Mayor bans <plan/>", "xkqzjw")]]
TEMPLATES = {"roberta": ["cls", "edited", "sep", "replaced"], "t5": ["edited", "sep", "replaced"]}


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    directory, runs = tmp_path_factory.mktemp("members"), []
    for model_type, template in TEMPLATES.items():
        settings = {
            "name": model_type,
            "template": template,
            "embedding_learning_rate": 0,
            "epochs": 8,
        }
        encoder = factories.make_encoder(directory / model_type, model_type)
        recipe = validate_recipe(
            factories.transformer_settings(encoder, adapter_rank=4, **settings)
        )
        runs.append(fit(recipe, data, directory / f"{model_type}-run"))
    return runs


@pytest.fixture(scope="module")
def clone(runs, tmp_path_factory):
    """A directory with adapters/best, and the model that was built when it was saved."""
    directory = tmp_path_factory.mktemp("clone")
    save_adapter_bundle(runs, directory / "adapters" / "best", directory / "first")
    return directory


@pytest.fixture
def in_clone(clone, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(clone)


def test_best_is_built_into_cache_with_auxiliary_model(in_clone, clone):
    with pytest.raises(ModelError, match="funny-export best"):
        Scorer("best")
    result = CliRunner().invoke(funny_export, ["best"], catch_exceptions=False)
    assert result.exit_code == 0
    first, auxiliary, best = (score_edits(m, EDITS) for m in (clone / "first", "default", "best"))
    assert np.ptp(first.scores) > 0.2
    assert auxiliary.is_junk[-1]
    assert not auxiliary.is_junk.all()
    expected = np.where(auxiliary.is_junk, auxiliary.scores, first.scores)
    assert best.scores == pytest.approx(expected, abs=1e-5)
    assert best.fits == pytest.approx(auxiliary.fits, abs=1e-5)
    assert ModelDirectory("best").manifest["dev"] == ModelDirectory(clone / "first").manifest["dev"]


def test_large_keeps_all_scores_and_can_be_rebuilt_in_place(runs, tmp_path):
    bundle_dir, model_dir = tmp_path / "adapters/large", tmp_path / "model"
    save_adapter_bundle(runs[1:], bundle_dir, model_dir)
    expected = score_edits(model_dir, EDITS).scores
    for _ in range(2):
        manifest = build_from_adapters(bundle_dir, model_dir)
    assert (manifest["format"], manifest["auxiliary"]) == (
        3,
        {"folder": "auxiliary", "junk": False},
    )
    assert "fit" in manifest["outputs"]
    assert "`auxiliary/`" in (model_dir / "README.md").read_text("utf-8")
    predictions = score_edits(model_dir, EDITS)
    assert predictions.scores.tolist() == expected.tolist()
    assert predictions.fits == pytest.approx(score_edits("default", EDITS).fits, abs=1e-5)


def test_build_fails_when_probe_scores_differ(clone, tmp_path):
    shutil.copytree(clone / "adapters" / "best", tmp_path / "changed")
    path = tmp_path / "changed" / "roberta" / "adapter_model.safetensors"
    weights = safetensors.torch.load_file(path)
    safetensors.torch.save_file({name: 0 * tensor for name, tensor in weights.items()}, path)
    with pytest.raises(FunnyError, match="does not match the stored scores"):
        build_from_adapters(tmp_path / "changed", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_run_without_adapters_is_rejected(tiny_run, tmp_path):
    with pytest.raises(InputError, match="no adapters"):
        save_adapter_bundle([tiny_run], tmp_path / "adapters", tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("adapters", "model"), [("a", "a"), ("a", "a/model"), ("a/kept", "a")])
def test_nested_bundle_and_model_directories_are_rejected(runs, tmp_path, adapters, model):
    with pytest.raises(InputError, match="separate directories"):
        save_adapter_bundle(runs, tmp_path / adapters, tmp_path / model)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [None, b"", b"{}"])
@pytest.mark.parametrize(
    "name", ["adapter_config.json", "adapter_model.safetensors", "head.safetensors"]
)
def test_missing_or_corrupt_adapter_file_is_reported(clone, tmp_path, name, content):
    path = shutil.copytree(clone / "adapters" / "best", tmp_path / "changed") / "roberta" / name
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    with pytest.raises((InputError, FileNotFoundError), match="roberta"):
        build_from_adapters(tmp_path / "changed", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_local_bundle_named_best_takes_precedence(fit_tiny, tmp_path, monkeypatch):
    """ELECTRA exports only in fp32, and fp16 adapters would exceed the fp32 tolerance."""
    encoder = factories.make_encoder(tmp_path / "electra", "electra", embedding_size=32)
    run = fit_tiny(encoder=encoder, adapter_rank=4, embedding_learning_rate=0, epochs=2)
    assert save_adapter_bundle([run], tmp_path / "best", tmp_path / "first")["precision"] == "fp32"
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(funny_export, ["best", "-o", "again"], catch_exceptions=False)
    assert "auxiliary" not in ModelDirectory("again").manifest
    assert Scorer("again").score_many(PAIRS) == pytest.approx(Scorer("first").score_many(PAIRS))


def test_project_bundles_are_small_and_pin_base_revisions():
    directory = ROOT / "adapters"
    assert sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) <= 40e6
    configs = [json.loads(path.read_bytes()) for path in directory.glob("*/*/adapter_config.json")]
    assert len(configs) >= 3
    assert all(len(config["revision"]) == 40 for config in configs)
