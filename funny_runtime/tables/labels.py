"""Parses the label of a row from its mean grade or its individual grades."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from funny_runtime.errors import InputError
from funny_runtime.model.grades import GRADES
from funny_runtime.tables.readers.base import TableReader
from funny_runtime.tables.schema import ColumnConfig, EditColumns

_TASK_JUDGE_COUNT = 5
_MAX_JUDGE_COUNT = 100
# The task's means are rounded to one decimal or more.
_ROUNDING_TOLERANCE = 0.051
_DIGITS = re.compile(r"'?([0-9]+)(?:[.,]0)?")
_DECIMAL = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")


class ScaleError(InputError):
    """A label is outside the scale, which invalidates the labels of all rows."""


class Label(NamedTuple):
    """The mean grade, from 0 to 3, and the number of judges per grade if the table has them."""

    mean: float
    counts: tuple[int, ...] | None


class LabelReader:
    """Parses the label of one edit per row, mapping the table's scale to 0 to 3.

    Attributes:
        column_index: The source of the mean: the label column, or else the `grades` column.
    """

    def __init__(self, table: TableReader, edit_columns: EditColumns) -> None:
        self._name = table.columns.label + edit_columns.suffix
        self._low, self._high = table.columns.scale
        self._grades_index = table.find_column("grades" + edit_columns.suffix)
        index = table.find_column(self._name)
        self._has_means = index is not None
        if index is None and table.columns.label == ColumnConfig.label:
            index = self._grades_index
        if index is None:
            raise InputError(
                f"a column is missing: expected labels in {self._name}; "
                "for another name set label_column"
            )
        self.column_index = index

    def __call__(self, cells: Sequence[str]) -> Label:
        """Return the label of a row. Raises the errors of `parse_mean`."""
        mean = self.parse_mean(cells[self.column_index])
        if self._grades_index is None or (self._low, self._high) != ColumnConfig.scale:
            return Label(mean, None)
        match = _DIGITS.fullmatch(cells[self._grades_index].strip())
        if not match or int(max(match[1])) not in GRADES:
            return Label(mean, None)
        digits = _restore_leading_zeros(match[1], mean) if self._has_means else match[1]
        if abs(sum(map(int, digits)) / len(digits) - mean) > _ROUNDING_TOLERANCE:
            return Label(mean, None)
        return Label(mean, tuple(digits.count(str(grade)) for grade in GRADES))

    def parse_mean(self, cell: str) -> float:
        """Return the mean grade, from 0 to 3, in a cell of the column at `column_index`.

        Raises:
            ScaleError: The label is a number outside the scale.
            InputError: The label is not a number.
        """
        if not self._has_means:
            if not (match := _DIGITS.fullmatch(cell.strip())):
                raise InputError(f"grades must be one digit per judge, got {cell[:40]!r}")
            grades = list(map(int, match[1]))
            for grade in (min(grades), max(grades)):
                self._rescale_label(grade, "the grade")
            return self._rescale_label(sum(grades) / len(grades), "the mean grade")
        text = unicodedata.normalize("NFKC", cell).strip()  # NFKC converts full-width digits.
        if not _DECIMAL.fullmatch(text):
            raise InputError(
                f"{self._name} {text[:40]!r} is not a number from {self._low:g} to {self._high:g}"
            )
        return self._rescale_label(float(text.replace(",", ".")), self._name)

    def _rescale_label(self, label: float, name: str) -> float:
        if not self._low <= label <= self._high:
            raise ScaleError(
                f"{name} {label:g} is outside the scale of {self._low:g} to {self._high:g}; "
                "set `scale` to the range of the labels"
            )
        max_grade = float(GRADES[-1])
        return min((label - self._low) * (max_grade / (self._high - self._low)), max_grade)


def _restore_leading_zeros(digits: str, mean: float) -> str:
    """Pad `digits` to the judge count that `mean` implies. Spreadsheets drop leading zeros."""
    if digits == "0":  # The task's FunLines files store five zeros this way.
        return digits * _TASK_JUDGE_COUNT
    total = sum(map(int, digits))
    return digits.zfill(round(min(total / mean, _MAX_JUDGE_COUNT))) if mean else digits
