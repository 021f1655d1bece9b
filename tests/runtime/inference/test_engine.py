"""Blends, auxiliary models, optional outputs and extra outputs."""

import pickle
import shutil

import numpy as np
import pytest

from funny_runtime import InputError, ModelError, Scorer
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.session import Session
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.text.edits import parse_edit
from helpers import make_varied_pairs, run_cli
from model_fixtures import (
    STORED_MODELS_DIR,
    add_auxiliary_model,
    add_fit_output,
    add_sensitive_output,
    make_blend,
    rehash_files,
    rewrite_manifest,
)

PAIRS = [("Mayor fixes <roads/>", "pickles"), ("Senate <rejects/> plan", "noodles")]
EDITS = [parse_edit(*pair) for pair in PAIRS]


def predict(directory, edits=EDITS):
    return Engine(ModelDirectory(directory)).score(edits)


def test_blend_returns_weighted_sum_of_members(tmp_path):
    directory = make_blend(
        tmp_path / "m",
        {STORED_MODELS_DIR / "bilstm": 0.9, STORED_MODELS_DIR / "ridge": 0.3},
        intercept=-0.1,
    )
    first, second, blended = (
        predict(STORED_MODELS_DIR / "bilstm"),
        predict(STORED_MODELS_DIR / "ridge"),
        predict(directory),
    )
    assert blended.scores == pytest.approx(0.9 * first.scores + 0.3 * second.scores - 0.1)
    assert blended.logits == pytest.approx(0.75 * first.logits + 0.25 * second.logits)
    assert (blended.fits, blended.percentiles) == (None, None)
    assert pickle.loads(pickle.dumps(Scorer(directory))).score_many(PAIRS) == pytest.approx(
        blended.scores
    )
    assert b"blend" in run_cli("info", "-m", directory).stdout
    rewrite_manifest(directory, intercept=9)
    assert predict(directory).scores.tolist() == [3, 3]


def test_blend_skips_member_with_zero_weight(tmp_path):
    directory = make_blend(
        tmp_path / "m",
        {STORED_MODELS_DIR / "bilstm": 0.0, STORED_MODELS_DIR / "ridge": 1.0},
        intercept=0,
    )
    assert [weight for _, weight in ModelDirectory(directory).load_members()] == [1.0]
    assert predict(directory).scores == pytest.approx(predict(STORED_MODELS_DIR / "ridge").scores)


def test_blend_averages_fit_over_members_that_have_it(tmp_path):
    member = add_fit_output(STORED_MODELS_DIR / "bilstm", tmp_path / "with-fit")
    single = predict(member)
    assert single.fits == pytest.approx(1 / (1 + np.exp(-single.scores)))
    directory = make_blend(tmp_path / "m", {member: 0.2, STORED_MODELS_DIR / "ridge": 0.8})
    assert predict(directory).fits == pytest.approx(single.fits)


def test_blend_rejects_row_that_any_member_rejects(tmp_path):
    short = shutil.copytree(STORED_MODELS_DIR / "bilstm", tmp_path / "short")
    rewrite_manifest(short, limits={"characters": 1000, "tokens": 6})
    directory = make_blend(tmp_path / "m", {STORED_MODELS_DIR / "ridge": 0.5, short: 0.5})
    blended = predict(directory, [EDITS[0], parse_edit("Mayor fixes <roads/>" + " plan" * 5, "x")])
    assert np.isnan(blended.scores).tolist() == [False, True]
    assert "limit is 6" in blended.problems[1]


@pytest.mark.parametrize("name", ["manifest.json", "model.onnx", "tokenizer.json"])
def test_blend_detects_modified_member(tmp_path, name):
    directory = make_blend(
        tmp_path / "m", {STORED_MODELS_DIR / "bilstm": 0.5, STORED_MODELS_DIR / "ridge": 0.5}
    )
    shutil.copy(directory / "bilstm" / name, directory / "ridge" / name)
    with pytest.raises(ModelError, match=name):
        Scorer(directory)


def test_percentiles_interpolate_score_quantiles(tmp_path):
    directory = shutil.copytree(STORED_MODELS_DIR / "ridge", tmp_path / "m")
    rewrite_manifest(directory, percentiles=np.linspace(0, 4, 101).tolist())
    predictions = predict(directory)
    assert predictions.percentiles == pytest.approx(25 * predictions.scores)
    rewrite_manifest(directory, percentiles=[0.0] * 10 + [predictions.scores[0]] * 91)
    assert predict(directory).percentiles[0] == 10


def test_batch_mixes_edit_lengths_only_if_manifest_allows(tmp_path, monkeypatch):
    edits = [
        parse_edit("Mayor <plan/>", "noodles pickles"),
        parse_edit("Mayor bans <plan/>", "toupee"),
    ]
    directory = shutil.copytree(STORED_MODELS_DIR / "bilstm", tmp_path / "m")
    batch_sizes, run = [], Session.run

    def record_batch_size(session, inputs):
        batch_sizes.append(len(inputs["roles"]))
        return run(session, inputs)

    monkeypatch.setattr(Session, "run", record_batch_size)
    separate_scores = predict(directory, edits).scores
    rewrite_manifest(
        directory, encoder=ModelDirectory(directory).manifest["encoder"] | {"mixed_edits": True}
    )
    assert predict(directory, edits).scores == pytest.approx(separate_scores, abs=1e-5)
    assert batch_sizes == [1, 1, 2]


def make_auxiliary(tmp_path):
    with_fit = add_fit_output(STORED_MODELS_DIR / "bilstm", tmp_path / "with-fit")
    return add_sensitive_output(with_fit, tmp_path / "with-both")


