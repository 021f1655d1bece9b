"""A model directory: its manifest, and verified access to the files that the manifest lists."""

from __future__ import annotations

import hashlib
import json
import mmap
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BufferedReader
from typing import Any

import numpy as np

from funny_runtime.errors import ModelError
from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.model.manifest import BlendMember, Manifest, validate_manifest
from funny_runtime.model.registry import BUNDLED_MODELS_DIR, resolve_model_path
from funny_runtime.tokenization.encoder import TOKENIZERS, InputEncoder
from funny_runtime.types import FloatArray

# A directory declares the lowest format that describes it, so that older releases can open it.
FORMAT_VERSION = 1
BLEND_FORMAT_VERSION = 2
# Adds the auxiliary model, and WordPiece in Hugging Face's `tokenizer.json` format.
EXTENDED_FORMAT_VERSION = 3

MANIFEST_FILENAME = "manifest.json"
GRAPH_FILENAME = "model.onnx"
TOKENIZER_FILENAME = "tokenizer.json"
CARD_FILENAME = "README.md"


class ModelDirectory:
    """A single model or a blend, resolved from a name or a path, with a validated manifest."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self.path = resolve_model_path(model)
        if not os.path.lexists(self.path / MANIFEST_FILENAME):
            raise ModelError(
                f"{self.path} is not a model directory: it has no {MANIFEST_FILENAME} "
                "(funny-export creates one)"
            )
        self.manifest = self._load_manifest()

    @property
    def name_or_path(self) -> str:
        """The argument that opens this model in another process: a bundled name, or the path."""
        return self.path.name if self.path.parent == BUNDLED_MODELS_DIR else str(self.path)

    @property
    def manifest_sha256(self) -> str:
        """The hash of the manifest, which covers the hash of every file."""
        return self.manifest["sha256"]

    @property
    def is_blend(self) -> bool:
        """Whether this directory contains member directories instead of a graph."""
        return "members" in self.manifest

    @property
    def takes_mixed_edits(self) -> bool:
        """Whether a single model's graph accepts a batch whose edits differ in token count."""
        return self.manifest["encoder"].get("mixed_edits", False)

    def load_members(self) -> list[tuple[ModelDirectory, float]]:
        """Return the single models that compute the score, each with its weight."""
        if not self.is_blend:
            return [(self, 1.0)]
        members = self._get_weighted_members()
        return [(self._load_submodel(member["folder"]), member["weight"]) for member in members]

    def load_auxiliary(self) -> ModelDirectory | None:
        """Return the single model that supplies the outputs that this one lacks, if any."""
        auxiliary = self.manifest.get("auxiliary")
        return self._load_submodel(auxiliary["folder"]) if auxiliary else None

    def load_encoder(self) -> InputEncoder:
        """Load the tokenizer and the template of a single model."""
        config = self.manifest["encoder"]
        if config["tokenizer"] not in TOKENIZERS:
            raise ModelError(
                f"the model in {self.path} needs the tokenizer {config['tokenizer']!r}; "
                "upgrade funny-runtime"
            )
        content = self.read(TOKENIZER_FILENAME)
        try:
            tokenizer = TOKENIZERS[config["tokenizer"]](json.loads(content))
            return InputEncoder(tokenizer, config["template"], self.manifest["limits"]["tokens"])
        except ModelError:
            raise
        except Exception as error:  # Malformed JSON values can raise any built-in exception.
            raise self._create_corruption_error(
                f"{TOKENIZER_FILENAME} or the template is invalid ({type(error).__name__}: {error})"
            ) from None

    def combine_scores(self, scores: Sequence[FloatArray]) -> FloatArray:
        """Combine the scores of each of `load_members()` into the model's scores."""
        if not self.is_blend:
            return scores[0]
        weights = [member["weight"] for member in self._get_weighted_members()]
        return clip_to_grade_range(np.dot(weights, scores) + self.manifest["intercept"])

    def get_size_bytes(self) -> int:
        """Return the total size in bytes of the files that the manifest lists."""
        return sum((self.path / name).stat().st_size for name in self.manifest["files"])

    def read(self, name: str) -> bytes:
        """Return the content of the file `name`, after verifying its hash."""
        with self._open_file(name) as file:
            content = file.read()
        self._verify_hash(name, hashlib.sha256(content).hexdigest())
        return content

    def verify_files(self) -> None:
        """Raise ModelError unless every listed file matches its hash."""
        for name in self.manifest["files"]:
            self.verify_file(name)

    def verify_file(self, name: str) -> None:
        """Raise ModelError unless the file `name` matches its hash. Hashing releases the GIL."""
        with self._open_file(name) as file:
            try:  # A memory map avoids a copy, and reacquiring the GIL after every block.
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    digest = hashlib.sha256(content)
            except (OSError, ValueError):  # The file is empty, or its file system lacks mmap.
                digest = hashlib.file_digest(file, "sha256")
        self._verify_hash(name, digest.hexdigest())

    def _load_manifest(self) -> Manifest:
        with self._open_file(MANIFEST_FILENAME) as file:
            content = file.read()
        try:
            manifest: Manifest = json.loads(content)
            if manifest["format"] > EXTENDED_FORMAT_VERSION:
                raise ModelError(
                    f"the model in {self.path} has format {manifest['format']} and this release "
                    f"reads up to {EXTENDED_FORMAT_VERSION}; upgrade funny-runtime"
                )
            is_intact = manifest["sha256"] == compute_manifest_hash(manifest)
        except (ValueError, KeyError, TypeError, RecursionError):
            is_intact = False
        if not is_intact:
            raise self._create_corruption_error(f"{MANIFEST_FILENAME} is modified or truncated")
        try:
            validate_manifest(manifest)
        except ValueError as error:
            raise self._create_corruption_error(f"in {MANIFEST_FILENAME}, {error}") from None
        for name in () if "members" in manifest else (GRAPH_FILENAME, TOKENIZER_FILENAME):
            if name not in manifest["files"]:
                raise self._create_corruption_error(f"{MANIFEST_FILENAME} does not list {name}")
        return manifest

    def _load_submodel(self, subdirectory: str) -> ModelDirectory:
        """Open a single model whose files this manifest lists, with the same hashes."""
        name = f"{subdirectory}/{MANIFEST_FILENAME}"
        if name not in self.manifest["files"]:
            raise self._create_corruption_error(f"{MANIFEST_FILENAME} does not list {name}")
        self.verify_file(name)
        submodel = ModelDirectory(self.path / subdirectory)
        if submodel.is_blend:
            raise self._create_corruption_error(f"{subdirectory} is a blend, not a single model")
        for name, digest in submodel.manifest["files"].items():
            self._verify_hash(f"{subdirectory}/{name}", digest)
        return submodel

    def _get_weighted_members(self) -> list[BlendMember]:
        """Omit members with weight 0, which need not be loaded or run."""
        return [member for member in self.manifest["members"] if member["weight"]]

    @contextmanager
    def _open_file(self, name: str) -> Iterator[BufferedReader]:
        path = self.path / name
        try:
            if not stat.S_ISREG(path.stat().st_mode):  # Opening a FIFO would block.
                raise self._create_corruption_error(f"{name} is not a regular file")
            # Package managers and caches link every file, the manifest included, to one store.
            roots = {self.path, (self.path / MANIFEST_FILENAME).resolve().parent}
            if roots.isdisjoint(path.resolve().parents):
                raise self._create_corruption_error(f"{name} links to a file outside the directory")
            with path.open("rb") as file:
                yield file
        except OSError as error:
            raise self._create_corruption_error(
                f"{name} cannot be read ({error.strerror})"
            ) from None

    def _verify_hash(self, name: str, digest: str) -> None:
        if digest != self.manifest["files"].get(name):
            raise self._create_corruption_error(f"{name} does not match its hash")

    def _create_corruption_error(self, reason: str) -> ModelError:
        return ModelError(f"the model in {self.path} is corrupt: {reason}; copy or export it again")


def compute_manifest_hash(manifest: Mapping[str, Any]) -> str:
    """Hash every value except `sha256`, since the template and the limits affect scores too."""
    values = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
