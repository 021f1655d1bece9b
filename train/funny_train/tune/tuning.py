"""Tunes a model on ratings, and stores the result in a run directory."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

import numpy as np

from funny_runtime import InputError
from funny_runtime.model.directory import MANIFEST_FILENAME, ModelDirectory
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.bootstrap import MIN_HEADLINE_COUNT, ConfidenceInterval, count_headlines
from funny_train.data.dataset import DatasetSplits, LabeledExample, compute_digest, get_scores
from funny_train.data.encoding import EditTooLongError
from funny_train.filenames import TUNING_FILENAME
from funny_train.run import serialization
from funny_train.run.lock import RunIdentity, lock_run_directory
from funny_train.tune.categories import CategoryClassifier
from funny_train.tune.correction import LEVEL_NONE, Correction
from funny_train.tune.features import FeatureExtractor, FeatureTensorNames
from funny_train.tune.selection import LevelResult, SelectionResult, select_level

# A run contains a copy of its base model, because an upgrade replaces the bundled models.
_BASE_MODEL_DIRNAME = "untouched-model"
_WEIGHTS_FILENAME = "correction.npz"


class _StoredTuning(TypedDict):
    model: str  # The base model's manifest hash.
    fingerprint: str
    sources: list[str]
    level: str
    trials: dict[str, tuple[float, tuple[float, float, float]]]  # RMSE, (change, low, high).
    taps: tuple[str | None, dict[str, str]]  # The head's input, and the hidden states.
    fade: tuple[float, float]
    offset: float
    slope: float
    kinds: list[str]
    rows: list[serialization.StoredExample]
    untouched: list[float]
    predicted: list[float]


class TunedRun:
    """A finished run of `tune`. Opening a corrupt one raises `InputError`.

    Attributes:
        base_model: The base model.
        rows: The ratings, one row per edit.
        selection: The selected correction and the cross-validation results.
        tensor_names: The tensors of the base model's graph that the correction reads.
        sources: The source keys of the ratings, for the model card.
        fingerprint: The hash of the ratings as they were loaded.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        stored = serialization.read_json(directory / TUNING_FILENAME, _StoredTuning)
        weights_path = directory / _WEIGHTS_FILENAME
        with serialization.wrap_read_errors(weights_path), np.load(weights_path) as arrays:
            correction = Correction(
                gate_range=stored["fade"],
                offset=stored["offset"],
                slope=stored["slope"],
                classifier=CategoryClassifier(stored["kinds"], arrays["weights"], arrays["biases"]),
                category_offsets=arrays["tastes"],
                head=arrays["head"],
            )
        results = {
            level: LevelResult(rmse, ConfidenceInterval(value=value, low=low, high=high))
            for level, (rmse, (value, low, high)) in stored["trials"].items()
        }
        base_scores, scores = np.array(stored["untouched"]), np.array(stored["predicted"])
        self.selection = SelectionResult(stored["level"], correction, results, base_scores, scores)
        self.rows = stored["rows"]
        self.tensor_names = FeatureTensorNames(head=stored["taps"][0], states=stored["taps"][1])
        self.sources, self.fingerprint = stored["sources"], stored["fingerprint"]
        self.base_model = ModelDirectory(directory.resolve() / _BASE_MODEL_DIRNAME)
        with serialization.wrap_read_errors(directory):
            if self.base_model.manifest_sha256 != stored["model"]:
                raise ValueError(f"{_BASE_MODEL_DIRNAME} is not the model that was tuned")
            if not (
                0 < len(self.rows) == len(base_scores) == len(scores)
                and len(stored["kinds"]) == len(correction.category_offsets)
                and {LEVEL_NONE, stored["level"]} <= results.keys()
            ):
                raise ValueError(f"the rows, categories or levels in {TUNING_FILENAME} are missing")

    def score(self, edits: Sequence[Edit]) -> FloatArray:
        """Return the scores that the exported model gives."""
        return self.selection.correction.apply(self._extractor.extract_features(edits))

    def create_manifest(self) -> dict[str, Any]:
        """Return the base model's manifest plus a summary of this tuning, without any rating."""
        result = self.selection.level_results[self.selection.level]
        summary = {
            "rows": len(self.rows),
            "edits_sha256": hash_edits(self.rows),
            "sources": self.sources,
            "level": self.selection.level,
            "tastes": self.selection.correction.get_nonzero_offsets(),
            "rmse_before": self.selection.level_results[LEVEL_NONE].rmse,
            "rmse_after": result.rmse,
            "rmse_change_interval": [result.change.low, result.change.high],
        }
        # The base model's parity metrics and hash do not apply to the tuned model.
        manifest: dict[str, Any] = {
            key: value
            for key, value in self.base_model.manifest.items()
            if key not in ("parity", "sha256")
        }
        recipe = manifest["recipe"]
        description = f"The model {recipe['name']}, tuned on {len(self.rows):,} rated edits."
        return manifest | {
            "recipe": recipe | {"description": description},
            "tunings": [*manifest.get("tunings", []), summary],
        }

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.base_model, self.tensor_names)


