"""Resolves a teacher's name to its stored scores and to the fastest form of its model."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from funny_runtime import InputError
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.registry import BUILDABLE_MODEL_NAMES
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.data.attribution import ALLSIDES, CHAKRABORTY, HUMICROEDIT
from funny_train.data.dataset import DatasetSplits, compute_digest, get_edits
from funny_train.distill.labeling import SCORE, Labeler, TeacherMember
from funny_train.distill.rows import StringTable
from funny_train.distill.store import TeacherScores
from funny_train.families.transformer import load_from_adapters
from funny_train.filenames import METADATA_FILENAME
from funny_train.fit import fit
from funny_train.neural.network import select_device
from funny_train.recipe import (
    Recipe,
    TransformerRecipe,
    load_recipe,
    serialize_recipe,
    validate_recipe,
)
from funny_train.run.bundle import AdapterBundle, find_bundle
from funny_train.run.directory import Run

_EXPORT_DIRNAME = "model"

_log = logging.getLogger(__name__)


def open_teacher(name: str, data: DatasetSplits, scores_dir: Path, runs_dir: Path) -> "Teacher":
    """Open the teacher that a recipe's name or path stands for.

    `best` and `large` are the buildable models, unless `runs_dir` has a run of that name.
    """
    if name not in BUILDABLE_MODEL_NAMES:
        return RecipeTeacher(load_recipe(name), data, scores_dir, runs_dir)
    run_dir = runs_dir / name
    if (run_dir / METADATA_FILENAME).exists() and (recipe := Run(run_dir).recipe).name == name:
        return RecipeTeacher(recipe, data, scores_dir, runs_dir)
    return Teacher(name, data, scores_dir)


class Teacher:
    """`best` or `large`: run from its adapters on a GPU, and from its int8 build on a CPU."""

    # What it learned from besides the caller's data, for its students' cards to credit.
    sources: tuple[str, ...] = (HUMICROEDIT, CHAKRABORTY, ALLSIDES)

    def __init__(self, name: str, data: DatasetSplits, scores_dir: Path) -> None:
        self._name, self._data = name, data
        self.store = TeacherScores(scores_dir, name)
        self.store.validate_data_fingerprint(data.compute_fingerprint())

    def score_split(self, split: str, edits: Sequence[Edit]) -> FloatArray:
        """Return the stored scores of the `dev` or `test` rows, computing them if necessary."""
        if np.isnan(self.store.read_scores(split, edits)).any():
            table = StringTable()
            rows = table.encode_edits(edits)
            scores = Labeler(self.load_members, table).label_rows(rows).labels[:, SCORE]
            for index in np.flatnonzero(np.isnan(scores)).tolist():
                raise InputError(f"{edits[index].marked[:80]!r} is too long for {self._name}")
            self.store.write_scores(split, edits, scores)
        return self.store.read_scores(split, edits)

    def create_labeler(self, table: StringTable, cache_dir: Path) -> Labeler:
        """Create a labeler that loads the model only when it meets rows that are not cached."""
        return Labeler(self.load_members, table, cache_dir, self.compute_cache_key)

    def compute_cache_key(self) -> str:
        """Hash what decides the teacher's labels."""
        if isinstance(source := self._source, ModelDirectory):
            return source.manifest_sha256
        return compute_digest([*source.records.values(), source.blend])

    def load_members(self) -> tuple[list[TeacherMember], float]:
        """Load the teacher's models, and return them with its intercept."""
        if isinstance(source := self._source, ModelDirectory):
            self.store.validate_recipe(source.manifest["recipe"])
            return _load_exported_members(source)
        blend = source.blend or {"weights": [1.0], "intercept": 0.0}
        members = []
        for (name, record), weight in zip(source.records.items(), blend["weights"], strict=True):
            recipe = cast(TransformerRecipe, validate_recipe(record.recipe))
            model = load_from_adapters(recipe, source.path / name)
            members.append(TeacherMember(model, weight, record.calibration))
        return members, blend["intercept"]

    @cached_property
    def _source(self) -> AdapterBundle | ModelDirectory:
        bundle_dir = find_bundle(self._name) if select_device().type == "cuda" else None
        return AdapterBundle(bundle_dir) if bundle_dir else ModelDirectory(self._name)


class RecipeTeacher(Teacher):
    """A teacher that is fitted in `runs_dir` when it first has rows to label."""

    sources = ()

    def __init__(
        self, recipe: Recipe, data: DatasetSplits, scores_dir: Path, runs_dir: Path
    ) -> None:
        super().__init__(recipe.name, data, scores_dir)
        self.recipe, self._run_dir = recipe, runs_dir / recipe.name
        self.store.validate_recipe(serialize_recipe(recipe))

    def compute_cache_key(self) -> str:
        """Hash what decides the teacher's labels. A student's recipe does not name its rows."""
        rows = self._run.metadata.data if self.recipe.teachers else self._data.compute_fingerprint()
        return compute_digest([serialize_recipe(self.recipe), rows])

    def load_members(self) -> tuple[list[TeacherMember], float]:
        """Load the run or, on a CPU, its export if there is one, which is twice as fast."""
        record, export_dir = self._run.metadata, self._run_dir / _EXPORT_DIRNAME
        if select_device().type == "cuda" or not export_dir.exists():
            return [TeacherMember(self._run.model, calibration=record.calibration)], 0.0
        model = ModelDirectory(export_dir)
        if (model.manifest["recipe"], model.manifest["data"]) != (record.recipe, record.data):
            raise InputError(f"{export_dir} was not exported from {self._run_dir}")
        return _load_exported_members(model)

    @cached_property
    def _run(self) -> Run:
        recipe, run_dir = self.recipe, self._run_dir
        _log.info("%s has rows to label; its run is in %s", recipe.name, run_dir)
        if not recipe.teachers:
            return fit(recipe, self._data, run_dir)
        run = Run(run_dir) if (run_dir / METADATA_FILENAME).exists() else None
        if not run or run.recipe != recipe or get_edits(run.rows.dev) != get_edits(self._data.dev):
            raise InputError(f"{recipe.name} is itself a student: distill it into {run_dir} first")
        return run


def _load_exported_members(model: ModelDirectory) -> tuple[list[TeacherMember], float]:
    members = [TeacherMember(member, weight) for member, weight in model.load_members()]
    return members, model.manifest.get("intercept", 0.0)
