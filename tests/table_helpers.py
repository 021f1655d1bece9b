"""Helpers and synthetic rows for the tests of `funny_runtime.tables`."""

import csv
import io
import json
import tempfile
from functools import cache
from pathlib import Path

from funny_runtime import Scorer
from funny_runtime.tables.readers.detection import open_table
from funny_runtime.tables.schema import ColumnConfig

PAIR_A = ("Judge’s “odd” <ruling/>, again", "hat")
PAIR_B = ("Bank <lends/> to farmers", "sings")


@cache
def get_fast_scorer():
    return Scorer("fast", threads=1)


def read_table(content, encoding="utf-8", **config):
    """Return the reader for `content` (text or bytes) and its rows."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, encoding, ColumnConfig(**config)) as table:
            return table, list(table)


def read_cells(content):
    """Return the cells of each valid row, and the error message of each invalid row."""
    return [row.error or row.cells for row in read_table(content)[1]]


def read_edits(content, **options):
    table, rows = read_table(content, **options)
    return [row.error or table.edit_columns[0].parse_row(row.cells) for row in rows]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def score_to_records(source, **options):
    """Score `source` and return the output rows as dicts."""
    with tempfile.TemporaryDirectory() as directory:
        get_fast_scorer().score_file(source, output := Path(directory, "out.json"), **options)
        return json.loads(output.read_text())
