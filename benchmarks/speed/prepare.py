"""Builds the files that each backend loads, and caches them by a hash of their inputs."""

import dataclasses
import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import funny_export
from benchmarks.speed.baselines import conversion
from benchmarks.speed.config import BRIEFLY_FITTED_MODELS, BUNDLED_MODELS, CONFIGS
from benchmarks.speed.environment import ROOT
from benchmarks.speed.workspace import Workspace
from funny_export.export import export_run
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.utils.atomic_write import create_directory_atomic
from funny_train.filenames import METADATA_FILENAME
from funny_train.fit import fit
from funny_train.recipe import NeuralRecipe, TransformerRecipe, load_recipe
from funny_train.run.directory import Run

_BRIEF_FIT_ROW_COUNT = 128

_logger = logging.getLogger(__name__)


class PreparedModel(NamedTuple):
    """The directories that the runtime and the baselines load."""

    model_dir: Path
    baseline_dir: Path


def prepare_model(workspace: Workspace, name: str) -> PreparedModel:
    """Build whichever files of the model `name` are missing or out of date."""
    cache_dir = workspace.directory / name
    cache_dir.mkdir(exist_ok=True)
    if name in BUNDLED_MODELS:
        model = ModelDirectory(name)
        model_dir, key = model.path, model.manifest_sha256
        convert = partial(conversion.convert_bundled_model, model)
    elif name in BRIEFLY_FITTED_MODELS:
        run_dir = cache_dir / "run"
        if not (run_dir / METADATA_FILENAME).exists():
            _fit_briefly(workspace, name, run_dir)
        key = _compute_hash([run_dir / METADATA_FILENAME])
        export_key = _compute_hash(Path(funny_export.__file__).parent.rglob("*.py"), key)
        model_dir = _build_cached(
            cache_dir / "model", export_key, lambda d: export_run(Run(run_dir), d)
        )
        convert = partial(conversion.convert_run, run_dir)
    else:
        model_dir, bundle_dir = ModelDirectory(name).path, ROOT / "adapters" / name
        key = _compute_hash(bundle_dir.rglob("*.safetensors"))
        convert = partial(conversion.convert_adapter_bundle, bundle_dir)
    if not CONFIGS[name].baselines:
        return PreparedModel(model_dir, cache_dir)
    key = _compute_hash([], key, conversion.has_vnni())  # Quantization depends on the processor.
    return PreparedModel(model_dir, _build_cached(cache_dir / "baseline", key, convert))


def _fit_briefly(workspace: Workspace, name: str, run_dir: Path) -> None:
    """Fit a model of the recipe's shape. A word model needs every row, for its vocabulary."""
    _logger.info("%s: fitting briefly", name)
    recipe, data = load_recipe(name), workspace.data
    if isinstance(recipe, TransformerRecipe):
        data = dataclasses.replace(data, train=data.train[:_BRIEF_FIT_ROW_COUNT])
    if isinstance(recipe, NeuralRecipe):
        recipe = dataclasses.replace(recipe, epochs=1)
    fit(recipe, dataclasses.replace(data, dev=data.dev[:_BRIEF_FIT_ROW_COUNT]), run_dir)


def _build_cached(prefix: Path, key: str, build: Callable[[Path], object]) -> Path:
    """Return the directory `prefix.key`. If it is missing, build it and delete older ones."""
    directory = prefix.with_name(f"{prefix.name}.{key[:12]}")
    if not directory.exists():
        _logger.info("%s: building %s", prefix.parent.name, directory.name)
        for stale_dir in prefix.parent.glob(f"{prefix.name}.{'[0-9a-f]' * 12}"):
            shutil.rmtree(stale_dir)
        with create_directory_atomic(directory) as staging_dir:
            build(staging_dir)
    return directory


def _compute_hash(paths: Iterable[Path], *settings: object) -> str:
    digest = hashlib.sha256(json.dumps(settings).encode())
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()
