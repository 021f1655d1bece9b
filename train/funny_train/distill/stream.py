"""Streams a student's batches. Only one shard is in memory, and any step can be resumed."""

import math
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
from scipy import optimize, special

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import InputEncoder
from funny_runtime.types import FloatArray
from funny_train.data.dataset import DatasetSplits, LabeledExample, get_edits, get_scores
from funny_train.data.encoding import encode_edits
from funny_train.distill import transfer
from funny_train.distill.labeling import STATE_SCALE, TeacherOutputs
from funny_train.distill.rows import IdArray, RowEncoder, Rows
from funny_train.distill.targets import TargetBuilder
from funny_train.distill.transfer import TransferSet
from funny_train.neural.batch import StateTargets, Targets, TrainingBatch
from funny_train.neural.network import copy_to_device
from funny_train.recipe import NeuralRecipe, Recipe

_MAX_TILT = 4
# Caps a row's sampling weight, so that the very funniest rows are not memorized.
_MAX_WEIGHT = 3
_WORD_COUNT_SHARDS = 32


class _Block(NamedTuple):
    """One pass over one shard: how many of its rows are drawn, and what is mixed in."""

    pass_index: int
    shard_index: int
    sample_count: int
    junk_count: int
    train_indices: IdArray


class _BlockData(NamedTuple):
    """`shard_rows` gives each row's index in its shard, or -1 for junk and training rows."""

    rows: Rows
    targets: Targets
    shard_rows: IdArray
    word_offsets: IdArray
    outputs: TeacherOutputs | None


