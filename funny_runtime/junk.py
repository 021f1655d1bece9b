"""The rule that separates junk (noise, spam, keyboard noise) from an edit that is unfunny."""

from typing import Any

JUNK_MAX_SCORE = 0.15
JUNK_MAX_FIT = 0.02


def detect_junk(score: Any, fit: Any) -> Any:
    """Return whether `score` and `fit` are both below their limits. Accepts floats or arrays."""
    return (score < JUNK_MAX_SCORE) & (fit < JUNK_MAX_FIT)
