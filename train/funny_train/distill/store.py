"""The store of teachers' scores: float16 arrays, tied by a hash to the rows that they score."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_runtime.utils.atomic_write import open_atomic
from funny_train.data.dataset import compute_digest
from funny_train.migrations import fill_missing_revision
from funny_train.recipe import validate_recipe

TRANSFER_FILENAME = "transfer.npz"

_SUFFIX = ".scores.npz"
_ERROR_HINT = "name a new `scores` directory"


def compute_edits_hash(edits: Iterable[Edit]) -> str:
    """Hash `edits`, in order."""
    return compute_digest("\t".join(edit) for edit in edits)


def save_arrays(path: Path, arrays: Mapping[str, Any], compress: bool = True) -> None:
    """Write an .npz file atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic(path) as file:
        (np.savez_compressed if compress else np.savez)(file, **arrays)


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Read an .npz file, or raise `InputError` if it is corrupt."""
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is corrupt; restore it, or delete it to recompute it") from None


def list_stored_teachers(scores_dir: Path) -> list[str]:
    """List the teachers that have scores in `scores_dir`."""
    return sorted(path.name.removesuffix(_SUFFIX) for path in scores_dir.glob(f"*{_SUFFIX}"))


def load_stored_edits(scores_dir: Path, candidates: Iterable[Sequence[str]]) -> list[Edit]:
    """Read the stored transfer rows, which index one of the `candidates` lists of headlines."""
    path = scores_dir / TRANSFER_FILENAME
    arrays = load_arrays(path)
    words = arrays["words"].tobytes().decode().split("\n")
    columns = [arrays[name].tolist() for name in ("headline", "start", "length", "word")]
    for headlines in (lines for lines in candidates if max(columns[0]) < len(lines)):
        edits = []
        for index, start, length, word in zip(*columns, strict=True):
            text, end = headlines[index], start + length
            edits.append(Edit(text[:start], text[start:end], words[word], text[end:]))
        if compute_edits_hash(edits) == str(arrays["hash"]):
            return edits
    raise InputError(
        f"{path} was made from other data or other `headlines`; pass the same ones "
        f"(`funny-train data` downloads the project's), or {_ERROR_HINT}"
    )


class TeacherScores:
    """One teacher's scores for the splits `dev`, `test` and `transfer`. Unscored rows are NaN."""

    def __init__(self, scores_dir: Path, name: str) -> None:
        self._path = scores_dir / f"{name}{_SUFFIX}"
        self._arrays = load_arrays(self._path) if self._path.exists() else {}

    def validate_data_fingerprint(self, fingerprint: str) -> None:
        """Raise `InputError` if the stored scores come from other training data."""
        if str(self._arrays.setdefault("data", np.array(fingerprint))) != fingerprint:
            raise InputError(f"{self._path} comes from other data; {_ERROR_HINT}")

    def validate_recipe(self, settings: Mapping[str, Any]) -> None:
        """Raise `InputError` if the stored scores come from a recipe other than `settings`."""
        stored = json.loads(str(self._arrays.setdefault("recipe", np.array(json.dumps(settings)))))
        if _resolve_settings(fill_missing_revision(stored, settings)) != _resolve_settings(
            settings
        ):
            raise InputError(f"{self._path} comes from another recipe of this name; {_ERROR_HINT}")

    def has_split(self, split: str) -> bool:
        """Return whether any row of `split` has been scored."""
        return split in self._arrays

    def read_scores(self, split: str, edits: Sequence[Edit]) -> FloatArray:
        """Return the scores of `edits`, of which the stored rows must be a prefix."""
        stored = self._arrays.get(split, np.empty(0)).astype(np.float64)
        expected_hash = compute_edits_hash(edits[: len(stored)])
        if self.has_split(split) and str(self._arrays[f"{split}_hash"]) != expected_hash:
            raise InputError(f"{self._path} scores other {split} rows than these; {_ERROR_HINT}")
        return np.pad(stored, (0, len(edits) - len(stored)), constant_values=np.nan)

    def write_scores(self, split: str, edits: Sequence[Edit], scores: FloatArray) -> None:
        """Store the scores of one split, and save the file."""
        self._arrays[split] = scores.astype(np.float16)
        self._arrays[f"{split}_hash"] = np.array(compute_edits_hash(edits))
        save_arrays(self._path, self._arrays)


def _resolve_settings(settings: Mapping[str, Any]) -> object:
    """Fill in defaults and drop the description. A blend's settings are not a recipe."""
    settings = {key: value for key, value in settings.items() if value is not None}
    return validate_recipe(settings | {"description": ""}) if "family" in settings else settings
