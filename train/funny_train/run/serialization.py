"""Reads and writes a run's JSON files. Stored keys and orders are independent of Python names."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, TypeAdapter, ValidationError

from funny_runtime import FunnyError, InputError
from funny_runtime.text.edits import Edit
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.data.dataset import LabeledExample


def serialize_edit(edit: Edit) -> tuple[str, ...]:
    """Return an edit's fields in their stored order."""
    return edit.before, edit.replaced, edit.replacement, edit.after


def _deserialize_edit(values: Sequence[str]) -> Edit:
    return Edit(before=values[0], replaced=values[1], replacement=values[2], after=values[3])


def _serialize_example(row: LabeledExample) -> tuple[Any, ...]:
    return serialize_edit(row.edit), row.score, row.counts, row.from_funlines


def _deserialize_example(values: Sequence[Any]) -> LabeledExample:
    edit = _deserialize_edit(values[0])
    return LabeledExample(edit=edit, score=values[1], counts=values[2], from_funlines=values[3])


StoredEdit = Annotated[Edit, BeforeValidator(_deserialize_edit), PlainSerializer(serialize_edit)]
StoredExample = Annotated[
    LabeledExample, BeforeValidator(_deserialize_example), PlainSerializer(_serialize_example)
]


def read_json[Schema](path: Path, schema: type[Schema]) -> Schema:
    """Read a JSON file as the dataclass or TypedDict `schema`, or raise `InputError`."""
    with wrap_read_errors(path):
        return TypeAdapter(schema).validate_python(json.loads(path.read_bytes()))


def write_json[Schema](
    path: Path, schema: type[Schema], value: Schema, indent: int | None = None
) -> None:
    """Write `value` atomically, with each field under its alias if it has one."""
    stored = TypeAdapter(schema).dump_python(value, by_alias=True)
    write_atomic(path, json.dumps(stored, indent=indent))


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert a failure to deserialize the file or directory `path` to a one-line `InputError`."""
    try:
        yield
    except (FunnyError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each serialization library raises its own exception types.
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc'])) or 'content'}: {first['msg']}"
        raise InputError(f"{path} is corrupt or incomplete ({reason})") from error
