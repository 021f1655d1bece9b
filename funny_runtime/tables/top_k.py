"""Selects the highest-scoring rows of a stream in bounded memory."""

from collections.abc import Sequence

import numpy as np

from funny_runtime.tables.columns import Column
from funny_runtime.types import FloatArray, IntArray


class TopKRows:
    """The `top_k` highest-scoring rows added so far. The earlier row wins a tie."""

    def __init__(self, top_k: int) -> None:
        self._top_k = top_k
        self._scores: list[FloatArray] = []
        self._chunks: list[list[Column]] = []
        self._row_count = 0
        self._threshold = -np.inf

    def add_rows(self, columns: Sequence[Column], scores: FloatArray) -> None:
        """Add candidate rows. A row whose score is NaN is ignored."""
        candidates = np.flatnonzero(scores > self._threshold)
        if len(candidates):
            self._store_top_rows(columns, scores, candidates)
        if self._row_count >= 2 * self._top_k:  # Amortizes the cost of sorting.
            self.merge_rows()
            self._threshold = self._scores[0][-1]

    def merge_rows(self) -> list[Column]:
        """Return the columns of the top rows by descending score, or [] if there are no rows."""
        if not self._chunks:
            return []
        columns = [first.concatenate(rest) for first, *rest in zip(*self._chunks, strict=True)]
        scores = np.concatenate(self._scores)
        self._scores, self._chunks, self._row_count = [], [], 0
        self._store_top_rows(columns, scores, np.arange(len(scores)))
        return self._chunks[0]

    def _store_top_rows(
        self, columns: Sequence[Column], scores: FloatArray, candidates: IntArray
    ) -> None:
        indices = candidates[np.argsort(-scores[candidates], kind="stable")[: self._top_k]].tolist()
        self._scores.append(scores[indices])
        self._chunks.append([column.take(indices) for column in columns])
        self._row_count += len(indices)
