"""Stores a model as LoRA adapters only, and rebuilds it from them and the Hub's base weights.

An adapter bundle is a directory with `stored.json` and one PEFT subdirectory per member.
"""

import dataclasses
import json
import logging
import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from funny_export import parity
from funny_export.export import (
    create_member_names,
    fit_blend,
    verify_and_finalize,
    write_unverified,
)
from funny_export.model_writer import (
    add_auxiliary_model,
    create_blend_manifest,
    stage_model_directory,
    write_manifest_and_card,
)
from funny_runtime import InputError
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.manifest import Manifest
from funny_runtime.suggest.lexicon import list_lexicon_words
from funny_runtime.text.edits import Edit, parse_edit
from funny_runtime.utils.atomic_write import create_directory_atomic
from funny_train.families import transformer
from funny_train.families.model import TrainedModel
from funny_train.filenames import BUNDLE_FILENAME
from funny_train.recipe import TransformerRecipe, validate_recipe
from funny_train.run.bundle import BUNDLE_FORMAT_VERSION, AdapterBundle
from funny_train.run.directory import DevPredictions, Run, RunMetadata

_EDITS_PER_PROBE_HEADLINE = 4
_MEASURED_KEYS = ("dev", "percentiles", "parity")
# The project's bundles get `fit` and `sensitive` from a bundled model. The value says whether that
# model also scores junk, which `best` was not trained on.
_AUXILIARY_MODEL = "default"
_OVERRIDES_JUNK = {"adapters/best": True, "adapters/large": False}

_logger = logging.getLogger(__name__)


class _AdapterRun(Run):
    """A run whose weights are base weights plus adapters, and whose only rows are the probes."""

    def __init__(self, adapter_dir: Path, metadata: RunMetadata, probes: list[Edit]) -> None:
        self.directory, self.metadata = adapter_dir, metadata
        self.recipe = validate_recipe(metadata.recipe)
        self.rows = DevPredictions(dev=[], predicted=[], seen=[], sample=probes)

    @cached_property
    def model(self) -> TrainedModel:
        recipe = cast(TransformerRecipe, self.recipe)
        _logger.info("%s: loading %s and applying the adapters", recipe.name, recipe.encoder)
        model = transformer.load_from_adapters(recipe, self.directory)
        _logger.info("%s: building the graph", recipe.name)
        return model


def save_adapter_bundle(runs: Sequence[Run], bundle_dir: Path, output_dir: Path) -> Manifest:
    """Store the adapters of `runs` in the new `bundle_dir`, and build `output_dir` from them.

    The stored dev metrics and probe scores are measured on that build.
    """
    if bundle_dir.exists():
        raise InputError(f"{bundle_dir} exists; choose a new directory for the adapters")
    first, second = bundle_dir.resolve(), output_dir.resolve()
    if first.is_relative_to(second) or second.is_relative_to(first):
        raise InputError(
            f"the adapters and the model need separate directories, got {bundle_dir} and "
            f"{output_dir}"
        )
    probes = _create_probes()
    members, models = {}, {}
    with (
        create_directory_atomic(bundle_dir) as bundle_staging_dir,
        stage_model_directory(output_dir) as staging_dir,
    ):
        for name, run in zip(create_member_names(runs), runs, strict=True):
            if not isinstance(run.recipe, TransformerRecipe):
                raise InputError(f"{run.directory} has no adapters: it is not a transformer run")
            adapter_dir = bundle_staging_dir / name
            transformer.save_adapter_weights(run.recipe, run.directory, adapter_dir)
            facts = {key: value for key, value in run.metadata.facts.items() if key != "curve"}
            metadata = dataclasses.replace(run.metadata, facts=facts)
            model_dir = staging_dir / name if len(runs) > 1 else staging_dir
            manifest = write_unverified(_AdapterRun(adapter_dir, metadata, probes), model_dir)
            models[name] = verify_and_finalize(run, model_dir, manifest, from_adapters=True)
            manifest = models[name].manifest
            members[name] = {
                "record": dataclasses.asdict(metadata),
                "measured": _select_measurements(manifest),
                "probe_scores": parity.score_edits(model_dir, probes).scores.round(4).tolist(),
            }
        content: dict[str, Any] = {
            "format": BUNDLE_FORMAT_VERSION,
            "probes": probes,
            "members": members,
        }
        if len(runs) > 1:
            manifest = fit_blend(staging_dir, bundle_dir.name, models, runs[0].rows.dev)
            content["blend"] = {
                "name": bundle_dir.name,
                "weights": [member["weight"] for member in manifest["members"]],
                "intercept": manifest["intercept"],
                "measured": _select_measurements(manifest),
            }
        (bundle_staging_dir / BUNDLE_FILENAME).write_bytes(json.dumps(content).encode() + b"\n")
    return manifest


def build_from_adapters(bundle_dir: Path, output_dir: Path) -> Manifest:
    """Build the model in `bundle_dir`, if each member reproduces its stored probe scores."""
    bundle = AdapterBundle(bundle_dir)
    probes, blend = bundle.probes, bundle.blend
    manifests = {}
    with stage_model_directory(output_dir) as staging_dir:
        for name, member in bundle.members.items():
            model_dir = staging_dir / name if blend else staging_dir
            run = _AdapterRun(bundle_dir / name, bundle.records[name], probes)
            manifest = write_unverified(run, model_dir) | member["measured"]
            _logger.info("%s: verifying the stored scores", name)
            parity.verify_probe_scores(model_dir, probes, np.array(member["probe_scores"]))
            manifests[name] = write_manifest_and_card(model_dir, manifest)
        if blend:
            parameters = (blend["name"], manifests, blend["weights"], blend["intercept"])
            manifest = create_blend_manifest(staging_dir, *parameters) | blend["measured"]
        overrides_junk = _OVERRIDES_JUNK.get("/".join(bundle_dir.absolute().parts[-2:]))
        if overrides_junk is not None:
            auxiliary = ModelDirectory(_AUXILIARY_MODEL)
            manifest = add_auxiliary_model(staging_dir, manifest, auxiliary, overrides_junk)
        return write_manifest_and_card(staging_dir, manifest)


def _select_measurements(manifest: Mapping[str, Any]) -> dict[str, Any]:
    return {key: manifest[key] for key in _MEASURED_KEYS if key in manifest}


def _create_probes() -> list[Edit]:
    """Create synthetic edits that calibrate and verify a build, so that it needs no data set."""
    headlines = Path(__file__).with_name("probes.txt").read_text("utf-8").splitlines()
    rng = random.Random(0)
    return [
        parse_edit(headline, word)
        for headline in headlines
        for word in rng.sample(list_lexicon_words(), _EDITS_PER_PROBE_HEADLINE)
    ]
