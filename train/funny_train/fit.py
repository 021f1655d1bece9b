"""From a recipe and labelled rows to a finished run directory."""

import dataclasses
import importlib.metadata
import sys
from pathlib import Path

import numpy as np

from funny_runtime import InputError, __version__
from funny_runtime.metrics import compute_rating_metrics, compute_rmse
from funny_train.data.dataset import (
    DatasetSplits,
    LabeledExample,
    compute_mean_distribution,
    get_edits,
    get_scores,
)
from funny_train.data.encoding import EditTooLongError, encode_edits
from funny_train.families.registry import load_family
from funny_train.filenames import CHECKPOINT_FILENAME, METADATA_FILENAME
from funny_train.migrations import get_manifest_sources
from funny_train.recipe import Recipe, TransformerRecipe, serialize_recipe
from funny_train.run.directory import DevPredictions, Run, RunMetadata, apply_calibration
from funny_train.run.lock import acquire_run_directory
from funny_train.start_model import find_start_model
from funny_train.words.sources import list_required_resources

_SAMPLE_SIZE = 1024
_LIBRARIES = ("numpy", "torch", "transformers", "gensim", "spacy", "nltk", "scikit-learn")


def fit(recipe: Recipe, data: DatasetSplits, run_dir: Path, fingerprint: str | None = None) -> Run:
    """Fit a recipe into a run directory, or resume or reopen the run that is there.

    Args:
        recipe: What to fit.
        data: The rows to fit to and to choose on.
        run_dir: A new or empty directory, or one in which this same run was started.
        fingerprint: Identifies the rows, if that is not `data`'s own fingerprint.

    Returns:
        The finished run.

    Raises:
        InputError: The directory holds other work or is in use, or a row or resource is unusable.
        FunnyError: Training diverged.
    """
    data = dataclasses.replace(data, train=select_training_rows(recipe, data.train))
    if not data.train:
        raise InputError("the recipe leaves no rows to train on")
    fingerprint = fingerprint or data.compute_fingerprint()
    with acquire_run_directory(run_dir, recipe, fingerprint):
        if (run_dir / METADATA_FILENAME).exists():
            return Run(run_dir)
        try:
            return _fit_and_record(recipe, data, fingerprint, run_dir)
        except EditTooLongError as error:
            if error.edit not in data.source_locations:
                raise
            raise InputError(f"{data.source_locations[error.edit]}: {error}") from None


def _fit_and_record(recipe: Recipe, data: DatasetSplits, fingerprint: str, run_dir: Path) -> Run:
    family = load_family(recipe)
    sources = data.add_sources(
        [*list_required_resources(recipe), *_list_inherited_sources(recipe)]
    ).sources
    facts = family.fit(recipe, data, run_dir)
    # Evaluate the saved files, which are what export will read.
    encoder, predictor = family.load(recipe, run_dir)
    raw = predictor.predict(encode_edits(get_edits(data.dev), encoder), use_bf16=True)
    labels = get_scores(data.dev)
    calibration = [1.0, 0.0]
    if recipe.calibrate and np.ptp(raw):
        calibration = np.polyfit(raw, labels, 1).tolist()
        facts["uncalibrated_dev_rmse"] = compute_rmse(raw, labels)
    predicted = apply_calibration(raw, calibration)

    plain_rows = [row for row in data.train if not row.from_funlines] or data.train
    record = RunMetadata(
        recipe=serialize_recipe(recipe),
        data={
            "train_rows": data.student_rows.row_count if data.student_rows else len(data.train),
            "sha256": fingerprint,
            "sources": list(sources),
        },
        calibration=calibration,
        grade_shares=compute_mean_distribution(plain_rows).tolist(),
        dev=compute_rating_metrics(predicted, labels),
        facts=facts,
        libraries=_get_library_versions(),
    )
    words = {row.edit.replacement.casefold() for row in data.train}
    sample = data.sample_edits(_SAMPLE_SIZE, recipe.seed)
    seen = [row.edit.replacement.casefold() in words for row in data.dev]
    run = Run.save(run_dir, record, DevPredictions(data.dev, predicted.tolist(), seen, sample))
    (run_dir / CHECKPOINT_FILENAME).unlink(missing_ok=True)
    return run


def _list_inherited_sources(recipe: Recipe) -> list[str]:
    """List the data sources of the recipe's `start_from` model."""
    if not isinstance(recipe, TransformerRecipe) or not recipe.start_from:
        return []
    return get_manifest_sources(find_start_model(recipe.start_from).manifest["data"])


def select_training_rows(recipe: Recipe, rows: list[LabeledExample]) -> list[LabeledExample]:
    """Apply the recipe's `funlines` setting to `rows`."""
    if recipe.funlines == "skip":
        return [row for row in rows if not row.from_funlines]
    if recipe.funlines == "merge":
        return [row._replace(from_funlines=False) for row in rows]
    return rows


def _get_library_versions() -> dict[str, str]:
    used = [name for name in _LIBRARIES if name.replace("scikit-", "sk") in sys.modules]
    return {"funny-runtime": __version__} | {n: importlib.metadata.version(n) for n in used}
