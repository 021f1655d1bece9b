"""Scores tables chunk by chunk and adds the prediction columns: `Scorer.score_file`."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import numpy as np

from funny_runtime.errors import InputError, validate_positive_int
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import DETAIL_COLUMNS, Predictions
from funny_runtime.metrics import select_funnier
from funny_runtime.tables.columns import (
    Column,
    Field,
    NumberColumn,
    create_number_column,
    set_nulls,
)
from funny_runtime.tables.formula_escaping import unescape_formulas
from funny_runtime.tables.readers.base import TableReader
from funny_runtime.tables.readers.detection import get_source_name, prefix_errors_with_source
from funny_runtime.tables.readers.multi_file import MultiTableReader, SourceChunk
from funny_runtime.tables.schema import LAYOUT_HINT, normalize_column_name
from funny_runtime.tables.top_k import TopKRows
from funny_runtime.tables.writers.output import TableWriter
from funny_runtime.text.edits import Edit, apply_edit_to_raw_text, has_marker, parse_edit
from funny_runtime.types import FloatArray, OnProgress, Progress, RowCounts

_logger = logging.getLogger(__name__)
_MAX_DEFERRED_CHUNKS = 4

type _Edits = list[Edit | InputError]


class ScoredChunk(NamedTuple):
    """A chunk with its predictions. `edits` and `predictions` alternate between a pair's edits."""

    source: SourceChunk
    edits: _Edits
    predictions: Predictions

    def reshape_by_row(self, values: FloatArray | None) -> FloatArray:
        """Return `values` as [rows, edits per row], with NaN for rejected rows or for None."""
        flat = np.full(len(self.edits), np.nan) if values is None else values.copy()
        rows = flat.reshape(len(self.source.chunk), -1)
        rows[list(self.source.chunk.errors)] = np.nan
        return rows


class ProgressTracker:
    """Counts rows, and reports rejected rows to `on_progress` or else to the log."""

    def __init__(self, inputs: MultiTableReader, on_progress: OnProgress | None) -> None:
        self.row_count = self.rejected_count = 0
        self._has_several_files = len(inputs.paths) > 1
        self._on_progress = on_progress

    def add_chunk(self, source: SourceChunk) -> None:
        """Count a chunk whose row errors are all known."""
        prefix = f"{source.source_name}: " if self._has_several_files else ""
        errors = sorted(source.chunk.errors.items())
        messages = [f"{prefix}{source.format_location(index)}: {error}" for index, error in errors]
        self.row_count += len(source.chunk)
        self.rejected_count += len(messages)
        if self._on_progress is None:
            for message in messages:
                _logger.warning("%s", message)
        else:
            progress = Progress(self.row_count, self.rejected_count, source.progress, messages)
            self._on_progress(progress)


def score_tables(
    engine: Engine,
    inputs: MultiTableReader,
    output: TableWriter,
    *,
    details: bool,
    top: int | None,
    on_progress: OnProgress | None,
) -> RowCounts:
    """Write the input rows with their predictions: all in order, or the `top` highest-scoring."""
    output.validate_destination([*inputs.sources, *inputs.paths, str(engine.directory.path)])
    top_rows = None if top is None else TopKRows(validate_positive_int("top", top))
    table = inputs.first_table
    added_fields = _get_prediction_fields(table, details)
    fields = _deduplicate_column_names(inputs.fields, added_fields) + added_fields
    output_indices = list(range(len(fields)))
    if output.format == "submission":
        if details:
            raise InputError("a submission has only id and pred; `details` cannot be set")
        with prefix_errors_with_source(inputs.paths[0]):
            if (id_index := table.find_column(table.columns.id)) is None:
                raise InputError(f"a column is missing: a submission needs {table.columns.id}")
        output_indices, fields = [id_index, output_indices[-1]], [Field("id"), fields[-1]]

    tracker = ProgressTracker(inputs, on_progress)
    with (
        output.open(fields, keeps_row_order=top is None and len(inputs.paths) == 1) as write_rows,
        closing(iter_scored_chunks(inputs, engine)) as scored_chunks,
    ):
        for scored in scored_chunks:
            tracker.add_chunk(scored.source)
            added_columns = _create_prediction_columns(table, scored, details)
            all_columns = [*scored.source.chunk.columns, *added_columns]
            columns = [all_columns[index] for index in output_indices]
            if top_rows:
                scores = scored.reshape_by_row(scored.predictions.scores)
                top_rows.add_rows(columns, scores.max(axis=1))
            else:
                write_rows(columns)
        if top_rows and (columns := top_rows.merge_rows()):
            write_rows(columns)
    return RowCounts(tracker.row_count, tracker.rejected_count)


