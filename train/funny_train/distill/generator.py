"""Generates edits that resemble people's, as arrays: a context, a slot in it, and a replacement."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.distill.junk import FUNCTION_WORDS, generate_noise
from funny_train.distill.replacements import Vocabulary, add_typo, generate_neologism
from funny_train.distill.rows import IdArray, Rows, StringTable

MAX_HEADLINE_WORDS = 32

# The fraction of contexts that are people's own slots, and the chance that any other is spliced
# with another headline at a shared function word, followed by another, or given a noise word.
_PEOPLE_SLOT_FRACTION = 0.07
_SPLICE_PROBABILITY = 0.42
_JOIN_PROBABILITY = 0.01
_NOISE_PROBABILITY = 0.03
# The percentage of replacements from each source. The first three are the words that people used
# for the same replaced word, after the same word, and in a headline with a shared word.
_SOURCE_PERCENTAGES = {
    "replaced": 10, "previous": 5, "topic": 7, "people": 20, "vocabulary": 22, "headlines": 8,
    "phrase": 13, "name": 3, "compound": 3, "typo": 2, "coined": 1.5, "sensitive": 4,
    "unchanged": 1.5,
}  # fmt: skip
_ENDINGS = ("", "ing", "ed", "s")
_ANY_ENDING = len(_ENDINGS)
_ANY_ENDING_PROBABILITY = 0.15
_MIN_RELATED_WORDS = 3
_MAX_PHRASES = 300_000

_ENDING_PATTERN = re.compile(r"(?:ing|ed|(?<![su])s)?$")
_SLOT_PATTERN = re.compile(r"( \w+)(?!\w|'t)(.*)")


class WeightedPools:
    """Many weighted sets of integers, sampled together. An empty pool is never stored."""

    def __init__(self, pools: Mapping[Hashable, Mapping[int, float]]) -> None:
        pools = {key: pool for key, pool in pools.items() if pool}
        self.indices = {key: index for index, key in enumerate(pools)}
        self._values = np.array([value for pool in pools.values() for value in pool], np.int32)
        self._cumulative = np.cumsum([0, *(w for pool in pools.values() for w in pool.values())])
        self._starts = np.cumsum([0, *map(len, pools.values())])

    def sample(self, pool_indices: IdArray, rng: np.random.Generator) -> IdArray:
        """Draw one value from each of the pools at `pool_indices`."""
        start, stop = self._starts[pool_indices], self._starts[pool_indices + 1]
        points = rng.uniform(self._cumulative[start], self._cumulative[stop])
        indices = self._cumulative.searchsorted(points) - 1
        return np.asarray(self._values[indices.clip(start, stop - 1)])


class RowGenerator:
    """Generates rows from `headlines`, imitating the `people` edits. Its strings go in `table`.

    `sensitive_words` are replacements that tend to make a row sensitive. `row_count`, the size of
    the run, only bounds how many phrases are prepared.
    """

    def __init__(
        self,
        table: StringTable,
        people: Sequence[Edit],
        headlines: Sequence[str],
        sensitive_words: Sequence[str],
        row_count: int,
    ) -> None:
        self._table = table
        # Every string in a pool has a leading space, which a slot after "anti-" must not get.
        people = [edit for edit in people if edit.before[-1:] in ("", " ")]
        if not people:
            raise InputError("every training headline is a near copy of a held-out one")
        self._people = table.encode_edits(people)
        words = table.encode_texts(f" {headline}" for headline in headlines)
        self._headlines = np.pad(words, [(0, 0), (0, MAX_HEADLINE_WORDS)])[:, :MAX_HEADLINE_WORDS]
        self._index_words()
        self._build_pools(people, headlines, sensitive_words, min(row_count, _MAX_PHRASES))

    def generate(self, row_count: int, rng: np.random.Generator) -> Rows:
        """Generate `row_count` independent rows."""
        people_count = rng.binomial(row_count, _PEOPLE_SLOT_FRACTION)
        people = self._people.take(rng.integers(self._people.row_count, size=people_count))
        others = self._choose_slots(self._generate_contexts(row_count - people_count, rng), rng)
        rows = Rows.concatenate([people, others]).take(rng.permutation(row_count))
        return rows._replace(replacement=self._choose_replacements(rows, rng)[:, None])

    def _index_words(self) -> None:
        """Split each word into a replaceable stem and a suffix, and weight slots and headlines."""
        table = self._table
        matches, parts = [], []
        for index, text in enumerate(table.strings):  # It grows, so new stems are indexed too.
            matches.append(match := _SLOT_PATTERN.fullmatch(text))
            parts.append((table[match[1]], table[match[2]]) if match else (index, 0))
        self._stems, self._suffixes = np.array(parts, np.int32).T
        self._keys = [table.strings[stem].strip().lower() for stem in self._stems]
        self._endings = np.array(list(map(_find_ending, self._keys)))
        key_ids = np.unique(self._keys, return_inverse=True)[1]

        def count_keys(ids: IdArray) -> FloatArray:
            return np.bincount(key_ids[ids[ids > 0]], minlength=len(key_ids))[key_ids] * 1.0

        context = (self._people.before, self._people.replaced, self._people.after)
        replaced_counts, occurrence_counts = (
            count_keys(self._people.replaced),
            count_keys(np.hstack(context)),
        )
        self._slot_weights = (
            (replaced_counts + 0.5) / (occurrence_counts + 4) * [bool(match) for match in matches]
        )
        self._slot_weights = self._slot_weights.astype(np.float32)
        self._is_function_word = np.array([key in FUNCTION_WORDS for key in self._keys])
        # Favour headlines whose words are typical of those that people were given to edit.
        log_ratios = np.log((occurrence_counts + 2) / (count_keys(self._headlines) + 2))
        is_word = self._headlines > 0
        typicality = (log_ratios[self._headlines] * is_word).sum(1) / is_word.sum(1)
        weights = np.exp(1.5 * (typicality - typicality.mean())).clip(0.4, 3)
        self._headline_weights = weights * self._slot_weights[self._headlines].any(1)

    def _build_pools(
        self,
        people: Sequence[Edit],
        headlines: Sequence[str],
        sensitive_words: Sequence[str],
        phrase_count: int,
    ) -> None:
        rng, table, keys = random.Random(0), self._table, self._keys
        vocabulary = Vocabulary(headlines)
        people_words = [edit.replacement for edit in people]
        distinct = sorted(set(people_words))
        headline_words = Counter(
            table.strings[i].strip() for i in self._stems[self._headlines.ravel()].tolist() if i
        )
        sources: dict[str, Mapping[str, float]] = {
            # The exponents keep the most frequent words from crowding out the rest.
            "people": {word: count**0.6 for word, count in Counter(people_words).items()},
            "headlines": {
                w: n**0.5
                for w, n in headline_words.items()
                if w.isalnum() and w.lower() not in FUNCTION_WORDS
            },
            "vocabulary": vocabulary.get_single_words(),
            "phrase": Counter(vocabulary.generate_phrases(distinct, phrase_count, rng)),
            "name": vocabulary.classes["name"],
            "compound": vocabulary.classes["compound"] | vocabulary.classes["idiom"],
            "typo": Counter(add_typo(rng.choice(distinct), rng) for _ in range(phrase_count // 6)),
            "coined": Counter(generate_neologism(distinct, rng) for _ in range(phrase_count // 6)),
            "sensitive": Counter(sensitive_words),
            "noise": Counter(generate_noise(distinct, rng) for _ in range(phrase_count // 10 + 1)),
        }
        pools: dict[Hashable, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for source, weights in sources.items():
            has_endings = source in ("people", "headlines", "vocabulary")
            for text, weight in weights.items():
                for ending in (_ANY_ENDING, _find_ending(text))[: 1 + has_endings]:
                    pools[source, ending][table[f" {text}"]] += weight
        related: dict[Hashable, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for edit, before, (replaced,), _, after in zip(
            people, *(f.tolist() for f in self._people), strict=True
        ):
            context_keys = {("topic", keys[i]) for i in before + after if self._slot_weights[i]}
            context_keys |= {
                ("replaced", keys[replaced]),
                ("previous", keys[[0, *filter(None, before)][-1]]),
            }
            for context_key in sorted(context_keys):
                related[(*context_key, self._endings[replaced])][table[f" {edit.replacement}"]] += 1
        pools |= {key: pool for key, pool in related.items() if len(pool) >= _MIN_RELATED_WORDS}
        pools["headline"] = dict(enumerate(self._headline_weights.tolist()))
        for cell in np.flatnonzero(self._is_function_word[self._headlines]).tolist():
            row, column = divmod(cell, MAX_HEADLINE_WORDS)
            pools["cell", keys[self._headlines[row, column]]][cell] = (
                self._headline_weights[row] + 1e-6
            )
        self._pools = WeightedPools(pools)

        # Dense lookups from a source or a word's id to a pool's index; -1 where there is no pool.
        find_pool = self._pools.indices.get
        self._source_pools = np.array(
            [
                [find_pool((s, e), find_pool((s, _ANY_ENDING), -1)) for e in range(_ANY_ENDING + 1)]
                for s in _SOURCE_PERCENTAGES
            ]
        )
        self._related_pools = np.array(
            [
                [[find_pool((s, key, e), -1) for e in range(_ANY_ENDING)] for key in keys]
                for s in list(_SOURCE_PERCENTAGES)[:3]
            ],
            np.int32,
        )
        self._cell_pools = np.array([find_pool(("cell", key), -1) for key in keys])

    def _sample_pool(self, key: Hashable, count: int, rng: np.random.Generator) -> IdArray:
        return self._pools.sample(np.full(count, self._pools.indices[key]), rng)

    def _generate_contexts(self, count: int, rng: np.random.Generator) -> IdArray:
        words = self._headlines[self._sample_pool("headline", count, rng)]

        is_pivot = self._is_function_word[words]
        is_pivot[:, 0] = False
        rows = np.flatnonzero(is_pivot.any(1) & (rng.random(count) < _SPLICE_PROBABILITY))
        pivots = _sample_columns(is_pivot[rows], rng)
        cells = self._pools.sample(self._cell_pools[words[rows, pivots]], rng)
        other_rows, starts = np.divmod(cells, MAX_HEADLINE_WORDS)
        spliced = _replace_tails(words[rows], pivots, self._headlines[other_rows], starts)
        has_slot = self._slot_weights[spliced].any(1)
        words[rows[has_slot]] = spliced[has_slot]

        rows = np.flatnonzero(rng.random(count) < _JOIN_PROBABILITY)
        other_rows = self._sample_pool("headline", len(rows), rng)
        ends = np.count_nonzero(words[rows], axis=1)
        words[rows] = _replace_tails(words[rows], ends, self._headlines[other_rows], ends * 0)
        return words

    def _choose_slots(self, words: IdArray, rng: np.random.Generator) -> Rows:
        row_indices, columns = np.arange(len(words)), np.arange(MAX_HEADLINE_WORDS)
        slots = _sample_columns(self._slot_weights[words], rng)
        chosen = words[row_indices, slots]
        # An empty column at each end leaves room for a noise word.
        before = np.pad(words * (columns < slots[:, None]), [(0, 0), (1, 0)])
        after = np.pad(words * (columns > slots[:, None]), [(0, 0), (0, 1)])
        after[row_indices, slots] = self._suffixes[chosen]
        for side, column, fraction in ((before, 0, 0.3), (after, -1, 0.7)):
            rows = np.flatnonzero(rng.random(len(words)) < _NOISE_PROBABILITY * fraction)
            side[rows, column] = self._sample_pool(("noise", _ANY_ENDING), len(rows), rng)
        stems = self._stems[chosen][:, None]
        return Rows(before, stems, stems, after)

    def _choose_replacements(self, rows: Rows, rng: np.random.Generator) -> IdArray:
        count, replaced = rows.row_count, rows.replaced[:, 0]
        names, percentages = list(_SOURCE_PERCENTAGES), np.array([*_SOURCE_PERCENTAGES.values()])
        sources = rng.choice(len(names), count, p=percentages / percentages.sum())
        endings = self._endings[replaced]
        sampled_endings = np.where(
            rng.random(count) < _ANY_ENDING_PROBABILITY, _ANY_ENDING, endings
        )
        pools = self._source_pools[sources, sampled_endings]

        related = np.flatnonzero(sources < len(self._related_pools))
        context = np.hstack([rows.before[related], rows.after[related]])
        context *= context < len(self._keys)  # Noise words are not indexed.
        before = context[:, : rows.before.shape[1]]
        last_columns = ((before > 0) * np.arange(before.shape[1])).argmax(1)
        topic_columns = _sample_columns(self._slot_weights[context], rng)
        indices = np.arange(len(related))
        context_keys = (
            replaced[related],
            before[indices, last_columns],
            context[indices, topic_columns],
        )
        context_key_ids = np.choose(sources[related], context_keys)
        pools[related] = self._related_pools[sources[related], context_key_ids, endings[related]]

        pools = np.where(
            pools < 0, self._source_pools[names.index("people"), sampled_endings], pools
        )
        is_unchanged = sources == names.index("unchanged")
        return np.where(is_unchanged, replaced, self._pools.sample(pools, rng))


def _find_ending(word: str) -> int:
    """Return the index in `_ENDINGS` of the word's ending, a rough sign of its inflection."""
    match = _ENDING_PATTERN.search(word.lower())
    return _ENDINGS.index(match[0] if match else "")


def _sample_columns(weights: NDArray[Any], rng: np.random.Generator) -> IdArray:
    """Draw one column index for each row, in proportion to `weights`."""
    cumulative = weights.cumsum(1)
    points = (1 - rng.random((len(weights), 1))) * cumulative[:, -1:]
    columns: IdArray = (cumulative >= points).argmax(1)
    return columns


def _replace_tails(
    words: IdArray, cut_indices: IdArray, others: IdArray, starts: IdArray
) -> IdArray:
    """Replace each row of `words` from `cut_indices` with its row of `others` from `starts`."""
    columns = np.arange(words.shape[1])
    sources = (columns + (starts - cut_indices)[:, None]).clip(0, len(columns))
    tails = np.take_along_axis(np.pad(others, [(0, 0), (0, 1)]), sources, 1)
    return np.where(columns < cut_indices[:, None], words, tails)
