"""The benchmark's inputs, and the directory that caches its rows and prepared models."""

import atexit
import gc
import json
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from benchmarks.speed.environment import ROOT, Environment
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.data.dataset import DatasetSplits, get_edits
from funny_train.data.loading import load_data

Pairs = list[tuple[str, str]]

_PAIR_COUNT = 300_000


@dataclass
class Workspace:
    """What every suite needs.

    Attributes:
        directory: Holds the cached rows, the prepared models and the results.
        data_paths: The task's directory or zip; empty for the downloaded copy.
        previous_prefix: The virtual environment of an earlier release to compare with.
        is_smoke_test: Whether to shrink every measurement, only to check that it runs.
    """

    directory: Path
    data_paths: Sequence[Path]
    previous_prefix: Path | None = None
    is_smoke_test: bool = False

    def __post_init__(self) -> None:
        self.scratch_dir, bytecode_dir = self.directory / "scratch", self.directory / "bytecode"
        self.scratch_dir.mkdir(parents=True, exist_ok=True)
        self.current = Environment(Path(sys.prefix), bytecode_dir, ROOT)
        prefix = self.previous_prefix
        self.previous = Environment(prefix, bytecode_dir) if prefix else None

    @cached_property
    def data(self) -> DatasetSplits:
        """The task's rows."""
        return load_data(self.data_paths)

    @cached_property
    def pairs(self) -> Pairs:
        """The distinct (headline, edit) pairs that everything is timed on."""
        path = self.directory / "rows.json"
        if not path.exists():
            write_atomic(path, json.dumps(list(islice(_iter_pairs(self.data), _PAIR_COUNT))))
        pairs = [(headline, edit) for headline, edit in json.loads(path.read_bytes())]
        gc.freeze()  # Otherwise the collector's traversals of these rows would be timed too.
        atexit.register(gc.unfreeze)  # Extension modules report frozen objects as leaks.
        return pairs

    def scale_rows(self, row_count: int) -> int:
        """Return `row_count`, or a small fraction of it in a smoke test."""
        return row_count // 200 + 2 if self.is_smoke_test else row_count

    def iter_rounds(self, round_count: int) -> range:
        """Return the indices of `round_count` rounds, or of one in a smoke test."""
        return range(1 if self.is_smoke_test else round_count)


def _iter_pairs(data: DatasetSplits) -> Iterator[tuple[str, str]]:
    """Yield the task's headlines with their own edits, then with each other's."""
    edits = [*get_edits(data.train), *get_edits(data.dev), *(edit for _, edit in data.test)]
    random.Random(0).shuffle(edits)
    seen = set()
    for shift in range(len(edits)):
        for index, edit in enumerate(edits):
            pair = (edit.marked, word := edits[index - shift].replacement)
            # The runtime scores an unchanged edit as 0, and the baselines do not.
            if pair not in seen and word.casefold() != edit.replaced.casefold():
                seen.add(pair)
                yield pair
