import json
import os
import pickle
import shutil
import sys

import pytest

from funny_runtime import ModelError, Scorer
from funny_runtime.model.directory import GRAPH_FILENAME, MANIFEST_FILENAME, TOKENIZER_FILENAME
from model_fixtures import (
    STORED_MODELS_DIR,
    add_auxiliary_model,
    make_blend,
    read_manifest,
    rehash_files,
    rewrite_manifest,
    write_manifest,
)

PAIR = ("Mayor fixes <roads/>", "pickles")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs FIFOs and symbolic links")


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(STORED_MODELS_DIR / "transformer", tmp_path / "model")


@pytest.mark.parametrize("family", ["transformer", "bilstm", "ridge"])
def test_format_1_directory_keeps_its_scores(family):
    """These directories represent users' stored models. Never re-export them to make this pass."""
    expected = json.loads((STORED_MODELS_DIR / "expected.json").read_bytes())
    scores = Scorer(STORED_MODELS_DIR / family).score_many(expected["pairs"])
    # Another CPU's float rounding can tip an int8 rounding.
    assert scores == pytest.approx(expected[family], abs=0.01 if family == "transformer" else 1e-4)


@pytest.mark.parametrize("name", [MANIFEST_FILENAME, GRAPH_FILENAME, TOKENIZER_FILENAME])
@pytest.mark.parametrize("corruption", ["missing", "truncated", "modified"])
def test_corrupt_file_raises_model_error(directory, name, corruption):
    content = (directory / name).read_bytes()
    (directory / name).unlink()
    if corruption != "missing":
        truncated = content[: len(content) // 2]
        (directory / name).write_bytes(
            truncated if corruption == "truncated" else content.replace(b"e", b"a", 1)
        )
    with pytest.raises(ModelError, match=name):
        Scorer(directory)


def test_newer_format_asks_for_upgrade(directory):
    (directory / MANIFEST_FILENAME).write_text('{"format": 4}')
    with pytest.raises(ModelError, match=r"format 4.*upgrade"):
        Scorer(directory)


def test_unknown_model_name_lists_bundled_models():
    with pytest.raises(ModelError, match="default"):
        Scorer("fastest")


def test_unpickling_rejects_replaced_model(directory):
    pickled = pickle.dumps(Scorer(directory))
    shutil.copytree(STORED_MODELS_DIR / "ridge", directory, dirs_exist_ok=True)
    with pytest.raises(ModelError, match="differs"):
        pickle.loads(pickled)


def test_buildable_model_resolves_to_cache_unless_local_directory_exists(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match=r"\.\[train\].*funny-export best"):
        Scorer("best")
    cached, local = STORED_MODELS_DIR / "ridge", STORED_MODELS_DIR / "bilstm"
    shutil.copytree(cached, tmp_path / "cache/funny-runtime/models/best")
    (tmp_path / "best").mkdir()
    pickled = pickle.dumps(Scorer("best"))
    assert Scorer("best").score(*PAIR) == Scorer(cached).score(*PAIR)

    shutil.copytree(local, tmp_path / "best", dirs_exist_ok=True)
    assert Scorer("best").score(*PAIR) == Scorer(local).score(*PAIR)
    assert pickle.loads(pickled).score(*PAIR) == Scorer(cached).score(*PAIR)


def assert_model_error(directory, message):
    with pytest.raises(ModelError, match=message) as raised:
        Scorer(directory).score(*PAIR)
    assert "\n" not in str(raised.value)


def test_missing_tokenizers_extra_reports_install_command(directory, monkeypatch):
    rewrite_manifest(directory, encoder={"tokenizer": "huggingface", "template": ["edited"]})
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert_model_error(directory, r"pip install '\.\[tokenizers\]'")


@pytest.mark.parametrize("key", ["family", "precision", "limits", "files", "recipe", "encoder"])
def test_manifest_with_missing_key_is_rejected(directory, key):
    manifest = read_manifest(directory)
    del manifest[key]
    write_manifest(directory, manifest)
    assert_model_error(directory, f"{key} is missing")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limits": {"characters": 1000}}, "limits.tokens is missing"),
        ({"limits": {"characters": 1000, "tokens": "64"}}, "limits.tokens must be of type int"),
        ({"recipe": {}}, "recipe.name is missing"),
        ({"files": []}, "files must be of type dict"),
        ({"files": {}}, "does not list model.onnx"),
        ({"percentiles": [0, 1]}, "101 values, got 2"),
        ({"percentiles": [float("nan")] * 101}, r"percentiles\[0\]"),
        ({"encoder": {"tokenizer": "wordpiece", "template": [None]}}, r"template\[0\]"),
        ({"encoder": {"tokenizer": "wordpiece", "template": [-1, "edited"]}}, "template"),
        ({"encoder": {"tokenizer": "wordpiece", "template": [10**6, "edited"]}}, "cannot run"),
        ({"encoder": {"tokenizer": "future", "template": ["edited"]}}, "upgrade"),
        ({"members": [{"folder": "a", "weight": 1}]}, "intercept is missing"),
        ({"members": [], "intercept": 0}, "positive total weight"),
        ({"members": [{"folder": "..", "weight": 1}], "intercept": 0}, "does not list"),
        ({"auxiliary": {"folder": ".", "junk": False}}, "does not list"),
    ],
)
def test_invalid_manifest_is_rejected(directory, changes, message):
    rewrite_manifest(directory, **changes)
    assert_model_error(directory, message)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "/x", "C:x", "a\0b"])
