"""Escapes CSV and TSV cells so that a spreadsheet does not evaluate them as formulas.

A spreadsheet that assumes another delimiter also ignores the file's quotes. It then starts a new
cell after each such delimiter and each line break, so those positions are escaped too.
"""

import re
from collections.abc import Sequence

# OWASP's formula prefixes, plus the full-width forms that East Asian spreadsheets accept.
_PREFIXES = "=+-@＝＋－＠"
_SEPARATORS = ",;\t\r\n"

_PREFIX = f"[{re.escape(_PREFIXES)}]"
_FORMULA_START = re.compile(rf"[\t\r]|\s*{_PREFIX}")
_NUMBER = re.compile(r" *[+-](?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%? *")
# For each delimiter: another separator that is followed by a formula prefix.
_FORMULA_AFTER_SEPARATOR = {
    ",": re.compile(rf'([;\t\r\n])(?=(?:[^\S\t\r\n]|")*{_PREFIX})'),
    "\t": re.compile(rf'([;,\r\n])(?=(?:[^\S\r\n]|")*{_PREFIX})'),
}
_ESCAPE = re.compile(
    rf"^'(?=[\t\r]|(?:\s[\s']*)?{_PREFIX})"
    rf"""|(?<=[{_SEPARATORS}])'(?=[\s"]*{_PREFIX})"""
)
_POSSIBLE_ESCAPE = re.compile(rf"""'(?:[\t\r]|[\s"]*{_PREFIX})""")


def escape_formula(cell: str, delimiter: str = ",") -> str:
    """Insert an apostrophe at each position of `cell` where a formula could start."""
    if _FORMULA_START.match(cell) and not _NUMBER.fullmatch(cell):
        cell = "'" + cell
    return _FORMULA_AFTER_SEPARATOR[delimiter].sub(r"\1'", cell)


def escape_formulas(cells: Sequence[str], delimiter: str) -> Sequence[str]:
    """Apply `escape_formula` to a column, skipping the cells that substring tests rule out."""
    joined = "".join(cells)
    if not any(character in joined for character in _PREFIXES + "\t\r"):
        return cells
    escaped = [
        escape_formula(c, delimiter) if c and (c[0] in _PREFIXES or c[0].isspace()) else c
        for c in cells
    ]
    for separator in _SEPARATORS.replace(delimiter, ""):
        if separator in joined:
            escaped = [
                escape_formula(cell, delimiter) if separator in cell and cell is result else result
                for cell, result in zip(cells, escaped, strict=True)
            ]
    return escaped


def unescape_formulas(cells: Sequence[str]) -> Sequence[str]:
    """Invert `escape_formulas`, so that scoring an output file gives the same scores."""
    if not _POSSIBLE_ESCAPE.search("\0".join(cells)):
        return cells
    return [_ESCAPE.sub("", cell) if _POSSIBLE_ESCAPE.search(cell) else cell for cell in cells]
