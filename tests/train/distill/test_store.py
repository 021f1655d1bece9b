import dataclasses
import re
import shutil

import numpy as np
import pytest
import tomli_w

from funny_runtime import InputError
from funny_train.data.dataset import get_edits, get_scores
from funny_train.data.headlines import load_headline_sets
from funny_train.data.loading import load_data
from funny_train.data.sensitive import load_sensitive_labels
from funny_train.distill import store
from funny_train.distill.blend import Blend
from funny_train.distill.student import distill
from funny_train.distill.submission import blend_stored_scores
from funny_train.distill.teachers import RecipeTeacher, open_teacher
from funny_train.distill.transfer import TransferSet
from funny_train.fit import fit
from funny_train.recipe import RidgeRecipe, load_recipe, serialize_recipe
from funny_train.run.directory import Run
from helpers import ROOT, SHARED, assert_fails_in_one_line, needs_real_data, read_csv, run_program


def test_release_0_3_store_teaches_without_teacher(
    resources, data, headline_sets, teacher_recipe, tmp_path
):
    scores_dir = shutil.copytree(ROOT / "tests/stored_runs/0.3.0/teachers", tmp_path / "scores")
    settings = {"family": "ridge", "name": "student", "template": ("edit",), "gold_rows": False}
    recipe = RidgeRecipe(teachers={teacher_recipe: (0, 800)}, **settings)
    runs_dir, with_nyt = tmp_path / "runs", headline_sets | {"nyt": ["A newer source arrives"]}
    run = distill(recipe, data, with_nyt, scores_dir, runs_dir, tmp_path / "student")
    assert run.metadata.dev["rmse"] < 0.5
    assert blend_stored_scores([], data, scores_dir, None)["rmse"] < 0.5
    assert not runs_dir.exists()

    larger = RidgeRecipe(teachers={teacher_recipe: (0, 1200)}, **settings)
    run = distill(larger, data, headline_sets, scores_dir, runs_dir, tmp_path / "larger")
    assert 1150 < run.metadata.data["train_rows"] <= 1200
    with pytest.raises(InputError, match="other `headlines`"):
        distill(recipe, data, {}, scores_dir, runs_dir, tmp_path / "other")


@needs_real_data
def test_project_store_matches_real_data(tmp_path):
    """Fails if a change to text normalization would invalidate stored scores or labels."""
    data, scores_dir = load_data([SHARED / "humicroedit"]), ROOT / "teachers"
    sets = load_headline_sets(sorted(SHARED.glob("*-headlines.txt*")))
    assert set(sets) == {"chakraborty", "allsides", "nyt"}
    edits = TransferSet(load_recipe("large"), data, sets, scores_dir).fixed_edits
    for name, start, stop in (("best", 0, 48_000), ("large", 48_000, 360_000)):
        scores = store.TeacherScores(scores_dir, name).read_scores("transfer", edits)
        assert not np.isnan(scores[start:stop]).any()
    assert blend_stored_scores([], data, scores_dir, tmp_path / "out.csv")["rmse"] <= 0.488
    assert sum(path.stat().st_size for path in scores_dir.iterdir()) <= 5e6

    headlines = [row.edit.original for row in data.train]
    train, held_out = load_sensitive_labels(scores_dir, sum(sets.values(), headlines))
    assert len(held_out) == 800
    assert not {edit.original for edit in train} & {edit.original for edit in held_out}


def test_store_rejects_other_rows_data_and_recipe(data, teacher_recipe, tmp_path):
    recipe, edits = load_recipe(teacher_recipe), get_edits(data.dev)
    teacher = RecipeTeacher(recipe, data, tmp_path, tmp_path / "runs")
    teacher.score_split("dev", edits)
    with pytest.raises(InputError, match="other dev rows"):
        teacher.score_split("dev", edits[::-1])
    with pytest.raises(InputError, match="other data"):
        RecipeTeacher(recipe, dataclasses.replace(data, train=data.train[1:]), tmp_path, tmp_path)
    with pytest.raises(InputError, match="another recipe"):
        RecipeTeacher(load_recipe(teacher_recipe, ["alpha=9"]), data, tmp_path, tmp_path)


