"""Fits a student to its teachers' labels, or the sensitive teacher to the stored labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from funny_runtime import InputError
from funny_train.data.attribution import SENSITIVE_LABELS, WORDNET
from funny_train.data.dataset import DatasetSplits, compute_digest
from funny_train.data.sensitive import load_sensitive_labels
from funny_train.distill.stream import StudentStream
from funny_train.distill.targets import TargetBuilder
from funny_train.distill.teachers import RecipeTeacher, open_teacher
from funny_train.distill.transfer import TransferSet, compute_headlines_hash
from funny_train.filenames import CHECKPOINT_FILENAME, METADATA_FILENAME
from funny_train.fit import fit, select_training_rows
from funny_train.migrations import resolve_student_fingerprint
from funny_train.recipe import Recipe, TransformerRecipe, load_recipe
from funny_train.run.directory import Run
from funny_train.run.lock import read_run_fingerprint

_CACHE_DIRNAME = "readings"


def distill(
    recipe: Recipe,
    data: DatasetSplits,
    headline_sets: Mapping[str, Sequence[str]],
    scores_dir: Path,
    runs_dir: Path,
    run_dir: Path,
) -> Run:
    """Fit, resume or reopen the student in `run_dir`.

    Args:
        recipe: The student, or a recipe with `sensitive_loss` and no teachers.
        data: The rated rows.
        headline_sets: Plain headlines, by the key of their source.
        scores_dir: The store of teachers' scores and of the sensitive labels.
        runs_dir: Where teachers are fitted and their labels are cached.
        run_dir: The run directory to write.
    """
    labels, labeled_data = None, data
    if getattr(recipe, "sensitive_loss", 0):
        training_headlines = (row.edit.original for row in data.train)
        labels = load_sensitive_labels(
            scores_dir, chain(training_headlines, *headline_sets.values())
        )
        labeled_data = replace(data, sensitive_labels=labels)
        labeled_data = labeled_data.add_sources([*headline_sets, SENSITIVE_LABELS])
        if not recipe.teachers:
            return fit(recipe, labeled_data, run_dir)
    if not recipe.teachers:
        raise InputError(f"{recipe.name} names no teachers; use `funny-train fit`")

    teachers = {name: open_teacher(name, data, scores_dir, runs_dir) for name in recipe.teachers}
    if name := getattr(recipe, "sensitive_from", None):
        classifier = load_recipe(name)
        if not getattr(classifier, "sensitive_loss", 0) or name in teachers:
            raise InputError(
                f"sensitive_from={name!r} must name a recipe that has a sensitive_loss and is not "
                "among teachers"
            )
        teachers[name] = RecipeTeacher(classifier, labeled_data, scores_dir, runs_dir)
    inherited = [key for teacher in teachers.values() for key in teacher.sources]
    student_data = labeled_data.add_sources([*headline_sets, WORDNET, *inherited])
    student_data = replace(student_data, train=select_training_rows(recipe, data.train))

    # Every rated row is a slot to imitate, whatever `funlines` says about the judges' labels.
    transfer_set = TransferSet(recipe, data, headline_sets, scores_dir, labels)
    builder = TargetBuilder(recipe, data, transfer_set, teachers, runs_dir / _CACHE_DIRNAME)
    stream = StudentStream(recipe, student_data, transfer_set, builder)
    if isinstance(recipe, TransformerRecipe):
        student_data = replace(student_data, student_rows=stream)
    else:
        student_data = replace(student_data, train=stream.list_examples())

    hashes = [labeled_data.compute_fingerprint(), compute_headlines_hash(headline_sets)]
    has_weights = any(
        (run_dir / name).exists() for name in (CHECKPOINT_FILENAME, METADATA_FILENAME)
    )
    stored = read_run_fingerprint(run_dir) if has_weights else None
    fingerprint = resolve_student_fingerprint(stored, compute_digest(hashes))
    return fit(recipe, student_data, run_dir, fingerprint)
