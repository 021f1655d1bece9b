"""Reads an adapter bundle: a model stored as LoRA adapters for base weights on the hub."""

import json
from pathlib import Path
from typing import Any

from funny_runtime import FunnyError, InputError
from funny_runtime.text.edits import Edit
from funny_train.filenames import BUNDLE_FILENAME
from funny_train.run.directory import RunMetadata

BUNDLE_FORMAT_VERSION = 1

_BUNDLES_DIRNAME = "adapters"


class AdapterBundle:
    """The description in a bundle's `stored.json`. Each member has a subdirectory of its name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            description = json.loads((path / BUNDLE_FILENAME).read_bytes())
            if description["format"] > BUNDLE_FORMAT_VERSION:
                raise FunnyError(f"{path} was written by a newer release; upgrade funny-runtime")
            self.probes = [Edit(*probe) for probe in description["probes"]]
            self.members: dict[str, Any] = description["members"]
            self.blend: dict[str, Any] | None = description.get("blend")
            self.records = {name: RunMetadata(**m["record"]) for name, m in self.members.items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path / BUNDLE_FILENAME} is corrupt: {error}") from None


def find_bundle(name: str) -> Path | None:
    """Find bundle `name` in the clone around the working directory, or the one this code is in."""
    for directory in (Path.cwd(), *Path.cwd().parents, Path(__file__).parents[3]):
        if (directory / _BUNDLES_DIRNAME / name / BUNDLE_FILENAME).is_file():
            return directory / _BUNDLES_DIRNAME / name
    return None
