"""Tuning and export of the tuned model, on synthetic ratings."""

import itertools
import os
import random
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

from funny_export.tuned import export_tuned
from funny_runtime import InputError, Scorer
from funny_runtime.inference.engine import Engine
from funny_runtime.model.directory import ModelDirectory
from funny_train.cli import funny_train
from funny_train.data.dataset import get_edits
from funny_train.data.loading import load_ratings
from funny_train.run.lock import lock_directory
from funny_train.tune.categories import load_category_words
from funny_train.tune.correction import LEVELS
from funny_train.tune.summary import format_summary
from funny_train.tune.tuning import TunedRun, tune_model
from helpers import ENDINGS, OBJECTS, ROOT, SUBJECTS, VERBS, make_rows, read_csv, write_csv
from model_fixtures import (
    add_auxiliary_model,
    add_fit_output,
    add_sensitive_output,
    make_blend,
    rewrite_manifest,
)

STORED_MODELS = ROOT / "tests/stored_models/1"
HEADER = ["original", "edit", "meanGrade"]
HEADLINES = [
    f"{subject} {verb} <{noun}/>{ending}"
    for subject, verb, noun, ending in itertools.product(SUBJECTS, VERBS, OBJECTS, ENDINGS)
]
# None of these foods is among the listed examples.
RATED_FOODS = ["bread", "butter", "chocolate", "coffee", "sausage", "steak"]
NEW_FOODS = ["beer", "candy", "cookies", "ham", "pastry", "sauce", "sushi", "tomato"]
OTHER_WORDS = [
    "bridge", "cloud", "museum", "pencil", "engine", "hotel", "speech", "river", "lawyer", "guitar",
    "jacket", "horse", "island", "rumor", "ticket", "castle", "theory", "wheel", "nephew", "poster",
    "tunnel", "signal", "blanket", "harbor",
]  # fmt: skip


def make_ratings(model, get_offset, row_count=200, noise=0.3):
    """Return ratings equal to the model's score plus `get_offset(word)` and Gaussian noise."""
    rng = random.Random(0)
    pairs = [
        (headline, rng.choice(RATED_FOODS + OTHER_WORDS))
        for headline in rng.sample(HEADLINES, row_count)
    ]
    scores = Scorer(model).score_many(pairs)
    return [
        [headline, word, round(min(max(score + get_offset(word) + rng.gauss(0, noise), 0), 3), 2)]
        for (headline, word), score in zip(pairs, scores, strict=True)
    ]


def tune_and_export(model, rows, directory):
    """Tune and export in `directory`, and return the run and the model directory."""
    ratings = load_ratings([write_csv(directory / "ratings.csv", rows, HEADER)])
    run = tune_model(model, ratings, directory / "run")
    export_tuned(run, directory / "model")
    return run, directory / "model"


def compute_mean_change(model, base_model, words):
    pairs = list(itertools.product(HEADLINES[::90], words))
    return np.mean(Scorer(model).score_many(pairs) - Scorer(base_model).score_many(pairs))


