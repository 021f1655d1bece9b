"""Resolves a model name or path to its directory."""

import os
from pathlib import Path

from funny_runtime.errors import InputError, ModelError

BUNDLED_MODELS_DIR = Path(__file__).parent.parent / "models"
# Too large to bundle: `funny-export` builds each of these into the user's cache.
BUILDABLE_MODEL_NAMES = ("best", "large")


def get_cache_dir() -> Path:
    """Return the directory for this user's downloads and built models."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "funny-runtime"


def get_cached_model_dir(name: str) -> Path:
    """Return the directory in which `funny-export` builds the model `name`."""
    return get_cache_dir() / "models" / name


def list_bundled_models() -> list[str]:
    """Return the names of the models that are included in the package."""
    return sorted(path.parent.name for path in BUNDLED_MODELS_DIR.glob("*/manifest.json"))


def resolve_model_path(model: str | os.PathLike[str]) -> Path:
    """Return the directory of a bundled model, a path or a built model, tried in that order."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a name or a path, got {type(model).__name__}")
    if model in list_bundled_models():
        return BUNDLED_MODELS_DIR / model
    # An unrelated directory named `best`, such as a checkpoint, does not shadow the built model.
    if model in BUILDABLE_MODEL_NAMES and not Path(model, "manifest.json").is_file():
        model_dir = get_cached_model_dir(str(model))
        if not model_dir.is_dir():
            raise ModelError(
                f"the model {model!r} has not been built yet; in a clone of the project run: "
                f"pip install '.[train]' && funny-export {model}"
            )
        return model_dir.resolve()
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (pathlib raises for an unknown user)
    if not os.path.isdir(path):  # noqa: PTH112  (pathlib raises for an overlong name)
        names = ", ".join([*list_bundled_models(), *BUILDABLE_MODEL_NAMES])
        raise ModelError(f"there is no model {str(model)!r}; pass a directory or one of {names}")
    return path.resolve()
