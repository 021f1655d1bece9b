"""Grid or random hyperparameter search. Each trial is a run directory, so a search resumes."""

import csv
import io
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w
from scipy import stats
from sklearn.model_selection import ParameterGrid, ParameterSampler

from funny_runtime import FunnyError, InputError
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.data.dataset import DatasetSplits, compute_digest
from funny_train.filenames import METADATA_FILENAME
from funny_train.fit import fit
from funny_train.recipe import Recipe, apply_overrides, parse_setting, serialize_recipe
from funny_train.run.directory import Run

_NUMBER_PATTERN = r"(\d+(?:\.\d+)?(?:e-?\d+)?)"
_RANGE_PATTERN = re.compile(rf"{_NUMBER_PATTERN}\.\.{_NUMBER_PATTERN}")

_logger = logging.getLogger(__name__)


def run_search(
    recipe: Recipe,
    space: Sequence[str],
    trial_count: int | None,
    data: DatasetSplits,
    output_directory: Path,
) -> Run:
    """Fit `recipe` at points of a search space, and return the run with the lowest dev RMSE.

    Args:
        recipe: The base recipe.
        space: One item per setting: `key=[1,2]`, or in a random search also `key=0.1..10`.
        trial_count: The number of random points, or None for the full grid.
        data: The train and dev rows.
        output_directory: Receives the trials' run directories, `trials.csv` and `best.toml`.

    Raises:
        InputError: A setting or one of its values is invalid.
        FunnyError: Every trial failed.
    """
    if recipe.teachers:
        raise InputError(f"recipe {recipe.name!r} has teachers; a search requires one without")
    specifications = dict(map(parse_setting, space))
    if len(specifications) < len(space):
        raise InputError(f"the search space {list(space)} repeats a setting; expected each once")
    settings = serialize_recipe(recipe)
    distributions = {
        key: _parse_distribution(key, specification, settings.get(key), bool(trial_count))
        for key, specification in specifications.items()
    }
    points = _generate_points(distributions, trial_count, recipe.seed)
    # Validate every recipe before the first trial starts.
    trial_recipes = [apply_overrides(settings, point) for point in points]

    best_run = None
    for number, (point, trial_recipe) in enumerate(zip(points, trial_recipes, strict=True), 1):
        label = f"trial {number} of {len(points)}, {json.dumps(point)}"
        # Stored searches resume by this name. It depends on the order of the recipe's fields.
        digest = compute_digest([serialize_recipe(trial_recipe, defaults=False)])
        try:
            run = fit(trial_recipe, data, output_directory / f"trial-{digest[:8]}")
        except FunnyError as error:
            _logger.info(f"{label}: failed: {error}")
            continue
        _logger.info(f"{label}: dev RMSE {_get_dev_rmse(run):.4f}")
        best_run = _write_summary(output_directory, run, list(point))
    if not best_run:
        raise FunnyError(f"all {len(points)} trials failed")
    return best_run


def _generate_points(
    distributions: dict[str, Any], trial_count: int | None, seed: int
) -> list[dict[str, Any]]:
    if not trial_count:
        return list(ParameterGrid(distributions))
    if all(isinstance(choices, list) for choices in distributions.values()):
        trial_count = min(trial_count, len(ParameterGrid(distributions)))
    return [
        {key: value.item() if hasattr(value, "item") else value for key, value in point.items()}
        for point in ParameterSampler(distributions, trial_count, random_state=seed)
    ]


def _parse_distribution(key: str, value: Any, base_value: Any, allow_range: bool) -> Any:
    """Return a list unchanged, and a range as an integer, uniform or log-uniform distribution."""
    if isinstance(value, list) and value:
        return value
    match = _RANGE_PATTERN.fullmatch(value) if allow_range and isinstance(value, str) else None
    if not match or (low := float(match[1])) >= (high := float(match[2])):
        raise InputError(
            f"{key}={value!r}: expected a list such as [1,2] or, with a number of trials, "
            "an increasing range such as 0.1..10"
        )
    if not isinstance(base_value, float) and match[1].isdigit() and match[2].isdigit():
        return stats.randint(int(low), int(high) + 1)
    return stats.loguniform(low, high) if low else stats.uniform(0, high)


def _write_summary(directory: Path, latest_run: Run, searched_keys: list[str]) -> Run:
    """Rank all finished trials in `directory` that have the same dev rows, and return the best."""
    runs = [Run(path.parent) for path in sorted(directory.glob(f"trial-*/{METADATA_FILENAME}"))]
    runs = sorted((run for run in runs if run.rows.dev == latest_run.rows.dev), key=_get_dev_rmse)
    varied_keys = [
        key
        for key, value in latest_run.metadata.recipe.items()
        if key in searched_keys or any(run.metadata.recipe.get(key) != value for run in runs)
    ]
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["run", "dev_rmse", *varied_keys])
    for run in runs:
        values = map(run.metadata.recipe.get, varied_keys)
        writer.writerow([run.directory.name, f"{_get_dev_rmse(run):.5f}", *values])
    write_atomic(directory / "trials.csv", buffer.getvalue())
    write_atomic(directory / "best.toml", tomli_w.dumps(runs[0].metadata.recipe))
    return runs[0]


def _get_dev_rmse(run: Run) -> float:
    return run.metadata.dev["rmse"] or 0.0