def test_sensitive_is_kept_on_unchanged_row_and_nan_on_rejected_row(tmp_path):
    directory = add_sensitive_output(STORED_MODELS_DIR / "ridge", tmp_path / "m", value=0.75)
    edits = [parse_edit("Mayor fixes <roads/>", "roads"), InputError("invalid"), EDITS[0]] * 100
    predictions = predict(directory, edits)
    assert Engine(ModelDirectory(directory)).has_sensitive
    assert predictions.scores[0] == 0
    assert predictions.sensitive == pytest.approx([0.75, np.nan, 0.75] * 100, nan_ok=True)
    assert list(predictions.problems) == list(range(1, 300, 3))
    assert Scorer(directory).rate(*PAIRS[0]).sensitive == 0.75


def test_blend_averages_sensitive_over_members_that_have_it(tmp_path):
    low = add_sensitive_output(STORED_MODELS_DIR / "ridge", tmp_path / "low", value=0.25)
    high = add_sensitive_output(STORED_MODELS_DIR / "ridge", tmp_path / "high", value=0.75)
    weights = {low: 0.3, high: 0.1, STORED_MODELS_DIR / "bilstm": 0.6}
    assert predict(make_blend(tmp_path / "m", weights)).sensitive == pytest.approx([0.375] * 2)


@pytest.mark.parametrize("is_blend", [False, True])
def test_auxiliary_model_supplies_only_missing_outputs(tmp_path, is_blend):
    main = add_fit_output(STORED_MODELS_DIR / "ridge", tmp_path / "main")
    if is_blend:
        main = make_blend(tmp_path / "blend", {main: 0.5, STORED_MODELS_DIR / "transformer": 0.5})
    auxiliary = make_auxiliary(tmp_path)
    combined = predict(add_auxiliary_model(main, tmp_path / "m", auxiliary))
    for field in ("scores", "logits", "fits"):
        assert np.array_equal(getattr(combined, field), getattr(predict(main), field))
    assert np.array_equal(combined.sensitive, predict(auxiliary).sensitive)


@pytest.mark.parametrize("overrides_junk", [False, True])
def test_auxiliary_score_replaces_main_score_on_junk(tmp_path, monkeypatch, overrides_junk):
    main, auxiliary = STORED_MODELS_DIR / "ridge", make_auxiliary(tmp_path)
    pairs = [PAIRS[0], ("Mayor fixes <roads/>", "money")]
    main_scores, auxiliary_scores = (Scorer(m).score_many(pairs) for m in (main, auxiliary))
    monkeypatch.setattr("funny_runtime.junk.JUNK_MAX_SCORE", auxiliary_scores.mean())
    monkeypatch.setattr("funny_runtime.junk.JUNK_MAX_FIT", 1.0)
    scorer = Scorer(add_auxiliary_model(main, tmp_path / "m", auxiliary, junk=overrides_junk))
    expected = [main_scores[0], (auxiliary_scores if overrides_junk else main_scores)[1]]
    assert scorer.score_many(pairs) == pytest.approx(expected)
    assert [scorer.score(*pair) for pair in pairs] == pytest.approx(expected)
    assert [scorer.rate(*pair).score for pair in pairs] == pytest.approx(expected)


def test_auxiliary_model_is_skipped_without_details(tmp_path):
    main = STORED_MODELS_DIR / "ridge"
    directory = add_auxiliary_model(main, tmp_path / "m", make_auxiliary(tmp_path))
    predictions = Engine(ModelDirectory(directory)).score(EDITS, details=False)
    assert (predictions.fits, predictions.sensitive) == (None, None)
    assert np.array_equal(predictions.scores, predict(main).scores)


def test_is_junk_requires_low_score_and_low_fit():
    predictions = predict(STORED_MODELS_DIR / "ridge")._replace(scores=np.array([0.01, 0.01, 1]))
    assert not predictions.is_junk.any()
    with_fits = predictions._replace(fits=np.array([0.001, 0.9, 0.001]))
    assert with_fits.is_junk.tolist() == [True, False, False]


def test_extra_outputs_have_one_array_per_row():
    directory = ModelDirectory("fast")
    engine = Engine(directory, 2, extra_outputs=("states", "features"))
    edits = [parse_edit(*pair) for pair in make_varied_pairs(300)]
    batched = engine.score([*edits, InputError("invalid")]).extra_outputs
    encoder = directory.load_encoder()
    assert list(map(len, batched["states"])) == [*(len(encoder.encode(e).ids) for e in edits), 0]
    for index in (0, 1, 150, 299):
        for name, (row,) in engine.score([edits[index]]).extra_outputs.items():
            np.testing.assert_allclose(batched[name][index], row, atol=1e-4)


def test_extra_outputs_expose_undeclared_tensor(tmp_path):
    onnx = pytest.importorskip("onnx")
    directory = shutil.copytree(STORED_MODELS_DIR / "ridge", tmp_path / "m")
    model, name = onnx.load(directory / "model.onnx"), "long" * 50
    model.graph.node.append(onnx.helper.make_node("Neg", ["logits"], [name]))
    onnx.save(model, directory / "model.onnx")
    rehash_files(directory)
    predictions = Engine(ModelDirectory(directory), extra_outputs=[name]).score(EDITS)
    np.testing.assert_array_equal(predictions.extra_outputs[name], -predictions.logits)


def test_extra_outputs_reject_blend_and_unknown_tensor(tmp_path):
    blend = make_blend(tmp_path / "m", {STORED_MODELS_DIR / "ridge": 1.0})
    with pytest.raises(InputError, match="single model"):
        Engine(ModelDirectory(blend), extra_outputs=["states"])
    with pytest.raises(ModelError, match="absent"):
        Engine(ModelDirectory(STORED_MODELS_DIR / "ridge"), extra_outputs=["absent"])
