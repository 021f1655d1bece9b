"""Maps a recipe's `family` to the module that implements it."""

from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from funny_train.data.dataset import DatasetSplits
from funny_train.families.model import TrainedModel
from funny_train.recipe import Recipe


class Family(Protocol):
    """The interface of a family's module."""

    def fit(self, recipe: Recipe, data: DatasetSplits, directory: Path, /) -> dict[str, Any]:
        """Train a model, save it in `directory`, and return its training metadata."""

    def load(self, recipe: Recipe, directory: Path, /) -> TrainedModel:
        """Load the model that `fit` saved in `directory`."""


def load_family(recipe: Recipe) -> Family:
    """Import the family lazily, because each one's dependencies take seconds to import."""
    return cast(Family, import_module(f"funny_train.families.{recipe.family}"))
