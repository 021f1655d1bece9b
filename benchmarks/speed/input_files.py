"""Writes the files that the timed commands read."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow
import pyarrow.parquet
import xlsxwriter

from benchmarks.speed.workspace import Pairs

_COLUMNS = ("original", "edit", "meanGrade")


def write_csv(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    """Write `rows` of a headline, an edit and optionally a mean grade, and return `path`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([_COLUMNS[: len(rows[0])], *rows])
    return path


def write_every_format(directory: Path, pairs: Pairs) -> dict[str, Path]:
    """Write `pairs` in each supported format, and return the paths by format name."""
    suffixes = {"CSV": "csv", "JSON Lines": "jsonl", "Parquet": "parquet", "workbook": "xlsx"}
    paths = {name: directory / f"rows.{suffix}" for name, suffix in suffixes.items()}
    write_csv(paths["CSV"], pairs)
    records = [dict(zip(_COLUMNS, pair, strict=False)) for pair in pairs]
    paths["JSON Lines"].write_text("".join(json.dumps(r) + "\n" for r in records), "utf-8")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), paths["Parquet"])
    with xlsxwriter.Workbook(paths["workbook"], {"strings_to_formulas": False}) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([_COLUMNS[:2], *pairs]):
            sheet.write_row(row_index, 0, row)
    return paths
