"""Groups in-memory examples into seeded batches that need little padding."""

import itertools
import random
from collections.abc import Iterator, Mapping

import numpy as np

from funny_runtime.text.edits import Edit
from funny_train.data.encoding import EncodedDataset
from funny_train.neural.batch import Targets, TrainingBatch
from funny_train.neural.network import pad_batch
from funny_train.recipe import NeuralRecipe

_BATCHES_PER_BUCKET = 100


class ExampleBatchSource:
    """The `BatchSource` of a dataset in memory. `sensitive_labels` adds that target to rows."""

    def __init__(
        self,
        dataset: EncodedDataset,
        recipe: NeuralRecipe,
        sensitive_labels: Mapping[Edit, float] | None = None,
    ) -> None:
        self._dataset, self._recipe = dataset, recipe
        self._targets = Targets.from_examples(dataset.rows)
        if sensitive_labels:
            self._targets.sensitive[:] = [
                sensitive_labels.get(row.edit, np.nan) for row in dataset.rows
            ]
        self.steps_per_epoch = len(self._plan_epoch(0))

    def iter_batches(self, epoch: int, start: int) -> Iterator[TrainingBatch]:
        """Yield the batches of `epoch`, skipping the first `start`."""
        for indices in self._plan_epoch(epoch)[start:]:
            inputs = pad_batch([self._dataset.tokens[index] for index in indices])
            yield TrainingBatch(inputs, self._targets.take(indices))

    def _plan_epoch(self, epoch: int) -> list[list[int]]:
        recipe = self._recipe
        rng = random.Random(f"{recipe.seed} {epoch}")
        first: list[int] = []
        rest: list[int] = []
        for index, row in enumerate(self._dataset.rows):
            (first if recipe.funlines_first and row.from_funlines else rest).append(index)
        if min(len(first), len(rest)) == 1:  # Batch norm needs two rows in a batch.
            first, rest = [], first + rest
        passes = [first] + [rest] * recipe.passes_after_funlines
        return [batch for indices in passes for batch in self._plan_pass(indices, rng)]

    def _plan_pass(self, indices: list[int], rng: random.Random) -> list[list[int]]:
        """Shuffle the rows, sort each bucket by length, and split the result into batches."""
        batch_size, encodings = self._recipe.batch_size, self._dataset.tokens
        groups: dict[int, list[int]] = {}
        for index in indices:
            # The ranking loss needs a headline's edits in one batch.
            key = self._targets.headline_id[index] if self._recipe.ranking_loss else index
            groups.setdefault(key, []).append(index)
        shuffled = rng.sample(list(groups.values()), len(groups))
        order: list[int] = []
        for bucket in _split_list(shuffled, batch_size * _BATCHES_PER_BUCKET):
            bucket.sort(key=lambda group: len(encodings[group[0]].ids))
            order += itertools.chain.from_iterable(bucket)
        batches = _split_list(order, batch_size)
        if len(batches) > 1 and len(batches[-1]) == 1:  # Batch norm needs two rows in a batch.
            batches[-2:] = [batches[-2] + batches[-1]]
        return rng.sample(batches, len(batches))


def _split_list[Item](items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
