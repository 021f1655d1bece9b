"""Extracts the features for a correction from the graph of a frozen model.

Graphs differ between releases, so this assumes only that a Gemm computes `logits` and that some
layer norms output one state per token.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from funny_runtime import InputError
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import Predictions
from funny_runtime.inference.session import Session
from funny_runtime.model.directory import GRAPH_FILENAME, ModelDirectory
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import IN_EDIT, Encoding
from funny_runtime.types import FloatArray
from funny_train.data.encoding import encode_edits
from funny_train.progress import create_progress_bar

# The stored names of the axis orders of hidden states: rows, tokens and width. In `TOKEN_MAJOR` the
# first two axes may be flattened.
ROW_MAJOR, TOKEN_MAJOR = "rtw", "trw"

# Bounds the memory for the per-token states.
_CHUNK_SIZE = 512


class FeatureTensorNames(NamedTuple):
    """The name of the head's input, if any, and each selected hidden state's axis order by name."""

    head: str | None
    states: dict[str, str]

    def list_names(self) -> list[str]:
        """List the names of the hidden states and then of the head's input."""
        return [*self.states, self.head] if self.head else []


class Features(NamedTuple):
    """The base model's outputs, one row per edit.

    `head` is the head's input. `word` is the replacement's mean-pooled hidden states, followed by
    `head`. Both have zero columns unless the model is a transformer.
    """

    scores: FloatArray
    head: FloatArray
    word: FloatArray

    def take(self, index: Any) -> "Features":
        """Return the rows that the NumPy `index` selects."""
        return Features(self.scores[index], self.head[index], self.word[index])


class FeatureExtractor:
    """Computes the features of edits. By default it finds the tensors in the model's graph."""

    def __init__(
        self, model: ModelDirectory, tensor_names: FeatureTensorNames | None = None
    ) -> None:
        self.tensor_names = tensor_names or _find_feature_tensors(model)
        self._encoder = model.load_encoder()
        self._engine = Engine(model, extra_outputs=self.tensor_names.list_names())

    def extract_features(self, edits: Sequence[Edit]) -> Features:
        """Compute the features of one or more edits, or raise `EditTooLongError`."""
        starts = range(0, len(edits), _CHUNK_SIZE)
        chunks = (edits[start : start + _CHUNK_SIZE] for start in starts)
        tagged_chunks = ((encode_edits(chunk, self._encoder), chunk) for chunk in chunks)
        parts = []
        with create_progress_bar("extracting features", len(edits), "row") as progress_bar:
            for encodings, predictions in self._engine.score_chunks(tagged_chunks, details=False):
                parts.append(self._pool_features(encodings, predictions))
                progress_bar.update(len(encodings))
        return Features(*map(np.concatenate, zip(*parts, strict=True)))

    def can_encode(self, edit: Edit) -> bool:
        """Return whether `edit` is within the model's token limit."""
        try:
            self._encoder.encode(edit)
        except InputError:
            return False
        return True

    def _pool_features(self, encodings: list[Encoding], predictions: Predictions) -> Features:
        if not self.tensor_names.head:
            empty = np.empty((len(encodings), 0))
            return Features(predictions.scores, empty, empty)
        outputs = predictions.extra_outputs
        spans = [slice(encoding.edit_start, encoding.edit_end) for encoding in encodings]
        pooled = [
            np.stack(
                [row[span].mean(axis=0) for row, span in zip(outputs[name], spans, strict=True)]
            )
            for name in self.tensor_names.states
        ]
        head = np.stack(outputs[self.tensor_names.head])
        return Features(predictions.scores, head, np.hstack([*pooled, head]))


def _find_feature_tensors(model: ModelDirectory) -> FeatureTensorNames:
    if model.manifest["family"] != "transformer":
        return FeatureTensorNames(None, {})
    graph = onnx.load_from_string(model.read(GRAPH_FILENAME)).graph
    names = [
        node.output[0]
        for node in graph.node
        if node.op_type.endswith(("LayerNormalization", "RMSNormalization"))
    ]
    # In a batch of 2 rows and 5 tokens, a tensor's shape identifies its axis order.
    roles = np.array([[0, 0, IN_EDIT, 0, 0]] * 2, dtype=np.int64)
    axis_orders = {(2, 5): ROW_MAJOR, (5, 2): TOKEN_MAJOR, (10,): TOKEN_MAJOR}
    tensors = Session(model, 1, names).run({"input_ids": np.zeros_like(roles), "roles": roles})
    states = [
        (name, axis_orders[tensor.shape[:-1]])
        for name, tensor in zip(names, tensors[len(tensors) - len(names) :], strict=True)
        if tensor.shape[:-1] in axis_orders
    ]
    # The first state is the most lexical, and the middle one has combined the subwords.
    selected = [states[0], states[len(states) // 2]] if states else []
    return FeatureTensorNames(_find_head_input(graph), dict(selected))


def _find_head_input(graph: onnx.GraphProto) -> str | None:
    """Return the input name of the last Gemm before `logits`."""
    producers = {output: node for node in graph.node for output in node.output}
    node = producers.get("logits")
    while node and node.input:
        if node.op_type == "Gemm":
            return str(node.input[0])
        node = producers.get(node.input[0])
    return None
