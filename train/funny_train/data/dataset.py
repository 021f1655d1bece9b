"""Labelled examples, the train, dev and test splits, and grade distributions."""

import hashlib
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from math import comb
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from funny_runtime.model.grades import GRADES
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.data.attribution import OWN_RATINGS, sort_source_keys

if TYPE_CHECKING:
    from funny_train.data.sensitive import SensitiveLabels
    from funny_train.neural.batch import StudentData


class LabeledExample(NamedTuple):
    """An edit with its mean grade and, where known, how many judges gave each grade."""

    edit: Edit
    score: float
    counts: tuple[int, ...] | None = None
    from_funlines: bool = False


@dataclass(frozen=True)
class DatasetSplits:
    """The train, dev and test rows of a run.

    Attributes:
        test: Ids and edits only; test labels are never read.
        sources: The keys in `attribution.SOURCES` that the model card credits.
        source_locations: The file and line of each edit, for error messages.
        sensitive_labels: The labels that a recipe with `sensitive_loss` is fitted to or tested on.
        student_rows: What a transformer student is trained on, in place of `train`.
    """

    train: list[LabeledExample]
    dev: list[LabeledExample]
    test: list[tuple[str, Edit]]
    sources: tuple[str, ...] = (OWN_RATINGS,)
    source_locations: Mapping[Edit, str] = field(default_factory=dict, compare=False, repr=False)
    sensitive_labels: "SensitiveLabels | None" = field(default=None, compare=False, repr=False)
    student_rows: "StudentData | None" = field(default=None, compare=False, repr=False)

    def add_sources(self, keys: Iterable[str]) -> "DatasetSplits":
        """Return the same rows, with more sources to credit."""
        return replace(self, sources=tuple(sort_source_keys([*self.sources, *keys])))

    def sample_edits(self, count: int, seed: int) -> list[Edit]:
        """Draw up to `count` of the edits that the model is trained on."""
        if self.student_rows:
            return self.student_rows.sample_edits(count)
        return get_edits(random.Random(seed).sample(self.train, min(len(self.train), count)))

    def compute_fingerprint(self) -> str:
        """Hash the train and dev rows, to tie stored work to them."""
        labels = self.sensitive_labels.train if self.sensitive_labels else {}
        rows = [*self.train, *self.dev, *starmap(LabeledExample, labels.items())]
        return compute_digest(map(_format_for_hash, rows))


def get_edits(rows: Iterable[LabeledExample]) -> list[Edit]:
    """List the rows' edits."""
    return [row.edit for row in rows]


def get_scores(rows: Iterable[LabeledExample]) -> FloatArray:
    """Gather the rows' mean grades."""
    return np.array([row.score for row in rows], dtype=np.float64)


def get_headline_key(edit: Edit) -> str:
    """Return a key that is equal for every edit of one headline."""
    return edit.original.casefold()


def compute_digest(values: Iterable[object]) -> str:
    """Hash the values, to tie saved work to the rows that it was done on."""
    return hashlib.sha256("\n".join(map(str, values)).encode()).hexdigest()


def _format_for_hash(row: LabeledExample) -> str:
    """Format a row exactly as stored runs and scores hashed it, whatever its fields are named."""
    edit = "Edit(before={!r}, replaced={!r}, edit={!r}, after={!r})".format(*row.edit)
    return f"({edit}, {row.score!r}, {row.counts!r}, {row.from_funlines!r})"


def get_grade_distribution(row: LabeledExample) -> FloatArray:
    """Return the fraction of judges for each grade; given only a mean, a binomial with it."""
    if row.counts:
        return np.array(row.counts, dtype=np.float64) / sum(row.counts)
    probability = min(max(row.score / GRADES[-1], 0), 1)
    return np.array([comb(3, g) * probability**g * (1 - probability) ** (3 - g) for g in GRADES])


def compute_mean_distribution(rows: Sequence[LabeledExample]) -> FloatArray:
    """Average over the rows that have grades, or over all if none has. No value is zero."""
    graded = [row for row in rows if row.counts] or rows
    total: FloatArray = sum(map(get_grade_distribution, graded), np.full(len(GRADES), 0.01))
    return total / float(total.sum())
