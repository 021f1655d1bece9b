import dataclasses
import itertools
import json
import re
import shutil

import numpy as np
import pytest
import tomli_w
import torch

import factories
from funny_export.export import export_blend, export_run
from funny_runtime import InputError, Scorer
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.registry import get_cached_model_dir
from funny_runtime.text.edits import Edit, parse_edit
from funny_train.data.dataset import get_edits
from funny_train.data.sensitive import compute_headline_reference, load_sensitive_labels
from funny_train.distill import labeling, teachers, transfer
from funny_train.distill.labeling import Labeler, TeacherMember
from funny_train.distill.rows import StringTable
from funny_train.distill.student import distill
from funny_train.distill.targets import debias_fits
from funny_train.neural import trainer
from funny_train.recipe import validate_recipe
from funny_train.run.directory import Run
from helpers import DULL, FUNNY, make_varied_pairs, write_csv

HEADLINE = "Mayor finds <plan/> after long talks"


@pytest.fixture
def distill_tiny(resources, data, encoder, headline_sets, teacher_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "SHARD_SIZE", 512)

    def distill_tiny(name="student", data=data, **changes):
        settings = {"teachers": [teacher_recipe], "synthetic_rows": 2000, "gold_rows": False}
        settings |= {"epochs": 1, "batch_size": 32} | changes
        recipe = validate_recipe(factories.transformer_settings(encoder, **settings))
        directories = tmp_path / "scores", tmp_path / "runs", tmp_path / name
        return distill(recipe, data, headline_sets, *directories)

    return distill_tiny


@pytest.fixture
def write_recipe(encoder, tmp_path):
    def write_recipe(name, **changes):
        path = tmp_path / f"{name}.toml"
        path.write_text(
            tomli_w.dumps(factories.transformer_settings(encoder, name=name, **changes))
        )
        return str(path)

    return write_recipe


@pytest.fixture
def sensitive_labels(data, tmp_path):
    """Write labels in which every headline about the police is sensitive."""
    rows = [
        [
            "own",
            compute_headline_reference(edit.original),
            len(edit.before),
            len(edit.before + edit.replaced),
            edit.replacement,
            int("Police" in edit.original),
            "train" if index % 8 else "held_out",
        ]
        for index, edit in enumerate(get_edits(data.train))
    ]
    header = ["source", "headline", "start", "end", "edit", "sensitive", "split"]
    return write_csv(tmp_path / "scores" / "sensitive-labels.csv", rows, header)


def test_student_learns_every_output_and_exports(
    distill_tiny, write_recipe, sensitive_labels, tiny_run, tmp_path
):
    teacher = write_recipe("teacher")
    run = distill_tiny(
        teachers=[teacher],
        states_from=teacher,
        state_loss=0.1,
        state_passes=1,
        sensitive_from=write_recipe("sensitive", sensitive_loss=1.0, gold_rows=False),
        sensitive_loss=1.0,
        epochs=2,
        fit_loss=0.1,
        junk_rows=800,
        resample=3.0,
        added_words=20,
        optimizer="muon",
    )
    assert run.metadata.dev["rmse"] < 0.55
    assert run.metadata.facts["sensitive_auc"] > 0.95
    assert "sensitive-labels" in run.metadata.data["sources"]
    export_run(run, tmp_path / "model")
    scorer = Scorer(tmp_path / "model")
    rating = scorer.rate(HEADLINE, FUNNY[0])
    assert (
        rating.sensitive < 0.5 < scorer.rate(HEADLINE.replace("Mayor", "Police"), DULL[0]).sensitive
    )
    assert scorer.score(HEADLINE, "привет") < 0.4 < rating.score
    assert rating.fit > scorer.rate(HEADLINE, "привет").fit
    vocabulary = json.loads((tmp_path / "model/tokenizer.json").read_bytes())["model"]["vocab"]
    last_id = len(tiny_run.model.predictor.embeddings.weight) + 19
    added_word = {index: word for word, index in vocabulary.items()}[last_id]
    assert ModelDirectory(tmp_path / "model").load_encoder().tokenize(added_word) == [last_id]

    successor = distill_tiny("successor", start_from=str(tmp_path / "model"))
    assert successor.model.input_encoder.tokenize(added_word) == [last_id]


