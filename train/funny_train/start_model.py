"""Resolves a recipe's `start_from` to a model directory."""

from contextlib import suppress

from funny_runtime import InputError, ModelError
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.registry import BUNDLED_MODELS_DIR, get_cached_model_dir

_HASH_PREFIX = "sha256:"


def find_start_model(reference: str) -> ModelDirectory:
    """Open a model by name, by path, or by `sha256:` and the hash in its manifest.

    A hash is looked up among the bundled models and those in the user's cache.
    """
    if not reference.startswith(_HASH_PREFIX):
        return ModelDirectory(reference)
    cache_dir = get_cached_model_dir("")
    for path in sorted([*BUNDLED_MODELS_DIR.glob("*/"), *cache_dir.glob("*/")]):
        with suppress(ModelError):
            if _HASH_PREFIX + (model := ModelDirectory(path)).manifest_sha256 == reference:
                return model
    raise InputError(
        f"start_from={reference!r} matches no bundled model and none in {cache_dir}; copy that "
        "model's directory there (docs/distillation.md shows how for the built-in recipes)"
    )
