import json
import shutil
from fractions import Fraction

import pytest
import skops.io
import torch
from sklearn.preprocessing import FunctionTransformer

from funny_runtime import FunnyError, InputError
from funny_runtime.text.edits import parse_edit
from funny_train.fit import fit
from funny_train.recipe import validate_recipe
from funny_train.report.results import load_model_source
from helpers import ROOT

STORED_RUNS = ROOT / "tests/stored_runs"
RUN_FILES = [
    *(f"0.1.0/ridge/{name}" for name in ("run.json", "rows.json", "tokenizer.json")),
    "0.1.0/ridge/estimators.skops",
    "0.1.0/bilstm/weights.safetensors",
    "0.1.0/transformer/weights.safetensors",
    "0.1.0/transformer/encoder/config.json",
    "0.3.0/tuned-run/tuning.json",
    "0.3.0/tuned-run/correction.npz",
    "0.3.0/tuned-run/untouched-model/model.onnx",
]


def copy_run(filename, tmp_path):
    """Copy the stored run that contains `filename`, and return the copies of the run and file."""
    release, name, relative_path = filename.split("/", 2)
    directory = shutil.copytree(STORED_RUNS / release / name, tmp_path / "run")
    return directory, directory / relative_path


def load_and_score(directory):
    return load_model_source(str(directory)).score([parse_edit("Mayor bans <plan/>", "clowns")])


@pytest.mark.parametrize("corruption", ["truncated", "empty_object", "deleted"])
@pytest.mark.parametrize("filename", RUN_FILES)
def test_corrupt_file_gives_one_line_error(filename, corruption, tmp_path):
    directory, path = copy_run(filename, tmp_path)
    if corruption == "deleted":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:100] if corruption == "truncated" else b"{}")
    with pytest.raises(FunnyError) as error:
        load_and_score(directory)
    assert str(directory) in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("filename", "changes", "message"),
    [
        ("0.1.0/ridge/run.json", {"calibration": [1]}, "calibration"),
        ("0.1.0/ridge/run.json", {"dev": {}}, "dev.rmse"),
        ("0.1.0/ridge/rows.json", {"predicted": [1]}, "one prediction per dev row"),
        ("0.1.0/ridge/rows.json", {"sample": [[1, 2, 3, 4]]}, "sample.0"),
        ("0.1.0/ridge/tokenizer.json", {"vocabulary": ["clowns"]}, "2 word ids"),
        ("0.1.0/bilstm/tokenizer.json", {"vocabulary": ["clowns"]}, "2 word ids"),
        ("0.3.0/tuned-run/tuning.json", {"slope": None}, "slope"),
        ("0.3.0/tuned-run/tuning.json", {"level": "unknown"}, "levels"),
        ("0.3.0/tuned-run/tuning.json", {"model": "0"}, "not the model"),
    ],
)
def test_invalid_value_is_named_in_error(filename, changes, message, tmp_path):
    directory, path = copy_run(filename, tmp_path)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))
    with pytest.raises(InputError, match=f"is corrupt.*{message}"):
        load_and_score(directory)


def test_untrusted_skops_type_gives_one_line_error(tmp_path):
    directory, path = copy_run("0.1.0/ridge/estimators.skops", tmp_path)
    skops.io.dump({"union": FunctionTransformer(Fraction)}, path)
    with pytest.raises(InputError, match=r"\A.*Untrusted types.*fractions\.Fraction.*\Z"):
        load_and_score(directory)


def test_bilstm_fit_preserves_global_random_state(resources, data, tmp_path):
    recipe = validate_recipe({"family": "bilstm", "name": "tiny", "hidden_size": 4})
    state = torch.get_rng_state()
    fit(recipe, data, tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