def test_file_outside_directory_is_rejected(directory, name):
    rewrite_manifest(directory, files=read_manifest(directory)["files"] | {name: "0" * 64})
    assert_model_error(directory, "inside the directory")


@posix_only
@pytest.mark.parametrize("name", [MANIFEST_FILENAME, GRAPH_FILENAME, TOKENIZER_FILENAME])
def test_fifo_is_rejected_without_blocking(directory, name):
    (directory / name).unlink()
    os.mkfifo(directory / name)
    assert_model_error(directory, f"{name} is not a regular file")


@posix_only
def test_symlink_out_of_directory_is_rejected(directory, tmp_path):
    (directory / GRAPH_FILENAME).symlink_to((directory / GRAPH_FILENAME).rename(tmp_path / "x"))
    assert_model_error(directory, "outside the directory")


@posix_only
def test_directory_of_symlinks_into_one_store_opens(directory, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for path in directory.iterdir():
        (snapshot / path.name).symlink_to(path)
    assert Scorer(snapshot).score(*PAIR) == Scorer(directory).score(*PAIR)


def test_graph_with_unlisted_external_data_is_rejected(directory):
    onnx = pytest.importorskip("onnx")
    graph_path = directory / GRAPH_FILENAME
    onnx.save(onnx.load(graph_path), graph_path, save_as_external_data=True, location="weights")
    rehash_files(directory)
    assert_model_error(directory, "cannot load")


def test_member_file_that_blend_does_not_list_is_rejected(directory, tmp_path):
    blend = make_blend(tmp_path / "blend", {directory: 1.0})
    files = read_manifest(blend)["files"]
    del files[f"model/{GRAPH_FILENAME}"]
    rewrite_manifest(blend, files=files)
    assert_model_error(blend, GRAPH_FILENAME)


def test_modified_auxiliary_model_is_rejected(directory, tmp_path):
    combined = add_auxiliary_model(directory, tmp_path / "combined", STORED_MODELS_DIR / "ridge")
    shutil.copy(directory / GRAPH_FILENAME, combined / "auxiliary")
    assert_model_error(combined, f"auxiliary/{GRAPH_FILENAME}")


@pytest.mark.parametrize("tokenizer", ["wordpiece", "wordtable", "huggingface"])
@pytest.mark.parametrize("content", ["", "[]", "{}", '{"pieces": 1, "model": 1, "splitter": 1}'])
def test_malformed_tokenizer_is_rejected(directory, tokenizer, content):
    (directory / TOKENIZER_FILENAME).write_text(content)
    rehash_files(directory)
    rewrite_manifest(directory, encoder={"tokenizer": tokenizer, "template": ["edited"]})
    assert_model_error(directory, "tokenizer")


def test_token_id_out_of_range_is_reported(directory):
    config = json.loads((directory / TOKENIZER_FILENAME).read_bytes())
    config["pieces"] = [f"[unused{index}]" for index in range(1000)] + config["pieces"]
    (directory / TOKENIZER_FILENAME).write_text(json.dumps(config))
    rehash_files(directory)
    assert_model_error(directory, "cannot run")


@pytest.mark.parametrize(("token_id", "is_valid"), [(5, True), (-1, False), ("5", False)])
def test_standard_tokenizer_needs_non_negative_integer_ids(directory, token_id, is_valid):
    tokenizers = pytest.importorskip("tokenizers")
    config = json.loads(tokenizers.BertWordPieceTokenizer().to_str())
    config["model"]["vocab"] = {"[UNK]": 1, "pickles": token_id}
    (directory / TOKENIZER_FILENAME).write_text(json.dumps(config))
    rehash_files(directory)
    if is_valid:
        assert 0 <= Scorer(directory).score(*PAIR) <= 3
    else:
        assert_model_error(directory, "token ids")