class StudentStream:
    """A student's labelled rows. It is the `StudentData` and `BatchSource` of its run."""

    def __init__(
        self, recipe: Recipe, data: DatasetSplits, transfer_set: TransferSet, builder: TargetBuilder
    ) -> None:
        self._recipe, self._transfer_set, self._builder = recipe, transfer_set, builder
        self._train, self._train_targets = data.train, Targets.from_examples(data.train)
        plain = [row for row in data.train if not row.from_funlines] or data.train
        self._target_mean = float(get_scores(plain).mean())
        self._blocks = self._plan_blocks()
        self._sizes = [b.sample_count + b.junk_count + len(b.train_indices) for b in self._blocks]
        self.row_count = sum(self._sizes)

    def create_batch_source(self, encoder: InputEncoder) -> "StudentStream":
        """Tokenize the string table with `encoder`, and return the stream."""
        if self._recipe.gold_rows:
            encode_edits(get_edits(self._train), encoder)  # Reports a rated row that is too long.
        self._row_encoder = RowEncoder(encoder, self._transfer_set.table)
        batch_size = cast(NeuralRecipe, self._recipe).batch_size
        self._step_counts = [math.ceil(size / batch_size) for size in self._sizes]
        self.steps_per_epoch = sum(self._step_counts)
        return self

    def iter_batches(self, epoch: int, start: int) -> Iterator[TrainingBatch]:
        """Yield the batches of `epoch`, skipping the first `start`."""
        recipe, ends = cast(NeuralRecipe, self._recipe), np.cumsum(self._step_counts)
        first_block = int(ends.searchsorted(start, "right"))
        for index, (rng, data) in enumerate(self._iter_blocks(epoch, first_block), first_block):
            lengths = self._row_encoder.count_tokens(data.rows)
            # The ranking loss needs a headline's edits in one batch.
            keys = data.targets.headline_id if recipe.ranking_loss else lengths
            order = np.lexsort((rng.random(len(keys)), keys))
            order = order[lengths[order] <= recipe.max_tokens]
            if len(order) < (step_count := self._step_counts[index]):
                raise InputError(f"max_tokens={recipe.max_tokens} is below most rows' length")
            batches = np.array_split(order, step_count)
            skipped = max(0, start - (ends[index] - step_count))
            for batch_index in rng.permutation(step_count)[skipped:]:
                yield self._create_batch(data, batches[batch_index])

    def list_examples(self) -> list[LabeledExample]:
        """Return one epoch as Python objects, for the families that fit a vocabulary to it."""
        examples = []
        for _, (rows, targets, *_) in self._iter_blocks(0, 0):
            edits = self._transfer_set.table.decode_rows(rows)
            for edit, score, grades, _, _, is_funlines, _ in zip(edits, *targets, strict=True):
                counts = None if np.isnan(grades).any() else tuple(round(g * 100) for g in grades)
                if not np.isnan(score):
                    examples.append(LabeledExample(edit, float(score), counts, bool(is_funlines)))
        return examples

    def sample_edits(self, count: int) -> list[Edit]:
        """Draw up to `count` rows, junk included, without running a teacher."""
        rng, shard = np.random.default_rng(self._recipe.seed), self._transfer_set.get_shard(0)
        rows = shard.take(rng.permutation(shard.row_count)[:count])
        is_junk = rng.random((rows.row_count, 1)) < self._recipe.junk_rows / self.row_count
        junk = rng.choice(self._transfer_set.junk_ids, is_junk.shape)
        rows = rows._replace(replacement=np.where(is_junk, junk, rows.replacement))
        rows = rows.take(
            np.flatnonzero(self._row_encoder.count_tokens(rows) <= self._recipe.max_tokens)
        )
        return self._transfer_set.table.decode_rows(rows)

    def count_words(self) -> Counter[str]:
        """Count the words of the first shards, giving replacements triple weight."""
        strings = self._transfer_set.table.strings
        counts = np.zeros(len(strings), np.int64)
        for index in range(min(self._transfer_set.shard_count, _WORD_COUNT_SHARDS)):
            rows = self._transfer_set.get_shard(index)
            ids = np.hstack([*rows, rows.replacement, rows.replacement]).ravel()
            counts += np.bincount(ids, minlength=len(strings))
        return Counter({strings[i].strip(): int(counts[i]) for i in np.flatnonzero(counts)})

    def get_state_widths(self) -> tuple[int, int]:
        """Return the widths of the teacher's word states and of its features."""
        return self._builder.compute_state_widths(self._transfer_set.train_rows.take(slice(8)))

    def _plan_blocks(self) -> list[_Block]:
        """Plan an epoch. A pass draws a row about once, so that repeats are far apart."""
        recipe, rng = self._recipe, np.random.default_rng(self._recipe.seed)
        covered_counts = []
        for index in range(self._transfer_set.shard_count):
            first = index * transfer.SHARD_SIZE
            is_covered = np.zeros(transfer.SHARD_SIZE, bool)
            for start, stop in recipe.get_teacher_ranges().values():
                is_covered[max(0, start - first) : max(0, stop - first)] = True
            covered_counts.append(int(is_covered.sum()))
        pass_count = math.ceil(recipe.resample or 1)
        pass_shard_pairs = [
            (pass_index, int(shard))
            for pass_index in range(pass_count)
            for shard in rng.permutation(np.flatnonzero(covered_counts))
        ]
        counts = np.array([covered_counts[shard] for _, shard in pass_shard_pairs])
        fractions = counts.cumsum() / counts.sum()
        junk_counts = np.diff((fractions * recipe.junk_rows).round().astype(int), prepend=0)
        sample_counts = np.ceil(counts * (recipe.resample or 1) / pass_count).astype(int)

        train = rng.permutation(len(self._train) if recipe.gold_rows else 0)
        if isinstance(recipe, NeuralRecipe) and recipe.funlines_first:
            is_funlines = self._train_targets.is_funlines[train] > 0
            later = np.tile(train[~is_funlines], recipe.passes_after_funlines)
            train = np.append(train[is_funlines], later)
        train_parts = np.split(train, (fractions[:-1] * len(train)).astype(int))
        columns = zip(
            pass_shard_pairs, sample_counts.tolist(), junk_counts.tolist(), train_parts, strict=True
        )
        return [_Block._make((*pair, *rest)) for pair, *rest in columns]

    def _iter_blocks(
        self, epoch: int, first: int
    ) -> Iterator[tuple[np.random.Generator, _BlockData]]:
        """Yield the blocks from index `first`, generating each shard while the last is consumed."""
        with ThreadPoolExecutor(1) as executor:
            shards = (
                executor.submit(self._transfer_set.get_shard, block.shard_index)
                for block in self._blocks[first:]
            )
            upcoming = next(shards)
            for index, block in enumerate(self._blocks[first:], first):
                shard, upcoming = upcoming.result(), next(shards, upcoming)
                rng = np.random.default_rng([self._recipe.seed, epoch, index, 1])
                yield rng, self._load_block(block, shard, epoch, rng)

    def _load_block(
        self, block: _Block, shard: Rows, epoch: int, rng: np.random.Generator
    ) -> _BlockData:
        passes_done = epoch * (self._blocks[-1].pass_index + 1) + block.pass_index
        with_states = passes_done < (getattr(self._recipe, "state_passes", None) or math.inf)
        targets, outputs = self._builder.create_targets(block.shard_index, shard, with_states)
        labeled = np.flatnonzero(np.isfinite(targets.score))
        if not labeled.size:
            raise InputError("every row of a shard is over a teacher's max_tokens")
        weights = self._compute_weights(targets.score[labeled])
        # Systematic sampling: with equal weights and as many draws as rows, each row comes once.
        points = (np.arange(block.sample_count) + rng.random()) / block.sample_count
        sampled = labeled[(weights.cumsum() / weights.sum())[:-1].searchsorted(points)]
        # The runtime scores an unchanged edit 0 itself; such rows teach only the other outputs.
        is_unchanged = shard.replacement[:, 0] == shard.replaced[:, 0]
        targets.score[is_unchanged] = targets.grades[is_unchanged] = np.nan

        slots = rng.choice(labeled, block.junk_count)
        junk_ids = rng.choice(self._transfer_set.junk_ids, (block.junk_count, 1))
        junk_rows, junk = shard.take(slots)._replace(replacement=junk_ids), targets.take(slots)
        junk.score[:], junk.fit[:], junk.grades[:] = 0, 0, (1, 0, 0, 0)
        junk.sensitive[:] = np.nan  # The label was for the replacement that the junk displaced.

        train_rows = self._transfer_set.train_rows.take(block.train_indices)
        rows = Rows.concatenate([shard.take(sampled), junk_rows, train_rows])
        parts = (targets.take(sampled), junk, self._train_targets.take(block.train_indices))
        targets = Targets._make(map(np.concatenate, zip(*parts, strict=True)))
        shard_rows = np.pad(sampled, (0, rows.row_count - len(sampled)), constant_values=-1)
        return _BlockData(rows, targets, shard_rows, shard.compute_word_offsets(), outputs)

    def _compute_weights(self, scores: FloatArray) -> FloatArray:
        """Synthetic edits score lower than people's; tilt the weights until the means agree."""
        if not self._recipe.resample:
            return np.ones(len(scores))
        tilt = optimize.minimize_scalar(
            lambda tilt: ((special.softmax(tilt * scores) * scores).sum() - self._target_mean) ** 2,
            bounds=(0, _MAX_TILT),
            options={"xatol": 0.01},
        ).x
        return np.asarray(special.softmax(tilt * scores) * len(scores)).clip(max=_MAX_WEIGHT)

    def _create_batch(self, data: _BlockData, indices: IdArray) -> TrainingBatch:
        inputs, token_words = self._row_encoder.encode(data.rows.take(indices))
        states = None
        if data.outputs and data.outputs.words is not None and data.outputs.features is not None:
            shard_rows, device = data.shard_rows[indices], data.outputs.words.device
            mask = (token_words >= 0) & (shard_rows[:, None] >= 0)
            cells = (data.word_offsets[shard_rows, None] + token_words) * mask
            states = StateTargets(
                data.outputs.words[copy_to_device(cells, device)] * STATE_SCALE,
                copy_to_device(mask, device),
                data.outputs.features[copy_to_device(shard_rows, device)] * STATE_SCALE,
            )
        return TrainingBatch(inputs, data.targets.take(indices), states)
