"""Exports runs as a model directory, atomically and only if the result matches the runs."""

import importlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from funny_export import parity
from funny_export.model_writer import (
    add_dev_metrics,
    create_blend_manifest,
    stage_model_directory,
    write_manifest_and_card,
    write_model,
)
from funny_runtime import InputError
from funny_runtime.model.manifest import Manifest
from funny_runtime.types import FloatArray
from funny_train.data.dataset import LabeledExample
from funny_train.run.directory import Run


class VerifiedModel(NamedTuple):
    """The manifest of a model that passed the parity check, and its scores on the dev rows."""

    manifest: Manifest
    dev_scores: FloatArray


def export_run(run: Run, output_dir: Path, precision: str | None = None) -> Manifest:
    """Export `run` and return the manifest. `precision` defaults to the fastest it supports."""
    with stage_model_directory(output_dir) as staging_dir:
        return _export_verified(run, staging_dir, precision).manifest


def export_blend(runs: Sequence[Run], output_dir: Path, precision: str | None = None) -> Manifest:
    """Export `runs` as one model, with weights fitted on their dev rows."""
    names = create_member_names(runs)
    with stage_model_directory(output_dir) as staging_dir:
        members = {
            name: _export_verified(run, staging_dir / name, precision)
            for name, run in zip(names, runs, strict=True)
        }
        return fit_blend(staging_dir, output_dir.resolve().name, members, runs[0].rows.dev)


def create_member_names(runs: Sequence[Run]) -> list[str]:
    """Return a distinct subdirectory name for each of `runs`, which must share their dev rows."""
    for run in runs[1:]:
        if run.rows.dev != runs[0].rows.dev:
            raise InputError(f"{runs[0].directory} and {run.directory} have different dev rows")
    names = [re.sub("[^a-z0-9]+", "-", run.recipe.name.lower())[:40].strip("-") for run in runs]
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{name or 'member'}-{number}" for number, name in enumerate(names, 1)]


def write_unverified(run: Run, model_dir: Path, precision: str | None = None) -> Manifest:
    """Convert `run` and write it into `model_dir`, without a parity check."""
    # Imported on demand, since each family's libraries take seconds to load.
    exporter = importlib.import_module(f"funny_export.families.{run.recipe.family}")
    precisions = exporter.list_precisions(run)
    if precision and precision not in precisions:
        raise InputError(
            f"precision must be {' or '.join(precisions)} for {run.directory}, got {precision!r}"
        )
    precision = precision or precisions[0]
    return write_model(model_dir, run, exporter.convert_run(run, precision), precision)


def verify_and_finalize(
    run: Run, model_dir: Path, manifest: Manifest, from_adapters: bool = False
) -> VerifiedModel:
    """Compare the model in `model_dir` with `run` on dev, and record the metrics in it."""
    scores, parity_metrics = parity.verify_export(run, model_dir, from_adapters)
    manifest = add_dev_metrics(manifest, scores, run.rows.dev) | {"parity": parity_metrics}
    return VerifiedModel(write_manifest_and_card(model_dir, manifest), scores)


def fit_blend(
    model_dir: Path, name: str, members: Mapping[str, VerifiedModel], dev: Sequence[LabeledExample]
) -> Manifest:
    """Fit weights on `dev` for the `members` in `model_dir`, and write the blend's manifest."""
    from funny_train.distill.blend import Blend  # scikit-learn takes a second to import.

    scores = np.stack([member.dev_scores for member in members.values()], axis=1)
    blend = Blend(scores, dev)
    if not blend.weights.any():
        raise InputError("none of these runs predicts the dev rows better than a constant")
    manifests = {dirname: member.manifest for dirname, member in members.items()}
    weights = blend.weights.tolist()
    manifest = create_blend_manifest(model_dir, name, manifests, weights, blend.intercept)
    return write_manifest_and_card(model_dir, add_dev_metrics(manifest, blend(scores), dev))


def _export_verified(run: Run, model_dir: Path, precision: str | None) -> VerifiedModel:
    return verify_and_finalize(run, model_dir, write_unverified(run, model_dir, precision))
