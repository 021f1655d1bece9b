"""Reads the synthetic marked headlines in benchmarks/headlines/."""

from pathlib import Path
from typing import NamedTuple


class MarkedHeadline(NamedTuple):
    """A headline with a marked word, and the word forms that are grammatical in its slot."""

    text: str
    forms: frozenset[str]


def read_marked_headlines(name: str) -> list[MarkedHeadline]:
    """Read `{name}.txt`. Each line is a comment, `HEADLINE` or `FORMS | HEADLINE`."""
    path = Path(__file__).parent.with_name("headlines") / f"{name}.txt"
    lines = [line for line in path.read_text("utf-8").splitlines() if not line.startswith("#")]
    fields = (line.rpartition(" | ") for line in lines)
    return [MarkedHeadline(text, frozenset(forms.split())) for forms, _, text in fields]
