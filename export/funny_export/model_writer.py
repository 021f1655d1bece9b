"""Writes the files of a model directory."""

import hashlib
import importlib.metadata
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from funny_export.families.artifacts import ExportArtifacts
from funny_export.graph.builder import PROBABILITY_OUTPUTS
from funny_export.model_card import render_model_card
from funny_runtime import InputError
from funny_runtime.metrics import compute_rating_metrics
from funny_runtime.model.directory import (
    BLEND_FORMAT_VERSION,
    CARD_FILENAME,
    EXTENDED_FORMAT_VERSION,
    FORMAT_VERSION,
    GRAPH_FILENAME,
    MANIFEST_FILENAME,
    TOKENIZER_FILENAME,
    ModelDirectory,
    compute_manifest_hash,
)
from funny_runtime.model.manifest import PERCENTILE_COUNT, Manifest
from funny_runtime.text.edits import MAX_CHARACTERS
from funny_runtime.types import FloatArray
from funny_runtime.utils.atomic_write import create_directory_atomic
from funny_train.data.attribution import sort_source_keys
from funny_train.data.dataset import LabeledExample, get_scores
from funny_train.run.directory import Run

_AUXILIARY_DIRNAME = "auxiliary"
_SUBMODEL_FILENAMES = (MANIFEST_FILENAME, GRAPH_FILENAME, TOKENIZER_FILENAME)
# These keys distinguish our manifests from other tools' files of the same name.
_IDENTIFYING_KEYS = ("format", "family", "sha256")


@contextmanager
def stage_model_directory(output_dir: Path) -> Iterator[Path]:
    """Yield a staging directory that replaces `output_dir`, which may only be an earlier export."""
    if output_dir.exists() and any(output_dir.iterdir()) and not _contains_only_model(output_dir):
        raise InputError(
            f"{output_dir} contains files other than a model's; choose another directory"
        )
    with create_directory_atomic(output_dir) as staging_dir:
        yield staging_dir


def write_graph(graph: onnx.ModelProto, path: Path) -> None:
    """Write `graph` to `path`, and validate it against the ONNX specification."""
    path.write_bytes(graph.SerializeToString())
    onnx.checker.check_model(path)


def write_model(model_dir: Path, run: Run, artifacts: ExportArtifacts, precision: str) -> Manifest:
    """Write a model that the runtime can load, without its dev metrics and its card."""
    model_dir.mkdir(exist_ok=True)
    write_graph(artifacts.graph, model_dir / GRAPH_FILENAME)
    tokenizer_json = json.dumps(artifacts.tokenizer_spec, separators=(",", ":"))
    (model_dir / TOKENIZER_FILENAME).write_bytes(tokenizer_json.encode())
    is_wordpiece = artifacts.tokenizer_type == "wordpiece"
    versions = {name: importlib.metadata.version(name) for name in ("onnx", "onnxruntime")}
    manifest: Manifest = {
        "format": EXTENDED_FORMAT_VERSION if is_wordpiece else FORMAT_VERSION,
        "family": run.recipe.family,
        "precision": precision,
        "encoder": {
            "tokenizer": artifacts.tokenizer_type,
            "template": run.model.input_encoder.parts,
            "mixed_edits": True,
        },
        "outputs": [output.name for output in artifacts.graph.graph.output],
        "limits": {"characters": MAX_CHARACTERS, "tokens": run.recipe.max_tokens},
        "files": hash_files(model_dir, [GRAPH_FILENAME, TOKENIZER_FILENAME]),
        "recipe": run.metadata.recipe,
        "seed": run.recipe.seed,
        "data": run.metadata.data,
        "facts": {name: value for name, value in run.metadata.facts.items() if name != "curve"},
        "libraries": run.metadata.libraries | versions,
        "sha256": "",
    }
    return _write_manifest(model_dir, manifest)


