import pytest

from funny_runtime import InputError
from funny_train.recipe import load_recipe, validate_recipe
from funny_train.search import run_search
from helpers import read_csv, run_program

RIDGE = validate_recipe({"family": "ridge", "name": "plain", "template": ["edit"]})


def test_grid_search_resumes_and_writes_trials_and_best_recipe(data, tmp_path):
    run_search(RIDGE, ["alpha=[1000,0.1]"], None, data, tmp_path)
    mtimes = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/run.json")}
    assert len(mtimes) == 2
    best = run_search(RIDGE, ["alpha=[1000,300]", "min_count=[1,9999]"], None, data, tmp_path)
    assert all(path.stat().st_mtime_ns == mtime for path, mtime in mtimes.items())
    trials = read_csv((tmp_path / "trials.csv").read_bytes())
    assert [float(row["alpha"]) for row in trials] == [0.1, 300, 1000]
    assert best.recipe.alpha == 0.1
    assert load_recipe(str(tmp_path / "best.toml")) == best.recipe


def test_random_search_samples_ranges(data, tmp_path):
    run_search(RIDGE, ["alpha=0.1..10", "min_count=1..3"], 3, data, tmp_path)
    trials = read_csv((tmp_path / "trials.csv").read_bytes())
    assert len({row["alpha"] for row in trials}) == 3
    assert all(0.1 <= float(row["alpha"]) <= 10 and row["min_count"] in "123" for row in trials)


@pytest.mark.parametrize("space", ["alpha=0.1..10", "alpha=[1,-1]", "alfa=[1]"])
def test_invalid_space_is_rejected_before_first_trial(data, tmp_path, space):
    with pytest.raises(InputError):
        run_search(RIDGE, [space], None, data, tmp_path)
    assert not list(tmp_path.iterdir())


def test_search_command_prints_best_trial(data_dir, tmp_path):
    options = ["--over", "alpha=[1000,0.1]", "--set", "components=5", "--data", data_dir]
    result = run_program("funny-train", "search", "paper-tfidf-ridge", *options, "-o", tmp_path)
    assert result.returncode == 0, result.stderr.decode()
    best, worst = read_csv((tmp_path / "trials.csv").read_bytes())
    assert (float(best["alpha"]), float(worst["alpha"])) == (0.1, 1000)
    printed = dict(line.split() for line in result.stdout.decode().splitlines())
    assert abs(float(printed["rmse"]) - float(best["dev_rmse"])) < 1e-4
    assert b"trial 2 of 2" in result.stderr
    recipe = load_recipe(str(tmp_path / "best.toml"))
    assert (recipe.alpha, recipe.components) == (0.1, 5)
