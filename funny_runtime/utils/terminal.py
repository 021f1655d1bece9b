"""Formats text for a terminal."""

import re
from collections.abc import Iterable, Sequence

# C0 and C1 control characters except tab and line feed, and the bidirectional overrides.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    r"""Replace control characters with escapes such as `\x1b`, which a terminal only displays."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def format_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], *, markdown: bool = False
) -> str:
    """Return left-aligned columns, as plain text or as Markdown. An empty `header` is omitted."""
    lines = [list(map(str, row)) for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [[cell.ljust(widths[index]) for index, cell in enumerate(line)] for line in lines]
    if not markdown:
        return "\n".join("  ".join(line).rstrip() for line in lines)
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