def create_blend_manifest(
    model_dir: Path,
    name: str,
    members: dict[str, Manifest],
    weights: Sequence[float],
    intercept: float,
) -> Manifest:
    """Describe a blend of `members`, which are complete models in subdirectories of `model_dir`."""
    manifests = list(members.values())
    # The runtime does not load a member with weight 0.
    outputs = {o for m, w in zip(manifests, weights, strict=True) if w for o in m["outputs"]}
    sources = sort_source_keys(key for m in manifests for key in m["data"].get("sources", []))
    return {
        "format": max(BLEND_FORMAT_VERSION, *(m["format"] for m in manifests)),
        "family": "blend",
        "precision": " and ".join(sorted({m["precision"] for m in manifests})),
        "members": [{"folder": m, "weight": w} for m, w in zip(members, weights, strict=True)],
        "intercept": intercept,
        "outputs": [o for o in ("score", "logits", *PROBABILITY_OUTPUTS) if o in outputs],
        "limits": {
            "characters": min(m["limits"]["characters"] for m in manifests),
            "tokens": min(m["limits"]["tokens"] for m in manifests),
        },
        "files": _hash_submodels(model_dir, members),
        "recipe": {"name": name, "description": f"A blend of {' and '.join(members)}."},
        "data": manifests[0]["data"] | ({"sources": sources} if sources else {}),
        "facts": {},
        "sha256": "",
    }


def add_auxiliary_model(
    model_dir: Path, manifest: Manifest, auxiliary: ModelDirectory, overrides_junk: bool
) -> Manifest:
    """Copy the single model `auxiliary` into `model_dir`, and return `manifest` extended by it."""
    auxiliary.verify_files()
    (model_dir / _AUXILIARY_DIRNAME).mkdir()
    for name in (*_SUBMODEL_FILENAMES, CARD_FILENAME):
        shutil.copyfile(auxiliary.path / name, model_dir / _AUXILIARY_DIRNAME / name)
    supplied = [o for o in auxiliary.manifest["outputs"] if o in PROBABILITY_OUTPUTS]
    return manifest | {
        "format": EXTENDED_FORMAT_VERSION,
        "auxiliary": {"folder": _AUXILIARY_DIRNAME, "junk": overrides_junk},
        "outputs": list(dict.fromkeys([*manifest["outputs"], *supplied])),
        "files": manifest["files"] | _hash_submodels(model_dir, [_AUXILIARY_DIRNAME]),
    }


def add_dev_metrics(
    manifest: Manifest, scores: FloatArray, dev: Sequence[LabeledExample]
) -> Manifest:
    """Return `manifest` with the metrics and the percentiles of the model's `scores` on `dev`."""
    return manifest | {
        "dev": compute_rating_metrics(scores, get_scores(dev)),
        "percentiles": np.percentile(scores, range(PERCENTILE_COUNT)).round(4).tolist(),
    }


def write_manifest_and_card(model_dir: Path, manifest: Manifest) -> Manifest:
    """Write the complete manifest and the card. Return the manifest with its hash."""
    (model_dir / CARD_FILENAME).write_bytes(render_model_card(manifest).encode())
    return _write_manifest(model_dir, manifest)


def hash_files(directory: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of each of the files `names` in `directory`."""
    hashes = {}
    for name in names:
        with (directory / name).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def _hash_submodels(model_dir: Path, subdirectories: Iterable[str]) -> dict[str, str]:
    return hash_files(model_dir, [f"{d}/{f}" for d in subdirectories for f in _SUBMODEL_FILENAMES])


def _write_manifest(model_dir: Path, manifest: Manifest) -> Manifest:
    manifest = manifest | {"sha256": compute_manifest_hash(manifest)}
    (model_dir / MANIFEST_FILENAME).write_bytes(json.dumps(manifest, indent=1).encode() + b"\n")
    return manifest


def _contains_only_model(directory: Path) -> bool:
    names = {path.name for path in directory.iterdir()}
    subdirectories: set[str] = set()
    # An unreadable manifest belongs to a corrupt export, which may be replaced.
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        if not all(key in manifest for key in _IDENTIFYING_KEYS):
            return False
        subdirectories = {submodel["folder"] for submodel in _list_submodels(manifest)}
    filenames = names - subdirectories
    return (
        filenames <= {*_SUBMODEL_FILENAMES, CARD_FILENAME}
        and (bool(subdirectories) or {MANIFEST_FILENAME, GRAPH_FILENAME} <= filenames)
        and all(
            (directory / name).is_dir() and _contains_only_model(directory / name)
            for name in names & subdirectories
        )
    )


def _list_submodels(manifest: Mapping[str, Any]) -> list[Any]:
    auxiliary = [manifest["auxiliary"]] if "auxiliary" in manifest else []
    return [*manifest.get("members", []), *auxiliary]
