"""Builds variants of the stored tiny model directories, without the training libraries."""

import hashlib
import json
import shutil

import pytest

from funny_runtime.model.directory import (
    BLEND_FORMAT_VERSION,
    EXTENDED_FORMAT_VERSION,
    GRAPH_FILENAME,
    MANIFEST_FILENAME,
    compute_manifest_hash,
)
from helpers import ROOT

STORED_MODELS_DIR = ROOT / "tests" / "stored_models" / "1"


def read_manifest(directory):
    return json.loads((directory / MANIFEST_FILENAME).read_bytes())


def write_manifest(directory, manifest):
    content = json.dumps(manifest | {"sha256": compute_manifest_hash(manifest)})
    (directory / MANIFEST_FILENAME).write_text(content)


def rewrite_manifest(directory, **changes):
    write_manifest(directory, read_manifest(directory) | changes)


def hash_files(directory, paths):
    return {
        path.relative_to(directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in paths
    }


def rehash_files(directory):
    """Update the manifest after a listed file has been modified."""
    paths = [directory / name for name in read_manifest(directory)["files"]]
    rewrite_manifest(directory, files=hash_files(directory, paths))


def make_blend(directory, weights, intercept=0.0):
    for member in weights:
        shutil.copytree(member, directory / member.name)
    manifest = {
        "format": BLEND_FORMAT_VERSION,
        "family": "blend",
        "precision": "fp32",
        "members": [{"folder": path.name, "weight": weight} for path, weight in weights.items()],
        "intercept": intercept,
        "limits": {"characters": 1000, "tokens": 128},
        "recipe": {"name": "tiny", "description": ""},
        "dev": {"rmse": 0.5},
        "files": hash_files(directory, directory.glob("*/*")),
    }
    write_manifest(directory, manifest)
    return directory


def add_auxiliary_model(source, directory, auxiliary, junk=False):
    """Copy the model `source` to `directory`, with a copy of `auxiliary` inside it."""
    shutil.copytree(source, directory)
    subdirectory = shutil.copytree(auxiliary, directory / "auxiliary")
    rewrite_manifest(
        directory,
        format=EXTENDED_FORMAT_VERSION,
        auxiliary={"folder": "auxiliary", "junk": junk},
        files=read_manifest(source)["files"] | hash_files(directory, subdirectory.iterdir()),
    )
    return directory


def add_fit_output(source, directory):
    """Copy a model, adding the output fit = sigmoid(score)."""
    return _add_output(source, directory, "fit", "Sigmoid")


def add_sensitive_output(source, directory, value=None):
    """Copy a model, adding the output sensitive = tanh(score), or the constant `value`."""
    return _add_output(source, directory, "sensitive", "Tanh", value)


def _add_output(source, directory, name, op_type, value=None):
    onnx = pytest.importorskip("onnx")
    make_node, float_type = onnx.helper.make_node, onnx.TensorProto.FLOAT
    shutil.copytree(source, directory)
    model = onnx.load(directory / GRAPH_FILENAME)
    if value is None:
        model.graph.node.append(make_node(op_type, ["score"], [name]))
    else:
        constant = onnx.helper.make_tensor("value", float_type, [1], [value])
        model.graph.node.append(make_node("Shape", ["score"], [f"{name}_shape"]))
        model.graph.node.append(
            make_node("ConstantOfShape", [f"{name}_shape"], [name], value=constant)
        )
    model.graph.output.append(onnx.helper.make_tensor_value_info(name, float_type, [None]))
    onnx.save(model, directory / GRAPH_FILENAME)
    rehash_files(directory)
    outputs = read_manifest(directory).get("outputs", ["score", "logits"])
    rewrite_manifest(directory, outputs=[*outputs, name])
    return directory