def test_store_fills_newer_settings_with_defaults(tmp_path):
    stored = {"data": "rows", "recipe": '{"family": "ridge", "name": "old"}'}
    store.save_arrays(tmp_path / "old.scores.npz", stored)
    scores = store.TeacherScores(tmp_path, "old")
    scores.validate_recipe(serialize_recipe(RidgeRecipe(family="ridge", name="old")))
    with pytest.raises(InputError, match="another recipe"):
        scores.validate_recipe(serialize_recipe(RidgeRecipe(family="ridge", name="old", alpha=2)))


@pytest.mark.parametrize("name", ["best", "large"])
def test_open_teacher_prefers_run_with_buildable_name(data, tmp_path, name):
    run = fit(RidgeRecipe(family="ridge", name=name, alpha=3), data, tmp_path / "runs" / name)
    teacher, edits = open_teacher(name, data, tmp_path, tmp_path / "runs"), get_edits(data.dev)
    assert teacher.score_split("dev", edits) == pytest.approx(run.score(edits), abs=0.002)


def test_blend_weights_better_teacher_and_cross_validates(data):
    labels, rng = get_scores(data.dev), np.random.default_rng(0)
    scores = np.stack([labels + rng.normal(0, std, len(labels)) for std in (0.1, 0.5)], axis=1)
    blend = Blend(scores, data.dev)
    assert blend.weights[0] > 0.8 > 0.2 > blend.weights[1]
    assert np.std(blend.predict_cross_validated() - labels) > np.std(blend(scores) - labels)


def test_submission_uses_stored_scores(data, teacher_recipe, tmp_path):
    teacher = RecipeTeacher(load_recipe(teacher_recipe), data, tmp_path, tmp_path / "runs")
    teacher.score_split("dev", get_edits(data.dev))
    with pytest.raises(InputError, match="no test scores"):
        blend_stored_scores([], data, tmp_path, tmp_path / "out.csv")
    scores = teacher.score_split("test", [edit for _, edit in data.test])
    blend_stored_scores([], data, tmp_path, tmp_path / "out.csv")
    rows = read_csv((tmp_path / "out.csv").read_bytes())
    assert [row["id"] for row in rows] == [row_id for row_id, _ in data.test]
    assert np.corrcoef([float(row["pred"]) for row in rows], scores)[0, 1] > 0.999
    with pytest.raises(InputError, match="other dev rows"):
        blend_stored_scores([], dataclasses.replace(data, dev=data.dev[1:]), tmp_path, None)


def test_teach_blend_and_distill_commands(
    resources, data_dir, teacher_recipe, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "plain.txt").write_text("Governor visits flooded town\n")
    student = {"family": "ridge", "teachers": {teacher_recipe: [0, 700]}, "gold_rows": False}
    (tmp_path / "student.toml").write_text(tomli_w.dumps(student))

    def run_command(*arguments):
        return run_program("funny-train", *arguments, "--data", data_dir)

    def get_rmse(*arguments):
        result = run_command(*arguments)
        assert result.returncode == 0, result.stderr.decode()
        return float(re.search(r"^rmse +(\S+)", result.stdout.decode(), re.MULTILINE)[1])

    assert get_rmse("teach", teacher_recipe) < 0.5
    assert get_rmse("blend", "-o", "submission.csv") < 0.5
    submission = read_csv((tmp_path / "submission.csv").read_bytes())
    assert len(submission) == len(read_csv((data_dir / "test.csv").read_bytes())) > 0
    assert get_rmse("distill", "student.toml", "--headlines", "plain.txt", "-o", "run") < 0.6
    assert "own-headlines" in Run(tmp_path / "run").metadata.data["sources"]

    for source in (data_dir / "dev.csv", tmp_path / "teachers" / "linear.scores.npz"):
        content = source.read_bytes()
        assert_fails_in_one_line(run_command("blend", "-o", source), "input")
        assert source.read_bytes() == content