def test_student_learns_states_from_built_blend(
    distill_tiny, fit_tiny, tiny_run, tmp_path, monkeypatch
):
    """The members have different tokenizers, so their states are aligned by word."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(teachers, "find_bundle", lambda name: None)
    other = fit_tiny("roberta", encoder=factories.make_encoder(tmp_path / "bpe", "roberta"))
    export_blend([tiny_run, other], get_cached_model_dir("best"))
    settings = {"states_from": "best", "state_loss": 0.5, "fit_loss": 0.1, "resample": 2.0}
    run = distill_tiny(teachers=["best"], **settings)
    assert run.metadata.dev["rmse"] < 0.55
    assert "humicroedit" in run.metadata.data["sources"]


def test_states_from_rejects_ridge_teacher(distill_tiny, teacher_recipe):
    with pytest.raises(InputError, match="states_from must name a transformer"):
        distill_tiny(states_from=teacher_recipe, state_loss=1.0)


def test_cached_labels_replace_teacher(distill_tiny, tmp_path):
    first = distill_tiny("first", resample=1.5)
    assert first.metadata.dev["rmse"] < 0.55
    shutil.rmtree(tmp_path / "runs" / "linear")
    assert distill_tiny("second", resample=1.5).rows.predicted == first.rows.predicted
    assert not (tmp_path / "runs" / "linear").exists()


@pytest.fixture
def interrupt_student(distill_tiny, monkeypatch):
    def interrupt_student(name, **settings):
        compute_loss, steps = trainer.TrainingLoss.forward, itertools.count()

        def compute_loss_until_interrupt(*arguments):
            if next(steps) == 30:
                raise KeyboardInterrupt
            return compute_loss(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
            patch.setattr(trainer.TrainingLoss, "forward", compute_loss_until_interrupt)
            with pytest.raises(KeyboardInterrupt):
                distill_tiny(name, **settings)

    return interrupt_student


def test_resume_inside_shard_matches_uninterrupted_run(
    distill_tiny, interrupt_student, data, caplog
):
    caplog.set_level("INFO", "funny_train")
    settings = {"gold_rows": True, "junk_rows": 100, "ranking_loss": 0.1}
    interrupt_student("resumed", **settings)
    with pytest.raises(InputError, match="other data"):
        distill_tiny("resumed", dataclasses.replace(data, train=data.train[1:]), **settings)
    resumed = distill_tiny("resumed", **settings)
    assert "resuming at step 30" in caplog.text
    assert resumed.metadata.data["train_rows"] == 2000 + 100 + len(data.train)
    assert resumed.rows.predicted == distill_tiny("complete", **settings).rows.predicted


def test_resume_accepts_release_0_3_fingerprint(distill_tiny, interrupt_student, tmp_path, caplog):
    caplog.set_level("INFO", "funny_train")
    interrupt_student("student")
    path = tmp_path / "student" / "recipe.toml"
    path.write_text(re.sub(r"student-\w+", "0" * 64, path.read_text()))
    assert distill_tiny().metadata.dev["rmse"] < 0.6
    assert "resuming at step 30" in caplog.text


def test_labeler_gives_same_outputs_from_run_and_export(tiny_run, tmp_path):
    """The run is on CUDA, in bf16, where there is a GPU."""
    export_run(tiny_run, tmp_path / "model")
    table = StringTable()
    edits = [parse_edit(*pair) for pair in make_varied_pairs(100)]
    rows = table.encode_edits([*edits, Edit("x " * 200, "plan", "clowns", "")])
    torch_outputs, int8_outputs = (
        Labeler(lambda m=model: ([TeacherMember(m)], 0.0), table).label_rows(rows, with_states=True)
        for model in (Run(tiny_run.directory).model, ModelDirectory(tmp_path / "model"))
    )
    assert np.isnan(torch_outputs.labels[-1]).all()
    assert np.isnan(int8_outputs.labels[-1]).all()
    assert np.nanmean(abs(torch_outputs.labels - int8_outputs.labels)) < 0.03
    assert (
        len(torch_outputs.words)
        == sum(len(f"{e.before} x x {e.after}".split()) for e in edits) + 202
    )
    for actual, reference in zip(int8_outputs[1:], torch_outputs[1:], strict=True):
        assert torch.corrcoef(torch.stack([actual.ravel(), reference.ravel()]).float())[0, 1] > 0.98


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU labels a whole shard at once")
def test_labeler_resumes_after_last_cached_chunk(tiny_run, data, tmp_path, monkeypatch):
    monkeypatch.setattr(labeling, "CPU_CHUNK_SIZE", 20)
    table = StringTable()
    rows = table.encode_edits(get_edits(data.train[:50]))
    labeler = Labeler(
        lambda: ([TeacherMember(Run(tiny_run.directory).model)], 0.0), table, tmp_path
    )
    first = labeler.label_rows(rows.take(slice(20))).labels
    (cached,) = tmp_path.iterdir()
    modified_at = cached.stat().st_mtime_ns
    np.testing.assert_array_equal(labeler.label_rows(rows).labels[:20], first)
    assert (len(list(tmp_path.iterdir())), cached.stat().st_mtime_ns) == (3, modified_at)
    cached.write_bytes(b"truncated")
    with pytest.raises(InputError, match="corrupt"):
        labeler.label_rows(rows)


def test_debias_fits_lowers_popular_and_above_average_words():
    word_ids, use_counts = np.array([0, 1, 2, 2]), np.array([0, 20, 0])
    fits = debias_fits(np.array([0.3, 0.3, 0.8, 0.9]), word_ids, use_counts)
    assert fits[0] == pytest.approx(0.3)
    assert fits[1] < 0.25
    assert 0.3 < fits[2] < fits[3] < 0.9


def test_sensitive_labels_errors_name_line(sensitive_labels, data):
    headlines = [edit.original for edit in get_edits(data.train)]
    with pytest.raises(InputError, match="line 2 needs the own headlines"):
        load_sensitive_labels(sensitive_labels.parent, [])
    sensitive_labels.write_text(sensitive_labels.read_text().replace("held_out", "dev"))
    with pytest.raises(InputError, match="line 2: expected"):
        load_sensitive_labels(sensitive_labels.parent, headlines)
    sensitive_labels.write_text("")
    with pytest.raises(InputError, match="no row whose split is train"):
        load_sensitive_labels(sensitive_labels.parent, headlines)
