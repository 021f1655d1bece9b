"""What the trainer consumes: batches of inputs and targets, and the sources that yield them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import InputEncoder
from funny_runtime.types import FloatArray, IntArray
from funny_train.data.dataset import LabeledExample, get_grade_distribution, get_headline_key
from funny_train.neural.network import PaddedBatch


class Targets(NamedTuple):
    """The targets of some rows. NaN marks a target that a row does not have.

    Rows with equal `headline_id` are edits of one headline.
    """

    score: FloatArray
    grades: FloatArray
    fit: FloatArray
    sensitive: FloatArray
    is_funlines: FloatArray
    headline_id: IntArray

    @classmethod
    def create_unlabeled(cls, row_count: int) -> "Targets":
        """Create `row_count` rows that have no target."""
        score, fit, sensitive = np.full((3, row_count), np.nan)
        grades = np.full((row_count, 4), np.nan)
        return cls(score, grades, fit, sensitive, np.zeros(row_count), np.arange(row_count))

    @classmethod
    def from_examples(cls, examples: Sequence[LabeledExample]) -> "Targets":
        """Collect the judges' scores and, where they are known, their grade distributions."""
        targets = cls.create_unlabeled(len(examples))
        headline_ids: dict[str, int] = {}
        for index, example in enumerate(examples):
            targets.score[index], targets.is_funlines[index] = example.score, example.from_funlines
            key = get_headline_key(example.edit)
            targets.headline_id[index] = headline_ids.setdefault(key, len(headline_ids))
            if example.counts:
                targets.grades[index] = get_grade_distribution(example)
        return targets

    def take(self, indices: NDArray[np.integer[Any]] | Sequence[int]) -> "Targets":
        """Select the rows at `indices`."""
        return Targets._make(column[indices] for column in self)


class StateTargets(NamedTuple):
    """A teacher's standardized hidden states for a batch.

    Attributes:
        tokens: For each student token, the mean state of its word: [rows, tokens, width].
        token_mask: False for special tokens, padding and rows without states.
        features: The input of the teacher's head: [rows, width].
    """

    tokens: Tensor
    token_mask: Tensor
    features: Tensor


class TrainingBatch(NamedTuple):
    """The data of one optimizer step."""

    inputs: PaddedBatch
    targets: Targets
    states: StateTargets | None = None


class BatchSource(Protocol):
    """Yields the same batches for the same epoch, so that a run can resume at any step."""

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches in an epoch."""

    def iter_batches(self, epoch: int, start: int) -> Iterator[TrainingBatch]:
        """Yield the batches of `epoch`, skipping the first `start`."""


class StudentData(Protocol):
    """A student's teacher-labelled rows, which need not fit in memory."""

    row_count: int

    def create_batch_source(self, encoder: InputEncoder) -> BatchSource:
        """Create the source of batches that `encoder` tokenizes."""

    def sample_edits(self, count: int) -> list[Edit]:
        """Draw up to `count` rows, junk included, without running a teacher."""

    def count_words(self) -> Counter[str]:
        """Count the space-separated words in a sample of the rows."""

    def get_state_widths(self) -> tuple[int, int]:
        """Return the widths of the teacher's word states and of its features."""
