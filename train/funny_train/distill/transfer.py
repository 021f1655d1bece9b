"""The transfer set: the rows that teachers label, as seeded shards that are made on demand."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from funny_runtime.text.edits import Edit
from funny_runtime.text.normalization import normalize_text
from funny_train.data.attribution import NYT
from funny_train.data.dataset import (
    DatasetSplits,
    LabeledExample,
    compute_digest,
    get_edits,
    get_headline_key,
)
from funny_train.data.sensitive import SensitiveLabels
from funny_train.distill.generator import RowGenerator
from funny_train.distill.junk import generate_junk
from funny_train.distill.rows import Rows, StringTable
from funny_train.distill.store import TRANSFER_FILENAME, load_stored_edits
from funny_train.fit import select_training_rows
from funny_train.recipe import Recipe

SHARD_SIZE = 32_768

_MAX_HEADLINE_CHARACTERS = 160
_MAX_JUNK_STRINGS = 150_000
# A headline that shares this many consecutive words with a held-out one is a near copy of it.
_SHARED_WORD_COUNT = 7
# What UTF-8's quotation marks become when they are decoded in another encoding.
_MOJIBAKE_PATTERN = re.compile("[âÂÃ\x80-\x9f\ufffd]")


class TransferSet:
    """The rows `0` to `row_count` of a student's recipe: `fixed_edits`, then synthetic rows.

    The fixed edits are the store's transfer rows, if it has any and the recipe gives its teachers
    row ranges. Otherwise they are the keys of `fit_labels`.
    """

    def __init__(
        self,
        recipe: Recipe,
        data: DatasetSplits,
        headline_sets: Mapping[str, Sequence[str]],
        scores_dir: Path,
        sensitive_labels: SensitiveLabels | None = None,
    ) -> None:
        self._seed = recipe.seed
        self.row_count = max(stop for _, stop in recipe.get_teacher_ranges().values())
        self.shard_count = -(-self.row_count // SHARD_SIZE)
        self.fit_labels = create_fit_labels(data)
        train_labels, held_out = sensitive_labels or ({}, {})
        excluded = _list_held_out_headlines(data) | set(map(get_headline_key, held_out))
        usable = set(_filter_headlines({edit.original for edit in self.fit_labels}, excluded))
        self.is_stored = not recipe.synthetic_rows and (scores_dir / TRANSFER_FILENAME).exists()
        if self.is_stored:
            # Stored rows were made before the NYT headlines became a default source.
            candidates = (headline_sets, {k: v for k, v in headline_sets.items() if k != NYT})
            headline_lists = (_list_headlines(data, sets) for sets in candidates)
            self.fixed_edits = load_stored_edits(scores_dir, headline_lists)
        else:
            edits = [edit for edit in self.fit_labels if edit.original in usable]
            random.Random(0).shuffle(edits)
            self.fixed_edits = edits[: self.row_count // 4 if recipe.synthetic_rows else None]

        self.table = StringTable()
        self._fixed_rows = self.table.encode_edits(self.fixed_edits[: self.row_count])
        self.train_rows = self.table.encode_edits(
            get_edits(select_training_rows(recipe, data.train))
        )
        people, rng = get_edits(_list_usable_examples(data)), random.Random(0)
        words = [edit.replacement for edit in people if edit.replacement.isalpha()]
        junk = (generate_junk(words, rng) for _ in range(min(self.row_count, _MAX_JUNK_STRINGS)))
        self.junk_ids = np.array([self.table[f" {text}"] for text in junk], np.int32)
        if self.row_count > self._fixed_rows.row_count:
            headlines = list(_filter_headlines(_list_headlines(data, headline_sets), excluded))
            # The runtime removes decoration before it tokenizes, which arrays of words bypass.
            headlines = [
                h for h in headlines if Edit(h, "a", "a", "").remove_decoration().before == h
            ]
            people = [edit for edit in people if edit.original in usable]
            sensitive_words = [edit.replacement for edit, label in train_labels.items() if label]
            self._generator = RowGenerator(
                self.table, people, headlines, sensitive_words, self.row_count
            )

    def get_shard(self, index: int) -> Rows:
        """Return the rows from `index * SHARD_SIZE`. The same index gives the same rows."""
        start, stop = index * SHARD_SIZE, min((index + 1) * SHARD_SIZE, self.row_count)
        fixed = self._fixed_rows.take(slice(start, stop))
        if fixed.row_count == stop - start:
            return fixed
        rng = np.random.default_rng([self._seed, index])
        synthetic = self._generator.generate(stop - start - fixed.row_count, rng)
        return Rows.concatenate([fixed, synthetic]) if fixed.row_count else synthetic


def compute_headlines_hash(headline_sets: Mapping[str, Sequence[str]]) -> str:
    """Hash the distinct plain headlines, whatever their order."""
    return compute_digest(sorted(set().union(*headline_sets.values())))


def create_fit_labels(data: DatasetSplits) -> dict[Edit, float]:
    """Label people's edits 1, and the same replacements shuffled among the slots 0."""
    examples, rng = _list_usable_examples(data), random.Random(0)
    labels = dict.fromkeys(get_edits(examples), 1.0)
    for from_funlines in (False, True):  # Separately, or a word's style would reveal its label.
        edits = [row.edit for row in examples if row.from_funlines == from_funlines]
        words = rng.sample([edit.replacement for edit in edits], len(edits))
        for edit, word in zip(edits, words, strict=True):
            if not (shuffled := edit._replace(replacement=word)).is_unchanged:
                labels.setdefault(shuffled, 0.0)
    return labels


def _list_held_out_headlines(data: DatasetSplits) -> set[str]:
    return set(map(get_headline_key, [*get_edits(data.dev), *(edit for _, edit in data.test)]))


def _list_usable_examples(data: DatasetSplits) -> list[LabeledExample]:
    held_out = _list_held_out_headlines(data)
    return [row for row in data.train if get_headline_key(row.edit) not in held_out]


def _list_headlines(data: DatasetSplits, headline_sets: Mapping[str, Sequence[str]]) -> list[str]:
    """List the training and plain headlines, in the order that stored transfer rows index."""
    held_out = _list_held_out_headlines(data)
    plain = {normalize_text(line) for lines in headline_sets.values() for line in lines}
    usable = {h for h in plain if 0 < len(h) <= _MAX_HEADLINE_CHARACTERS}
    training = {row.edit.original for row in _list_usable_examples(data)}
    return sorted(training | {h for h in usable if h.casefold() not in held_out})


def _filter_headlines(headlines: Iterable[str], excluded: set[str]) -> Iterator[str]:
    """Drop headlines with mojibake, and copies or near copies of the `excluded` ones."""
    excluded_ngrams = {ngram for headline in excluded for ngram in _list_ngrams(headline)}
    for text in headlines:
        if not _MOJIBAKE_PATTERN.search(text) and excluded_ngrams.isdisjoint(_list_ngrams(text)):
            yield text


def _list_ngrams(headline: str) -> list[tuple[str, ...]]:
    """List the headline's word n-grams. A shorter headline is its own only n-gram."""
    words = tuple(re.findall(r"\w+", headline.casefold()))
    starts = range(max(1, len(words) - _SHARED_WORD_COUNT + 1))
    return [words[start : start + _SHARED_WORD_COUNT] for start in starts]
