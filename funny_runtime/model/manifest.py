"""The schema of `manifest.json`, and its validation. Unknown keys are allowed."""

import math
from pathlib import PureWindowsPath
from types import UnionType
from typing import Any, NotRequired, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

PERCENTILE_COUNT = 101


class EncoderConfig(TypedDict):
    """How a single model converts text to graph inputs."""

    tokenizer: str
    template: list[str | int]
    mixed_edits: NotRequired[bool]


class Limits(TypedDict):
    """The maximum size of one row."""

    characters: int
    tokens: int


class BlendMember(TypedDict):
    """The subdirectory and the weight of one member of a blend."""

    folder: str
    weight: float


class AuxiliaryConfig(TypedDict):
    """The subdirectory of the auxiliary model, and whether its score is used on junk rows."""

    folder: str
    junk: bool


class Manifest(TypedDict):
    """A single model has `encoder`; a blend has `members` and `intercept`."""

    format: int
    family: str
    precision: str
    limits: Limits
    files: dict[str, str]
    recipe: dict[str, Any]
    sha256: str
    encoder: NotRequired[EncoderConfig]
    members: NotRequired[list[BlendMember]]
    intercept: NotRequired[float]
    auxiliary: NotRequired[AuxiliaryConfig]
    outputs: NotRequired[list[str]]
    seed: NotRequired[int]
    data: NotRequired[dict[str, Any]]
    facts: NotRequired[dict[str, Any]]
    libraries: NotRequired[dict[str, str]]
    dev: NotRequired[dict[str, Any]]
    percentiles: NotRequired[list[float]]
    parity: NotRequired[dict[str, Any]]
    tunings: NotRequired[list[dict[str, Any]]]


class _RecipeSummary(TypedDict):
    name: str
    description: str


def validate_manifest(manifest: Manifest) -> None:
    """Raise a ValueError that names the first key that violates the schema."""
    _validate_value(manifest, Manifest, "")
    _validate_value(manifest["recipe"], _RecipeSummary, "recipe")
    if (key := "intercept" if "members" in manifest else "encoder") not in manifest:
        raise ValueError(f"the key {key} is missing")
    if "members" in manifest and sum(member["weight"] for member in manifest["members"]) <= 0:
        raise ValueError("members must have a positive total weight")
    if "percentiles" in manifest and len(manifest["percentiles"]) != PERCENTILE_COUNT:
        count = len(manifest["percentiles"])
        raise ValueError(f"percentiles must have {PERCENTILE_COUNT} values, got {count}")
    # Windows' rules are the stricter ones: both separators count, and so does a drive.
    for name in manifest["files"]:
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts or "\0" in name:
            raise ValueError(f"files must be paths inside the directory, got {name!r}")


def _validate_value(value: Any, expected: Any, key: str) -> None:
    """Check a JSON value recursively against the annotation `expected`."""
    container = dict if is_typeddict(expected) else get_origin(expected)
    if expected is float:
        is_valid = type(value) in (int, float) and abs(value) < math.inf
    elif isinstance(expected, UnionType):
        is_valid = type(value) in get_args(expected)
    else:
        is_valid = expected is Any or type(value) is (container or expected)
    if not is_valid:
        name = "dict" if container is dict else getattr(expected, "__name__", expected)
        raise ValueError(f"{key} must be of type {name}, got {value!r:.40}")
    if is_typeddict(expected):
        for name, annotation in get_type_hints(expected).items():
            field_key = f"{key}.{name}".lstrip(".")
            if name in value:
                _validate_value(value[name], annotation, field_key)
            elif name in expected.__required_keys__:
                raise ValueError(f"the key {field_key} is missing")
    elif container in (list, dict) and (item_type := get_args(expected)[-1]) is not Any:
        for index, item in value.items() if container is dict else enumerate(value):
            _validate_value(item, item_type, f"{key}[{index!r}]")