def iter_scored_chunks(inputs: MultiTableReader, engine: Engine) -> Generator[ScoredChunk]:
    """Yield every input row in order, with its predictions and its error if it is rejected."""
    sides = inputs.first_table.edit_columns

    def parse_chunk(source: SourceChunk) -> tuple[tuple[SourceChunk, _Edits], _Edits]:
        per_side = [side.parse_columns(source.chunk.columns) for side in sides if source.chunk]
        for index, message in source.chunk.errors.items():
            per_side[0][index] = InputError(message)
        edits = per_side[0] if len(per_side) == 1 else list(chain(*zip(*per_side, strict=True)))
        return (source, edits), edits

    tagged_chunks = (parse_chunk(source) for source in _iter_chunks_requiring_marker(inputs))
    for (source, edits), predictions in engine.score_chunks(tagged_chunks):
        for edit_index, message in sorted(predictions.problems.items()):
            row_index, side_index = divmod(edit_index, len(sides))
            suffix = sides[side_index].suffix
            prefix = f"headline {suffix}: " if suffix else ""
            source.chunk.errors.setdefault(row_index, prefix + message)
        if source.chunk:
            yield ScoredChunk(source, edits, predictions)


def _iter_chunks_requiring_marker(inputs: MultiTableReader) -> Iterator[SourceChunk]:
    """Yield the input chunks, and raise if the layout needs markers but no row has one.

    The first chunks are deferred, so that a small table gives one error instead of one per row.
    """
    side = inputs.first_table.edit_columns[0]
    chunks = inputs.iter_chunks()
    deferred: list[SourceChunk] = []
    has_rows = False
    for source in chunks:
        deferred.append(source)
        if chunk := source.chunk:
            headlines, has_rows = chunk.columns[side.indices[0]].to_strings(), True
            is_malformed = len(chunk.errors) == len(chunk)  # Those errors name the real cause.
            if side.parse is not parse_edit or is_malformed or any(map(has_marker, headlines)):
                yield from deferred
                deferred.clear()
                yield from chunks
                return
        if not chunk or len(deferred) > _MAX_DEFERRED_CHUNKS:
            yield from deferred
            deferred.clear()
    if has_rows:
        raise InputError(
            f"{get_source_name(inputs.sources[0])}: there is no marker in any row; {LAYOUT_HINT}; "
            "for other column names set replaced_column or edited_column"
        )


def _has_edited_column(table: TableReader) -> bool:
    side = table.edit_columns[0]
    return normalize_column_name(table.header[side.indices[-1]]) == "edited" + side.suffix


def _get_prediction_fields(table: TableReader, details: bool) -> list[Field]:
    suffixes = [side.suffix for side in table.edit_columns]
    fields = [Field("pred", float)]
    if len(suffixes) == 2:
        fields = [Field("score1", float), Field("score2", float), Field("pred", int)]
    for name, value_type in DETAIL_COLUMNS.items() if details else ():
        if name == "problem":
            fields.append(Field(name, value_type))
        elif name != "edited" or not _has_edited_column(table):
            fields += [Field(name + suffix, value_type) for suffix in suffixes]
    return fields


def _create_prediction_columns(
    table: TableReader, scored: ScoredChunk, details: bool
) -> list[Column]:
    """Return the columns of `_get_prediction_fields`. A rejected row has only `problem`."""
    chunk = scored.source.chunk
    scores = scored.reshape_by_row(scored.predictions.scores).T
    columns: list[Column] = list(map(create_number_column, scores))
    if len(scores) == 2:
        choices = select_funnier(*scores).astype(int).tolist()
        columns.append(NumberColumn(set_nulls(choices, chunk.errors)))
    if not details:
        return columns
    for side_index, side in enumerate([] if _has_edited_column(table) else table.edit_columns):
        headlines = unescape_formulas(chunk.columns[side.indices[0]].to_strings())
        edits = scored.edits[side_index :: len(table.edit_columns)]
        edited = [
            apply_edit_to_raw_text(headline, edit) if isinstance(edit, Edit) else None
            for headline, edit in zip(headlines, edits, strict=True)
        ]
        columns.append(Column(set_nulls(edited, chunk.errors)))
    for name, values in scored.predictions.get_numeric_details().items():
        decimals = 2 if name == "percentile" else 6
        columns += [create_number_column(v, decimals) for v in scored.reshape_by_row(values).T]
    return [*columns, Column(list(map(chunk.errors.get, range(len(chunk)))))]


def _deduplicate_column_names(fields: Sequence[Field], added: Sequence[Field]) -> list[Field]:
    """Number each input column whose name is repeated or reserved: `pred` becomes `pred_1`."""
    reserved = {normalize_column_name(field.name) for field in added}
    input_names = {field.name for field in fields}
    last_numbers: dict[str, int] = {}
    renamed = []
    for field in fields:
        name, number = field.name, last_numbers.get(field.name, 0)
        if name in last_numbers or normalize_column_name(name) in reserved:
            while name in input_names or normalize_column_name(name) in reserved:
                number += 1
                name = f"{field.name}_{number}"
        last_numbers[field.name] = number
        renamed.append(field._replace(name=name))
    return renamed
