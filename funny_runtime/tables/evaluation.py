"""Computes a model's metrics on labelled tables: `Scorer.evaluate`."""

from collections.abc import Sequence
from contextlib import closing
from functools import cache

import numpy as np

from funny_runtime.errors import InputError
from funny_runtime.inference.engine import Engine
from funny_runtime.metrics import compute_comparison_metrics, compute_rating_metrics
from funny_runtime.tables.labels import LabelReader, ScaleError
from funny_runtime.tables.readers.detection import prefix_errors_with_source
from funny_runtime.tables.readers.multi_file import MultiTableReader, SourceChunk
from funny_runtime.tables.scoring import ProgressTracker, iter_scored_chunks
from funny_runtime.types import FloatArray, OnProgress


def evaluate_tables(
    engine: Engine, inputs: MultiTableReader, on_progress: OnProgress | None
) -> dict[str, float | None]:
    """Return the task's metrics over the rows that have a valid edit and a label."""
    with prefix_errors_with_source(inputs.paths[0]):
        readers = [
            LabelReader(inputs.first_table, side) for side in inputs.first_table.edit_columns
        ]
    tracker = ProgressTracker(inputs, on_progress)
    score_chunks, label_chunks = [], []
    with closing(iter_scored_chunks(inputs, engine)) as scored_chunks:
        for scored in scored_chunks:
            labels = _parse_labels(scored.source, readers)
            tracker.add_chunk(scored.source)
            scores = scored.reshape_by_row(scored.predictions.scores)
            is_valid = ~np.isnan(scores[:, 0])
            score_chunks.append(scores[is_valid])
            label_chunks.append(labels[is_valid])
    if tracker.row_count == tracker.rejected_count:
        raise InputError("there is no row to evaluate")

    scores, labels = np.concatenate(score_chunks), np.concatenate(label_chunks)
    if len(readers) == 1:
        return compute_rating_metrics(scores[:, 0], labels[:, 0])
    return compute_comparison_metrics(scores, labels)


def _parse_labels(source: SourceChunk, readers: Sequence[LabelReader]) -> FloatArray:
    """Return labels as [rows, readers], adding a row error for each invalid label."""
    errors = source.chunk.errors
    labels = np.full((len(source.chunk), len(readers)), np.nan)
    for reader_index, reader in enumerate(readers):
        parse_mean = cache(reader.parse_mean)  # A column has few distinct labels.
        for index, cell in enumerate(source.chunk.columns[reader.column_index].to_strings()):
            try:
                if index not in errors:
                    labels[index, reader_index] = parse_mean(cell)
            except ScaleError as error:
                location = f"{source.source_name}: {source.format_location(index)}"
                raise InputError(f"{location}: {error}") from None
            except InputError as error:
                errors[index] = str(error)
    return labels