@pytest.fixture(scope="module", autouse=True)
def single_blas_thread():
    """BLAS threads spin on these small matrices, which slows down a parallel CI job."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def food_tuning(tmp_path_factory):
    rows = make_ratings("fast", lambda word: float(word in RATED_FOODS))
    return tune_and_export("fast", rows, tmp_path_factory.mktemp("food"))


def test_category_offset_generalizes_to_unrated_words(food_tuning):
    run, model = food_tuning
    assert not {*RATED_FOODS, *NEW_FOODS} & {*load_category_words()["food and drink"]}
    assert compute_mean_change(model, "fast", NEW_FOODS) > 0.5
    assert (
        abs(compute_mean_change(model, "fast", ["garage", "uncle", "violin", "treaty", "camera"]))
        < 0.15
    )
    assert "Tuning helped" in format_summary(run)
    assert "food and drink" in format_summary(run)


def test_model_card_describes_tuning_without_ratings(food_tuning):
    run, model = food_tuning
    card = (model / "README.md").read_text("utf-8")
    assert "200 rated edits" in card
    assert f"{run.selection.level_results[run.selection.level].rmse:.4f}" in card
    assert "Rated headlines" in card
    assert "SemEval" in card
    assert run.rows[0].edit.before not in card + (model / "manifest.json").read_text("utf-8")


def test_report_uses_cross_validated_scores_or_warns(food_tuning, tmp_path):
    run, model = food_tuning
    page = tmp_path / "page.html"

    def run_report(*arguments):
        arguments = ["report", *map(str, arguments), "-o", str(page)]
        assert CliRunner().invoke(funny_train, arguments).exit_code == 0
        return page.read_text("utf-8")

    cross_validated = run.selection.level_results[run.selection.level].rmse
    assert f"RMSE {cross_validated:.3f}" in run_report("fast", run.directory)
    assert "was tuned on these rows" in run_report(model, "--data", model.parent / "ratings.csv")
    other_rows = write_csv(tmp_path / "other.csv", make_rows(20))
    assert "was tuned on these rows" not in run_report(model, run.directory, "--data", other_rows)


def test_graph_is_unchanged_when_ratings_match_model(tmp_path):
    run, model = tune_and_export("fast", make_ratings("fast", lambda _: 0, row_count=50), tmp_path)
    assert "model is unchanged" in format_summary(run)
    assert (model / "model.onnx").read_bytes() == ModelDirectory("fast").read("model.onnx")


def test_tuning_keeps_other_outputs_and_shifts_percentiles(tmp_path):
    base_model = add_fit_output(STORED_MODELS / "transformer", tmp_path / "fit")
    base_model = add_sensitive_output(base_model, tmp_path / "sensitive")
    rewrite_manifest(base_model, percentiles=np.linspace(0, 2, 101).tolist())
    run, model = tune_and_export(
        base_model, make_ratings(base_model, lambda _: 0.5, noise=0.1), tmp_path
    )
    before, after = (
        Engine(ModelDirectory(m)).score(get_edits(run.rows)) for m in (base_model, model)
    )
    assert np.median(after.scores - before.scores) == pytest.approx(0.5, abs=0.1)
    assert np.array_equal(after.fits, before.fits)
    assert before.sensitive.std() > 0
    assert np.array_equal(after.sensitive, before.sensitive)
    assert np.array_equal(after.logits, before.logits)
    assert np.abs(after.percentiles - before.percentiles).mean() < 2


@pytest.mark.parametrize("family", ["transformer", "bilstm", "ridge"])
def test_stored_model_can_be_tuned_twice(family, tmp_path):
    base_model = STORED_MODELS / family
    run, once = tune_and_export(
        base_model, make_ratings(base_model, lambda _: 0.4, row_count=60, noise=0.1), tmp_path / "1"
    )
    assert tuple(run.selection.level_results) == (LEVELS if family == "transformer" else LEVELS[:2])
    _, twice = tune_and_export(
        once, make_ratings(once, lambda _: -0.3, row_count=60, noise=0.1), tmp_path / "2"
    )
    assert compute_mean_change(once, base_model, OTHER_WORDS) == pytest.approx(0.4, abs=0.1)
    assert compute_mean_change(twice, once, OTHER_WORDS) == pytest.approx(-0.3, abs=0.1)
    assert len(ModelDirectory(twice).manifest["tunings"]) == 2


@pytest.mark.parametrize(("precision", "axes"), [("int8", "trw"), ("fp32", "rtw")])
def test_export_applies_every_correction_term(precision, axes, tiny_run, tmp_path):
    from funny_export.export import export_run

    base_model = tmp_path / "base_model"
    export_run(tiny_run, base_model, precision)
    rows = [[*row[1:3], 3 if row[2] == "clowns" else 1] for row in make_rows(300)]
    run, model = tune_and_export(base_model, rows, tmp_path)
    assert set(run.tensor_names.states.values()) == {axes}
    assert (
        compute_mean_change(model, base_model, ["clowns"])
        > compute_mean_change(model, base_model, ["toupee"]) + 0.5
    )

    # Export checks parity with the run, so nonzero weights exercise every term.
    correction, rng = run.selection.correction, np.random.default_rng(0)
    offsets, head = (
        rng.normal(0, 0.3, correction.category_offsets.size),
        rng.normal(0, 0.02, correction.head.size),
    )
    run.selection = run.selection._replace(
        correction=replace(correction, category_offsets=offsets, head=head)
    )
    export_tuned(run, tmp_path / "every-part")
    assert abs(compute_mean_change(tmp_path / "every-part", model, ["clowns"])) > 0.01


def test_result_is_independent_of_row_order_and_per_judge_rows(tmp_path):
    base_model = STORED_MODELS / "transformer"
    means = [
        [*pair, 0.5 + score / 8]
        for *pair, score in make_ratings(base_model, lambda _: 1, row_count=40)
    ]
    means.append(["Mayor keeps <plan/>", "plan", 0.5])
    per_judge_rows = [
        [*pair, mean + delta] for delta in (0.25, -0.25) for *pair, mean in means[::-1]
    ]
    first, second = (
        tune_and_export(base_model, r, tmp_path / str(len(r)))[0] for r in (means, per_judge_rows)
    )
    assert first.selection.level != "nothing"
    assert second.selection.predicted == pytest.approx(first.selection.predicted, abs=1e-5)


def test_run_is_self_contained_and_overwrites_nothing(tmp_path):
    base_model = shutil.copytree(STORED_MODELS / "ridge", tmp_path / "base_model")
    rows = make_ratings(base_model, lambda _: 0.5, row_count=30)
    run, model = tune_and_export(base_model, rows, tmp_path)
    mtime = (run.directory / "tuning.json").stat().st_mtime_ns
    ratings = load_ratings([tmp_path / "ratings.csv"])
    tune_model(base_model, ratings, run.directory)
    with pytest.raises(InputError, match="other data"):
        tune_and_export(base_model, rows[1:], tmp_path)
    assert (run.directory / "tuning.json").stat().st_mtime_ns == mtime
    for directory in (base_model, tmp_path):
        with pytest.raises(InputError, match="contains other files"):
            tune_model(base_model, ratings, directory)
    with lock_directory(tmp_path / "busy"), pytest.raises(InputError, match="is running in"):
        tune_model(base_model, ratings, tmp_path / "busy")
    with pytest.raises(InputError, match="is the input"):
        export_tuned(run, run.base_model.path)

    shutil.rmtree(base_model)
    export_tuned(TunedRun(run.directory), tmp_path / "again")
    assert (
        ModelDirectory(tmp_path / "again").manifest_sha256 == ModelDirectory(model).manifest_sha256
    )
    (run.directory / "correction.npz").write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match="is corrupt"):
        TunedRun(run.directory)


def test_tune_errors_name_invalid_input(tmp_path):
    base_model = STORED_MODELS / "transformer"
    rows = make_ratings(base_model, lambda _: 0, row_count=20)
    with pytest.raises(InputError, match="at least 10 different headlines; got 9"):
        tune_and_export(base_model, rows[:9], tmp_path)
    with pytest.raises(InputError, match=r"ratings\.csv: line 22: .*tokens"):
        tune_and_export(base_model, [*rows, ["a " * 200 + "<plan/>", "clowns", 1]], tmp_path)
    with pytest.raises(InputError, match="is a blend"):
        tune_and_export(make_blend(tmp_path / "blend", {base_model: 1.0}), rows, tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_example_script_tunes_on_one_to_five_scale(tmp_path):
    rows = [
        [*pair, 4 + index % 2] for index, (*pair, _) in enumerate(make_ratings("fast", len, 40))
    ]
    write_csv(tmp_path / "ratings.csv", rows, HEADER)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", ROOT / "examples/own_ratings.sh", "ratings.csv", "--scale", "1:5"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "Tuning helped" in result.stdout
    scored = read_csv(result.stdout[result.stdout.index("id,") :])
    assert np.median([float(row["pred"]) for row in scored]) == pytest.approx(2.6, abs=0.3)


def test_tuning_keeps_outputs_of_auxiliary_model(tmp_path):
    auxiliary = add_sensitive_output(STORED_MODELS / "ridge", tmp_path / "auxiliary")
    base_model = add_auxiliary_model(STORED_MODELS / "transformer", tmp_path / "base", auxiliary)
    run, model = tune_and_export(base_model, make_ratings(base_model, lambda _: 0.5, 40), tmp_path)
    before, after, stored = (
        Engine(ModelDirectory(path)).score(get_edits(run.rows))
        for path in (base_model, model, run.base_model.path)
    )
    assert np.median(after.scores - before.scores) > 0.2
    assert np.array_equal(stored.sensitive, before.sensitive)
    assert np.array_equal(after.sensitive, before.sensitive)


def test_tune_command_reads_replaced_column(tmp_path):
    base_model = STORED_MODELS / "ridge"
    rows = make_ratings(base_model, lambda _: 0.5, 30)
    marked = write_csv(tmp_path / "marked.csv", rows, HEADER)
    plain_rows = [[re.sub("<|/>", "", h), re.search("<(.*)/>", h)[1], *rest] for h, *rest in rows]
    plain = write_csv(tmp_path / "plain.csv", plain_rows, ["original", "old", "edit", "meanGrade"])
    options = ["--data", plain, "--replaced-column", "old", "-o", tmp_path / "run"]
    result = CliRunner().invoke(funny_train, ["tune", *map(str, [base_model, *options])])
    assert result.exit_code == 0, result.output
    assert TunedRun(tmp_path / "run").rows == sorted(load_ratings([marked]).train)
