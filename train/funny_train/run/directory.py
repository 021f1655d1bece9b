"""A run directory, which `fit` writes and export, distillation and the report read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from funny_runtime import InputError
from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.data.encoding import encode_edits
from funny_train.families.model import TrainedModel
from funny_train.families.registry import load_family
from funny_train.filenames import METADATA_FILENAME, ROWS_FILENAME
from funny_train.recipe import validate_recipe
from funny_train.run import serialization
from funny_train.run.serialization import read_json, wrap_read_errors, write_json


@dataclass(frozen=True)
class RunMetadata:
    """The content of `run.json`. `calibration` is the slope and intercept for the raw score."""

    recipe: Annotated[dict[str, Any], Field(alias="recipe")]
    data: Annotated[dict[str, Any], Field(alias="data")]
    calibration: Annotated[list[float], Field(alias="calibration", min_length=2, max_length=2)]
    grade_shares: Annotated[list[float], Field(alias="grade_shares", min_length=4, max_length=4)]
    dev: Annotated[dict[str, int | float | None], Field(alias="dev")]
    facts: Annotated[dict[str, Any], Field(alias="facts")]
    libraries: Annotated[dict[str, str], Field(alias="libraries")]


@dataclass(frozen=True)
class DevPredictions:
    """The content of `rows.json`: scored dev rows, and training edits for int8 calibration.

    `seen` is true for each dev row whose replacement occurs in the training rows.
    """

    dev: Annotated[list[serialization.StoredExample], Field(alias="dev")]
    predicted: Annotated[list[float], Field(alias="predicted")]
    seen: Annotated[list[bool], Field(alias="seen")]
    sample: Annotated[list[serialization.StoredEdit], Field(alias="sample")]


class Run:
    """A finished run. Opening an unfinished or corrupt one raises `InputError`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        if not (directory / METADATA_FILENAME).is_file():
            raise InputError(f"{directory} is not a finished run: it has no {METADATA_FILENAME}")
        self.metadata = metadata = read_json(directory / METADATA_FILENAME, RunMetadata)
        self.rows = rows = read_json(directory / ROWS_FILENAME, DevPredictions)
        with wrap_read_errors(directory):
            if "rmse" not in metadata.dev or "train_rows" not in metadata.data:
                raise ValueError(f"{METADATA_FILENAME} requires dev.rmse and data.train_rows")
            if not 0 < len(rows.dev) == len(rows.predicted) == len(rows.seen):
                raise ValueError(f"{ROWS_FILENAME} requires one prediction per dev row")
        self.recipe = validate_recipe(metadata.recipe)

    @classmethod
    def save(cls, directory: Path, metadata: RunMetadata, rows: DevPredictions) -> Self:
        """Write the files that make `directory` a finished run, and open it."""
        write_json(directory / ROWS_FILENAME, DevPredictions, rows)
        # Written last, because it marks the run as finished.
        write_json(directory / METADATA_FILENAME, RunMetadata, metadata, indent=1)
        return cls(directory)

    @cached_property
    def model(self) -> TrainedModel:
        """The trained model, loaded on first use."""
        family = load_family(self.recipe)
        with wrap_read_errors(self.directory):
            return family.load(self.recipe, self.directory)

    def score(self, edits: Sequence[Edit], use_bf16: bool = False) -> FloatArray:
        """Score edits from 0 to 3, optionally in bf16 where the hardware supports it."""
        raw_scores = self.model.predictor.predict(
            encode_edits(edits, self.model.input_encoder), use_bf16
        )
        return apply_calibration(raw_scores, self.metadata.calibration)


def apply_calibration(raw_scores: FloatArray, calibration: Sequence[float]) -> FloatArray:
    """Apply a slope and an intercept to `raw_scores`, and clip the result to the grade range."""
    slope, intercept = calibration
    return clip_to_grade_range(raw_scores * slope + intercept)
