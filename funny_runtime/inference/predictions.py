"""A model's outputs for a chunk of edits."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from funny_runtime.errors import InputError
from funny_runtime.junk import detect_junk
from funny_runtime.text.edits import Edit
from funny_runtime.types import BoolArray, FloatArray

# The columns that `details` adds to a table, in order, with the type of their values.
DETAIL_COLUMNS: dict[str, type] = {
    "edited": str,
    "percentile": float,
    "fit": float,
    "sensitive": float,
    "problem": str,
}

_DESCENDING_RANKS = np.arange(100.0, -1.0, -1.0)


class Predictions(NamedTuple):
    """A model's outputs, with one row per edit. Every number in a rejected row is NaN.

    Attributes:
        scores: From 0 to 3.
        fits: From 0 to 1, or None if the model has no `fit` output.
        logits: Four per row, the input of `compute_grade_probabilities`.
        problems: The error message of each rejected row, by row index.
        score_quantiles: The 0th to 100th percentile of the model's scores on human edits, if known.
        sensitive: From 0 to 1, or None if the model has no `sensitive` output.
        extra_outputs: For each of the engine's `extra_outputs`, one array per row.
    """

    scores: FloatArray
    fits: FloatArray | None
    logits: FloatArray
    problems: dict[int, str]
    score_quantiles: FloatArray | None
    sensitive: FloatArray | None = None
    extra_outputs: Mapping[str, list[NDArray[Any]]] = MappingProxyType({})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the predictions for one or more chunks."""
        problems: dict[int, str] = {}
        offset = 0
        for part in parts:
            problems |= {offset + index: message for index, message in part.problems.items()}
            offset += len(part.scores)
        arrays = {
            field: np.concatenate([getattr(part, field) for part in parts])
            for field in ("scores", "fits", "logits", "sensitive")
            if getattr(parts[0], field) is not None
        }
        extra_outputs = {
            name: [row for part in parts for row in part.extra_outputs[name]]
            for name in parts[0].extra_outputs
        }
        return parts[0]._replace(problems=problems, extra_outputs=extra_outputs, **arrays)

    @property
    def percentiles(self) -> FloatArray | None:
        """The percentage of human edits that score lower than each row, if known."""
        if self.score_quantiles is None:
            return None
        # Negated, so that a score equal to several quantiles gets the lowest of their ranks.
        ranks: FloatArray = np.interp(-self.scores, -self.score_quantiles[::-1], _DESCENDING_RANKS)
        return ranks

    @property
    def is_junk(self) -> BoolArray:
        """Whether each row is classified as junk. All false for a model without `fit`."""
        if self.fits is None:
            return np.zeros(len(self.scores), dtype=bool)
        return np.asarray(detect_junk(self.scores, self.fits))

    def get_numeric_details(self) -> dict[str, FloatArray | None]:
        """Return the values of the float columns of `DETAIL_COLUMNS`, by name and in order."""
        return {"percentile": self.percentiles, "fit": self.fits, "sensitive": self.sensitive}

    def raise_for_errors(self) -> Self:
        """Raise an InputError for the first rejected row, or return `self` if there is none."""
        if self.problems:
            index = min(self.problems)
            raise InputError(self.problems[index], index)
        return self


def zero_unchanged_scores(scores: FloatArray, edits: Sequence[Edit | InputError]) -> list[int]:
    """Set the score of each unchanged edit to 0, in place, and return the indices of those rows.

    Judges give 0 to an unchanged headline, but the training data has too few to learn that from.
    """
    indices = [i for i, edit in enumerate(edits) if isinstance(edit, Edit) and edit.is_unchanged]
    if indices:
        scores[indices] = 0
    return indices
