"""Per-word score statistics of the bundled models over a fixed set of reference slots.

Run `python -m scripts.build_word_priors` after changing a bundled model or the lexicon.
"""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from funny_runtime.suggest.lexicon import DATA_DIR


class WordPrior(NamedTuple):
    """A word's mean score, that score's standard deviation, and the mean log-odds of its fit."""

    score: float
    std: float
    fit: float


def get_priors_path(model_name: str) -> Path:
    """Return the path of the priors file of the bundled model `model_name`."""
    return DATA_DIR / f"priors-{model_name}.csv"


@cache
def load_priors(model_name: str) -> dict[str, WordPrior]:
    """Return the prior of each surface form in the lexicon for the bundled model `model_name`."""
    with get_priors_path(model_name).open(encoding="utf-8", newline="") as file:
        _header, *rows = csv.reader(file)
    return {text: WordPrior(*map(float, values)) for text, *values in rows}
