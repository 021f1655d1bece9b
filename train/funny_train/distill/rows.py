"""Edits as arrays of string ids, and their tokenization by index arithmetic.

Each distinct word or replacement is tokenized once, so no Python code runs for each row.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import (
    IN_EDIT,
    SECOND_SEGMENT,
    TEXT_PARTS,
    InputEncoder,
    attach_leading_spaces,
)
from funny_train.neural.network import PaddedBatch

type IdArray = NDArray[np.integer[Any]]

_WORD_PATTERN = re.compile(r" ?[^ ]+")
_REPLACEMENT = Edit._fields.index("replacement")


class Rows(NamedTuple):
    """The four fields of many `Edit`s, each a [rows, strings] matrix of ids in a `StringTable`.

    Id 0, the empty string, pads them and may stand in any column.
    """

    before: IdArray
    replaced: IdArray
    replacement: IdArray
    after: IdArray

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        """Join `parts`, padding each field to its widest."""
        fields = []
        for matrices in zip(*parts, strict=True):
            width = max(matrix.shape[1] for matrix in matrices)
            padded = [np.pad(m, [(0, 0), (0, width - m.shape[1])]) for m in matrices]
            fields.append(np.concatenate(padded))
        return cls(*fields)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.replaced)

    def take(self, indices: IdArray | slice) -> "Rows":
        """Select the rows at `indices`."""
        return Rows._make(field[indices] for field in self)

    def compute_word_offsets(self) -> IdArray:
        """Number all non-empty strings in order; return each row's first number, and the total."""
        return np.append(0, np.cumsum(sum(np.count_nonzero(field, axis=1) for field in self)))


class StringTable(dict[str, int]):
    """Assigns an id to each string when it is first looked up. A word keeps its leading space."""

    def __init__(self) -> None:
        super().__init__({"": 0})
        self.strings = [""]

    def __missing__(self, text: str) -> int:
        self[text] = len(self.strings)
        self.strings.append(text)
        return self[text]

    def encode_texts(
        self, texts: Iterable[str], pattern: re.Pattern[str] = _WORD_PATTERN
    ) -> IdArray:
        """Split each text with `pattern`, and return the padded matrix of the parts' ids."""
        parts = [pattern.findall(text) for text in texts]
        lengths = np.array(list(map(len, parts)), np.int64)
        matrix = np.zeros((len(parts), lengths.max(initial=1)), np.int32)
        mask = np.arange(matrix.shape[1]) < lengths[:, None]
        matrix[mask] = [self[part] for part in chain.from_iterable(parts)]
        return matrix

    def encode_edits(self, edits: Iterable[Edit]) -> Rows:
        """Convert edits to `Rows`. The replaced text and the replacement are one string each."""
        spaced = [attach_leading_spaces(edit.remove_decoration()) for edit in edits]
        patterns = (_WORD_PATTERN, re.compile(".+"), re.compile(".+"), _WORD_PATTERN)
        return Rows._make(
            self.encode_texts([edit[field] for edit in spaced], pattern)
            for field, pattern in enumerate(patterns)
        )

    def decode_rows(self, rows: Rows) -> list[Edit]:
        """Convert `Rows` back to edits."""
        get_string = self.strings.__getitem__
        fields = (["".join(map(get_string, ids)) for ids in field.tolist()] for field in rows)
        return [
            Edit((before + " " * old.startswith(" ")).lstrip(), old.strip(), new.strip(), after)
            for before, old, new, after in zip(*fields, strict=True)
        ]


class RowEncoder:
    """Tokenizes `Rows` to the ids and roles that `encoder` gives their edits."""

    def __init__(self, encoder: InputEncoder, table: StringTable) -> None:
        self.max_tokens = encoder.max_tokens
        self._parts = encoder.parts
        # A tokenizer may drop a string, but a replacement must have a token to pool over.
        tokens = [encoder.tokenize(text) for text in table.strings]
        special_ids = [*(p for p in self._parts if isinstance(p, int)), encoder.tokenize.unknown]
        self._special_entries = {id_: len(tokens) + i for i, id_ in enumerate(special_ids)}
        tokens += [[id_] for id_ in special_ids]
        self._lengths = np.array(list(map(len, tokens)), np.int32)
        self._offsets = np.cumsum(self._lengths) - self._lengths
        self._token_ids = np.fromiter(chain.from_iterable(tokens), np.int64)

    def count_tokens(self, rows: Rows) -> IdArray:
        """Return the number of tokens in each row."""
        lengths = [self._lengths[field].sum(1) for field in rows]
        lengths[_REPLACEMENT] = lengths[_REPLACEMENT].clip(min=1)
        total = np.zeros(rows.row_count, np.int64)
        for part in self._parts:
            total += 1 if isinstance(part, int) else sum(lengths[f] for f in TEXT_PARTS[part])
        return total

    def encode(self, rows: Rows) -> tuple[PaddedBatch, IdArray]:
        """Return the batch, and each token's word number within its row (-1 if it has none)."""
        entries, column_roles, word_numbers = self._arrange_columns(rows)
        lengths = self._lengths[entries]
        row_lengths = lengths.sum(1)
        cells = np.flatnonzero(lengths)
        cell_lengths = lengths.ravel()[cells]
        token_cells = np.repeat(cells, cell_lengths)
        shifts = self._offsets[entries.ravel()[cells]] - (np.cumsum(cell_lengths) - cell_lengths)
        token_indices = np.repeat(shifts, cell_lengths) + np.arange(len(token_cells))

        mask = np.arange(row_lengths.max()) < row_lengths[:, None]
        ids, roles = np.zeros((2, *mask.shape), np.int64)
        token_words = np.full(mask.shape, -1)
        ids[mask] = self._token_ids[token_indices]
        roles[mask] = column_roles[token_cells % entries.shape[1]]
        token_words[mask] = word_numbers.ravel()[token_cells]
        return PaddedBatch._make(
            map(torch.from_numpy, (ids, roles, mask.astype(np.int64)))
        ), token_words

    def _arrange_columns(self, rows: Rows) -> tuple[IdArray, IdArray, IdArray]:
        """Order the fields by the template; return entries, column roles and word numbers."""
        boundaries = np.cumsum([field.shape[1] for field in rows])[:-1]
        numbers = np.hsplit(np.cumsum(np.hstack(rows) > 0, 1, np.int32) - 1, boundaries)
        has_tokens = self._lengths[rows.replacement] > 0
        rows = rows._replace(
            replacement=np.where(has_tokens, rows.replacement, len(self._lengths) - 1)
        )

        entries, word_numbers, roles = [], [], []
        text_part_count = edit_column = 0
        for part in self._parts:
            text_part_count += isinstance(part, str)
            segment = SECOND_SEGMENT if text_part_count > 1 else 0
            if isinstance(part, int):
                entries.append(np.full_like(rows.replaced, self._special_entries[part]))
                word_numbers.append(np.full_like(rows.replaced, -1))
                roles.append(segment)
                continue
            for field in TEXT_PARTS[part]:
                edit_column = len(roles) if field == _REPLACEMENT else edit_column
                entries.append(rows[field])
                word_numbers.append(numbers[field])
                roles += [segment] * rows[field].shape[1]
        roles[edit_column] += IN_EDIT
        return np.hstack(entries), np.array(roles), np.hstack(word_numbers)
