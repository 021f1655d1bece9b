"""Table layouts: which columns hold an edit, detected from the header."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column
from funny_runtime.tables.formula_escaping import unescape_formulas
from funny_runtime.text.edits import (
    Edit,
    find_edit,
    find_tokens,
    has_marker,
    parse_edit,
    parse_plain,
)
from funny_runtime.types import ColumnOptions

# The header must be among this many non-blank lines at the start of a table.
HEADER_SEARCH_LINES = 50
LAYOUT_HINT = (
    "the layouts are original,edit (a headline with one word marked like <this/>, and the new "
    "word), original,replaced,edit (a plain headline, the old word and the new word) and "
    "original,edited (two plain sentences)"
)
RESERVED_COLUMN_KEYS = ("original", "edit", "edited", "replaced", "id", "meangrade", "grades")

_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff]")


@dataclass(frozen=True)
class ColumnConfig:
    """The column names of a table, and the scale of its labels.

    A table of pairs appends 1 and 2 to every name but `id`. Matching ignores case, whitespace,
    `_` and `-`.

    Attributes:
        original: The column of headlines.
        edit: The column of replacement words.
        edited: The column of complete edited headlines.
        replaced: The column of replaced words, for headlines without a marker.
        label: The column of mean grades.
        id: The column of row ids.
        scale: The minimum and maximum label, which are mapped to 0 and 3.
        sheet: The worksheet name, or None for the only worksheet that has these columns.
    """

    original: str = "original"
    edit: str = "edit"
    edited: str = "edited"
    replaced: str = "replaced"
    label: str = "meanGrade"
    id: str = "id"
    scale: tuple[float, float] = (0, 3)
    sheet: str | None = None

    def __post_init__(self) -> None:
        try:
            low, high = self.scale
            is_valid = 0 < high - low < math.inf
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(f"`scale` must be (low, high) with low < high, got {self.scale!r}")

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Create a config from `ColumnOptions` keywords and an optional `scale`."""
        if unknown := options.keys() - ColumnOptions.__annotations__.keys() - {"scale"}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return cls(**{name.removesuffix("_column"): value for name, value in options.items()})


@dataclass(frozen=True)
class EditColumns:
    """The columns that hold one edit of a row. A table of pairs has two, suffixed 1 and 2.

    Attributes:
        indices: The column index of each argument of `parse`, starting with the headline.
    """

    suffix: str
    indices: tuple[int, ...]
    parse: Callable[..., Edit]

    def parse_row(self, cells: Sequence[str]) -> Edit:
        """Parse the edit of one row, or raise InputError."""
        return self.parse(*unescape_formulas([cells[index] for index in self.indices]))

    def parse_columns(self, columns: Sequence[Column]) -> list[Edit | InputError]:
        """Parse the edit of each row of a chunk, with an error in place of each invalid one."""
        arguments = (unescape_formulas(columns[index].to_strings()) for index in self.indices)
        edits: list[Edit | InputError] = []
        for row in zip(*arguments, strict=True):
            try:
                edits.append(self.parse(*row))
            except InputError as error:
                edits.append(error.with_traceback(None))
        return edits


def parse_sentence_pair(original: str, edited: str) -> Edit:
    """Parse the layout `original,edited`. Cells that share no word are words, not headlines."""
    edit = find_edit(original, edited)
    if not any(map(str.isalnum, edit.before + edit.after)):
        raise InputError(
            f"{original!r:.40} and {edited!r:.40} share no word; expected two complete headlines "
            "(an old and a new word need the layout original,replaced,edit)"
        )
    return edit


def parse_replacement(headline: str, replaced: str, edit: str) -> Edit:
    """Parse the layout `original,replaced,edit`. A marker in `headline` overrides `replaced`."""
    if has_marker(headline):
        return parse_edit(headline, edit)
    text = parse_plain(headline)
    # Each part of a hyphenated compound is a word. Replacing hyphens preserves the offsets.
    tokens = find_tokens(text.replace("-", " "))
    words = [token[0].casefold() for token in tokens]
    phrase = parse_plain(replaced, "replaced word").replace("-", " ")
    expected = [token[0].casefold() for token in find_tokens(phrase)] or ["-"]
    starts = [i for i in range(len(words)) if words[i : i + len(expected)] == expected]
    if len(starts) != 1:
        raise InputError(
            f"the replaced word {replaced!r:.40} occurs {len(starts)} times in the headline; "
            "expected once (or mark it like <this/>)"
        )
    start, end = tokens[starts[0]].start(), tokens[starts[0] + len(expected) - 1].end()
    # A zero-width space keeps a word such as `hr` from being read as an HTML tag.
    return parse_edit(f"{text[:start]}<{text[start:end]}\u200b/>{text[end:]}", edit)


def normalize_column_name(name: str) -> str:
    """Return the comparison key of a column name: `Mean Grade` equals `mean_grade`."""
    return _IGNORED_IN_NAMES.sub("", name).casefold()


def find_column(header: Sequence[str], name: str) -> int | None:
    """Return the index of the column called `name`, or None if there is none."""
    return _find_key(list(map(normalize_column_name, header)), name)


def find_edit_columns(header: Sequence[str], config: ColumnConfig) -> list[EditColumns]:
    """Return one item for single edits, two for pairs, and none if no layout matches."""
    keys = list(map(normalize_column_name, header))
    for suffixes in ([""], ["1", "2"]):
        for names, parse in _get_layouts(config):
            matches = []
            for suffix in suffixes:
                indices = [i for name in names if (i := _find_key(keys, name + suffix)) is not None]
                if len(set(indices)) == len(names):
                    matches.append(EditColumns(suffix, tuple(indices), parse))
            if len(matches) == len(suffixes):
                return matches
    return []


def create_header_error(candidates: Iterable[Sequence[str]], config: ColumnConfig) -> InputError:
    """Describe why no row of `candidates` is a header, quoting the closest match."""
    layouts = [names for names, _ in _get_layouts(config)]
    keys = {normalize_column_name(name) for names in layouts for name in names}
    closest = max(
        candidates,
        key=lambda row: len(keys & {normalize_column_name(name).rstrip("12") for name in row}),
        default=None,
    )
    if closest is None:
        return InputError("the file is empty")
    return InputError(
        f"a column is missing: expected {' or '.join(map(','.join, layouts))} (or those names "
        f"suffixed 1 and 2), got {', '.join(closest)[:120]!r}"
    )


def _get_layouts(config: ColumnConfig) -> list[tuple[tuple[str, ...], Callable[..., Edit]]]:
    """List the layouts by priority. A column that `config` renames is required."""
    layouts: list[tuple[tuple[str, ...], Callable[..., Edit]]] = [
        ((config.original, config.replaced, config.edit), parse_replacement),
        ((config.original, config.edit), parse_edit),
        ((config.original, config.edited), parse_sentence_pair),
    ]
    if config.replaced != ColumnConfig.replaced:
        return layouts[:1]
    if config.edit != ColumnConfig.edit:
        return layouts[:2]
    return layouts[2:] if config.edited != ColumnConfig.edited else layouts


def _find_key(keys: list[str], name: str) -> int | None:
    key = normalize_column_name(name)
    count = keys.count(key)
    if count > 1:
        raise InputError(f"the header has {count} columns named {name!r}; expected one")
    return keys.index(key) if count else None
