"""Exposes a graph's intermediate tensors, such as hidden states, and splits them by row."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from funny_runtime.tokenization.batching import Batch
from funny_runtime.tokenization.encoder import IN_EDIT, SECOND_SEGMENT

type Tensor = NDArray[Any]

# Coprime counts, so that the shape of a tensor in the probe run identifies its layout.
_PROBE_ROWS, _PROBE_TOKENS = 3, 5
_PROBE_ROLES = (0, 0, IN_EDIT, 0, SECOND_SEGMENT)
# By the probe tensor's shape without its last axis: a function that moves the row axis first.
_TO_ROW_MAJOR: dict[tuple[int, ...], Callable[[Tensor, int], Tensor]] = {
    (): lambda tensor, _: tensor,
    (_PROBE_ROWS,): lambda tensor, _: tensor,
    (_PROBE_ROWS, _PROBE_TOKENS): lambda tensor, _: tensor,
    (_PROBE_TOKENS, _PROBE_ROWS): lambda tensor, _: tensor.swapaxes(0, 1),
    (_PROBE_TOKENS * _PROBE_ROWS,): lambda tensor, row_count: tensor.reshape(
        -1, row_count, tensor.shape[-1]
    ).swapaxes(0, 1),
}
# Protocol Buffers field numbers of ValueInfoProto.name, GraphProto.output and ModelProto.graph.
_OUTPUT_FIELD_PATH = (1, 12, 7)


class RowSplitter:
    """Splits a session's extra outputs into one array per row.

    A per-row tensor gives [width], and a per-token tensor gives [tokens, width]. A rejected row,
    or any row of a tensor with another layout, gets an empty array.
    """

    def __init__(
        self, run_graph: Callable[[dict[str, Tensor]], list[Tensor]], names: Sequence[str]
    ) -> None:
        self._names = names
        roles = np.array([_PROBE_ROLES] * _PROBE_ROWS, dtype=np.int64)
        tensors = run_graph({"input_ids": np.zeros_like(roles), "roles": roles})[-len(names) :]
        self._converters = [_TO_ROW_MAJOR.get(tensor.shape[:-1]) for tensor in tensors]

    def split(
        self, row_count: int, batches: Iterable[Batch], results: Iterable[list[Tensor]]
    ) -> dict[str, list[Tensor]]:
        """Return each extra output in row order, given the session's result for each batch."""
        outputs = {name: [np.empty(0)] * row_count for name in self._names}
        for (row_indices, _), result in zip(batches, results, strict=False):
            tensors = result[-len(self._names) :]
            for name, convert, tensor in zip(self._names, self._converters, tensors, strict=True):
                rows = convert(tensor, len(row_indices)) if convert else ()
                for index, row in zip(row_indices, rows, strict=False):
                    outputs[name][index] = row
        return outputs


def serialize_output_declaration(name: str) -> bytes:
    """Return bytes that, appended to a serialized ONNX model, declare the tensor as an output.

    Protocol Buffers merges concatenated messages, so this needs no `onnx` package.
    """
    message = name.encode()
    for field_number in _OUTPUT_FIELD_PATH:
        header, length = [field_number << 3 | 2], len(message)
        while length >= 0x80:  # A varint has seven bits per byte, least significant first.
            header.append(length & 0x7F | 0x80)
            length >>= 7
        message = bytes([*header, length]) + message
    return message
