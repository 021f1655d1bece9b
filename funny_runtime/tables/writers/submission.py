"""Writes the task's `id,pred` file from precomputed scores."""

from collections.abc import Sequence
from pathlib import Path

from funny_runtime.tables.columns import Field, StringColumn, create_number_column
from funny_runtime.tables.writers.output import TableWriter
from funny_runtime.types import FloatArray


def write_submission(path: Path, ids: Sequence[str], scores: FloatArray) -> None:
    """Atomically write one score per id as CSV."""
    with TableWriter(path, "submission").open([Field("id"), Field("pred", float)]) as write_rows:
        if len(ids):
            write_rows([StringColumn(ids), create_number_column(scores)])