def is_tuned_run(directory: Path) -> bool:
    """Return whether `directory` contains a finished run of `tune`."""
    return (directory / TUNING_FILENAME).is_file()


def hash_edits(rows: Sequence[LabeledExample]) -> str:
    """Hash the set of edits in `rows`, to recognize the rows that a model was tuned on."""
    return compute_digest(sorted({serialization.serialize_edit(row.edit) for row in rows}))


def tune_model(model: str | Path, ratings: DatasetSplits, directory: Path) -> TunedRun:
    """Tune `model`, a name or a path, on `ratings.train`, or reopen that run in `directory`.

    Raises:
        InputError: The model is a blend, the ratings are too few or one is too long, or
            `directory` contains other files or another run.
        ModelError: The model cannot be loaded.
    """
    base_model = ModelDirectory(model)
    if base_model.is_blend:
        raise InputError(f"model {model} is a blend; expected a single model, such as large")
    rows = _average_duplicate_edits(ratings.train)
    if (headline_count := count_headlines(rows)) < MIN_HEADLINE_COUNT:
        raise InputError(
            f"cross-validation requires ratings of at least {MIN_HEADLINE_COUNT} different "
            f"headlines; got {headline_count}"
        )

    def read_identity() -> RunIdentity | None:
        run = TunedRun(directory) if is_tuned_run(directory) else None
        return (run.fingerprint, run.base_model.manifest_sha256) if run else None

    identity = ratings.compute_fingerprint(), base_model.manifest_sha256
    partial_filenames = _BASE_MODEL_DIRNAME, _WEIGHTS_FILENAME
    with lock_run_directory(directory, identity, read_identity, partial_filenames) as is_finished:
        if not is_finished:
            extractor = FeatureExtractor(base_model)
            try:
                selection = select_level(extractor, rows)
            except EditTooLongError as error:
                location = ratings.source_locations.get(error.edit, "ratings")
                raise InputError(f"{location}: {error}") from None
            _write_run(directory, base_model, ratings, rows, extractor.tensor_names, selection)
    return TunedRun(directory)


def _average_duplicate_edits(rows: Sequence[LabeledExample]) -> list[LabeledExample]:
    """Return one row per edit, because a file can have one row per judge."""
    rows_by_edit: dict[Edit, list[LabeledExample]] = {}
    for row in rows:
        rows_by_edit.setdefault(row.edit, []).append(row)
    return [
        group[0] if len(group) == 1 else LabeledExample(edit, fmean(get_scores(group)))
        for edit, group in sorted(rows_by_edit.items())
    ]


def _copy_model(model: ModelDirectory, target: Path) -> None:
    """Copy the manifest and every file that it lists, including an auxiliary model's."""
    for name in model.manifest["files"]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(target / name, model.read(name))
    write_atomic(target / MANIFEST_FILENAME, json.dumps(model.manifest, indent=1))


def _write_run(
    directory: Path,
    base_model: ModelDirectory,
    ratings: DatasetSplits,
    rows: list[LabeledExample],
    tensor_names: FeatureTensorNames,
    selection: SelectionResult,
) -> None:
    _copy_model(base_model, directory / _BASE_MODEL_DIRNAME)
    correction, classifier = selection.correction, selection.correction.classifier
    np.savez(
        directory / _WEIGHTS_FILENAME,
        weights=classifier.weights,
        biases=classifier.biases,
        tastes=correction.category_offsets,
        head=correction.head,
    )
    stored: _StoredTuning = {
        "model": base_model.manifest_sha256,
        "fingerprint": ratings.compute_fingerprint(),
        "sources": list(ratings.sources),
        "level": selection.level,
        "trials": {
            level: (result.rmse, (result.change.value, result.change.low, result.change.high))
            for level, result in selection.level_results.items()
        },
        "taps": (tensor_names.head, tensor_names.states),
        "fade": correction.gate_range,
        "offset": correction.offset,
        "slope": correction.slope,
        "kinds": classifier.names,
        "rows": rows,
        "untouched": selection.base_scores.tolist(),
        "predicted": selection.predicted.tolist(),
    }
    # Written last, because it marks the run as finished.
    serialization.write_json(directory / TUNING_FILENAME, _StoredTuning, stored)
