"""Groups rows into batches of equal length, since graphs take no padding."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple, cast

import numpy as np

from funny_runtime.errors import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import InputEncoder, TokenLayout
from funny_runtime.types import IntArray
from funny_runtime.utils.chunking import iter_slices_releasing_gil


class Batch(NamedTuple):
    """A graph's `inputs` for the rows at `row_indices` in their chunk."""

    row_indices: Sequence[int]
    inputs: dict[str, IntArray]


def create_batches(
    edits: Sequence[Edit | InputError],
    encoder: InputEncoder,
    batch_tokens: int,
    mixed_edits: bool = False,
) -> tuple[list[Batch], dict[int, str]]:
    """Return batches of at most about `batch_tokens`, and the error of each row that is in none.

    The edits in a batch have equal token counts too, unless `mixed_edits` is true.
    """
    errors: dict[int, str] = {}
    indices: Sequence[int] = range(len(edits))
    if set(map(type, edits)) != {Edit}:
        errors = {i: edit.reason for i, edit in enumerate(edits) if isinstance(edit, InputError)}
        indices = [index for index in indices if index not in errors]
        edits = [edits[index] for index in indices]
    token_ids: list[bytes] = []
    layouts: list[TokenLayout] = []
    for edit_slice in iter_slices_releasing_gil(cast("Sequence[Edit]", edits)):
        slice_ids, slice_layouts = encoder.pack(edit_slice)
        token_ids += slice_ids
        layouts += slice_layouts

    rows_by_shape: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row, layout in enumerate(layouts):
        rows_by_shape[layout.shape].append(row)
    # Sorted, so that even with `mixed_edits` most batches of a large chunk have one edit length.
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for (length, edit_length), rows in sorted(rows_by_shape.items()):
        groups[length, 0 if mixed_edits else edit_length] += rows

    batches = []
    for (length, _), group in groups.items():
        if error := layouts[group[0]].error:
            errors |= {indices[row]: error for row in group}
            continue
        batch_size = ceil(len(group) / ceil(len(group) * length / batch_tokens))
        for start in range(0, len(group), batch_size):
            rows = group[start : start + batch_size]
            batch_ids = b"".join([token_ids[row] for row in rows])
            batch_roles = b"".join([layouts[row].roles for row in rows])
            inputs = create_graph_inputs(batch_ids, batch_roles, len(rows), length)
            batches.append(Batch([indices[row] for row in rows], inputs))
    return batches, errors


def create_graph_inputs(
    token_ids: bytes, roles: bytes, row_count: int, length: int
) -> dict[str, IntArray]:
    """Return zero-copy [row_count, length] views of packed int64 buffers, by graph input name."""
    return {
        "input_ids": np.ndarray((row_count, length), np.int64, token_ids),
        "roles": np.ndarray((row_count, length), np.int64, roles),
    }
