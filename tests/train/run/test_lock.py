import dataclasses
import subprocess
import sys

import pytest

from funny_runtime import InputError
from funny_train.data.loading import load_data
from funny_train.fit import fit
from funny_train.recipe import load_recipe, validate_recipe
from funny_train.run.lock import acquire_run_directory, read_run_fingerprint
from helpers import make_rows, write_csv

SETTINGS = {"family": "ridge", "name": "plain"}
RIDGE = validate_recipe(SETTINGS)

LOCK_HOLDER_SCRIPT = f"""
import sys, pathlib
from funny_train.run.lock import acquire_run_directory
from funny_train.recipe import validate_recipe
with acquire_run_directory(pathlib.Path(sys.argv[1]), validate_recipe({SETTINGS}), sys.argv[2]):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_lock_rejects_concurrent_fit_and_is_released_on_kill(data, tmp_path):
    command = [sys.executable, "-c", LOCK_HOLDER_SCRIPT, tmp_path, data.compute_fingerprint()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        stored_recipe = (tmp_path / "recipe.toml").read_bytes()
        for recipe in (RIDGE, validate_recipe(SETTINGS | {"alpha": 7})):
            with pytest.raises(InputError, match="another fit is running"):
                fit(recipe, data, tmp_path)
        assert (tmp_path / "recipe.toml").read_bytes() == stored_recipe
        holder.kill()
    assert fit(RIDGE, data, tmp_path).recipe == RIDGE
    assert not (tmp_path / ".lock").exists()


def test_fit_leaves_unrelated_directory_unchanged(data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        fit(RIDGE, data, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("part", ["train", "dev"])
def test_fit_error_names_file_and_line_of_overlong_row(tmp_path, part):
    rows = {"train": make_rows(40)[:30], "dev": make_rows(40)[30:]}
    rows[part][3][1] = "a " * 150 + "<plan/>"
    train, dev = (write_csv(tmp_path / f"{name}.csv", rows[name]) for name in rows)
    with pytest.raises(InputError, match=rf"{part}\.csv: line 5: .*tokens"):
        fit(RIDGE, load_data([train], dev), tmp_path / "run")


def test_encoder_override_drops_pinned_revision():
    assert load_recipe("minilm").revision
    assert load_recipe("minilm", ["encoder=other"]).revision is None
    assert load_recipe("minilm", ["encoder=other", "revision=v2"]).revision == "v2"


def test_run_without_revision_matches_pinned_recipe(tmp_path):
    pinned = load_recipe("minilm")
    with acquire_run_directory(tmp_path, dataclasses.replace(pinned, revision=None), "rows"):
        (tmp_path / "checkpoint.pt").write_bytes(b"progress")
    with acquire_run_directory(tmp_path, pinned, "rows"):
        assert (tmp_path / "checkpoint.pt").read_bytes() == b"progress"
    other = dataclasses.replace(pinned, seed=1)
    with (
        pytest.raises(InputError, match="another recipe"),
        acquire_run_directory(tmp_path, other, "rows"),
    ):
        pass


def test_run_with_other_fingerprint_is_replaced_only_without_checkpoint(tmp_path):
    assert read_run_fingerprint(tmp_path) is None
    for fingerprint in ("first", "second"):
        with acquire_run_directory(tmp_path, RIDGE, fingerprint):
            assert read_run_fingerprint(tmp_path) == fingerprint
    (tmp_path / "checkpoint.pt").write_bytes(b"progress")
    with pytest.raises(InputError, match="other data"), acquire_run_directory(tmp_path, RIDGE, "x"):
        pass
    assert read_run_fingerprint(tmp_path) == "second"
