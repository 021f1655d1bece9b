"""Adds a score column to a Spark DataFrame. Needs the `spark` extra."""

import os
import shutil
import tempfile
import weakref
import zipfile
from pathlib import Path

import numpy as np

from funny_runtime.containers import iter_edit_chunks
from funny_runtime.errors import InputError
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import DETAIL_COLUMNS
from funny_runtime.model.directory import MANIFEST_FILENAME, ModelDirectory
from funny_runtime.model.registry import BUNDLED_MODELS_DIR
from funny_runtime.scorer import load_cached_scorer
from funny_runtime.text.edits import Edit, apply_edit_to_raw_text
from funny_runtime.types import FloatArray
from funny_runtime.utils.extras import require_extra

with require_extra(ModuleNotFoundError):
    import pyarrow
    from pyspark import SparkContext, SparkFiles
    from pyspark.sql import Column, DataFrame
    from pyspark.sql.pandas.functions import arrow_udf

_SPARK_TYPES: dict[type, str] = {str: "string", float: "double"}
_INPUT_NAMES = ("original", "edit", "replaced")
_STRUCT_FIELDS = {"score": float} | DETAIL_COLUMNS

_archive_names = weakref.WeakKeyDictionary[SparkContext, set[str]]()


def with_scores(
    frame: DataFrame,
    headline: str | Column = "original",
    edit: str | Column = "edit",
    *,
    replaced: str | Column | None = None,
    output: str = "pred",
    model: str | os.PathLike[str] = "default",
    threads: int = 1,
    details: bool = False,
) -> DataFrame:
    """Add a column of scores to a Spark DataFrame.

    Workers need this package installed. A model that is not bundled need only be on the driver.

    Args:
        frame: The rows to score.
        headline: The column of headlines, with or without one word marked like `<this/>`.
        edit: The column of replacement words or, if no word is marked, of edited headlines.
        replaced: The column of replaced words, for headlines without a marker.
        output: The name of the new column, which is null for a rejected row.
        model: A model name or directory, as for `Scorer`.
        threads: The number of threads per task. Spark already runs one task per core.
        details: Also add `edited`, `percentile`, `fit`, `sensitive` and `problem`, which is the
            error message of a rejected row.

    Returns:
        `frame` with the new columns appended.

    Raises:
        InputError: `frame` already has a column with a new column's name, or an argument is
            invalid.
        ModelError: The model is missing, corrupt or too new.
    """
    _validate_column_names(frame, output, details)
    directory = ModelDirectory(model)
    Engine(directory, threads)  # An invalid model or argument fails here, not in every task.
    is_bundled = directory.path.parent == BUNDLED_MODELS_DIR
    name, manifest_sha256 = directory.name_or_path, directory.manifest_sha256
    if not is_bundled:
        name = _distribute_model(directory, frame.sparkSession.sparkContext)

    def score(*arrays: pyarrow.Array) -> pyarrow.Array:
        location = name if is_bundled else SparkFiles.get(name)
        engine = load_cached_scorer(location, threads, manifest_sha256)._engine
        values = (array.to_pylist() for array in arrays)
        return _score_batch(engine, dict(zip(_INPUT_NAMES, values, strict=False)), details)

    schema = ", ".join(f"{key} {_SPARK_TYPES[value]}" for key, value in _STRUCT_FIELDS.items())
    # The type stubs lack this overload.
    udf = arrow_udf(score, schema if details else "double")  # type: ignore[call-overload]
    inputs = (headline, edit) if replaced is None else (headline, edit, replaced)
    columns = (frame[column] if isinstance(column, str) else column for column in inputs)
    result = udf(*(column.cast("string") for column in columns))
    if not details:
        return frame.withColumn(output, result)
    return frame.withColumns({output: result["score"]} | {k: result[k] for k in DETAIL_COLUMNS})


def _validate_column_names(frame: DataFrame, output: str, details: bool) -> None:
    """Spark would silently replace an existing column whose name matches in any letter case."""
    existing = set(map(str.casefold, frame.columns))
    if output.casefold() in existing:
        raise InputError(f"frame already has a column {output!r}; pass another name as output")
    if details and (conflicts := (existing | {output.casefold()}).intersection(DETAIL_COLUMNS)):
        raise InputError(f"details=True would replace the column {min(conflicts)!r}; rename it")


def _score_batch(
    engine: Engine, columns: dict[str, list[str | None]], details: bool
) -> pyarrow.Array:
    edits = [edit for chunk in iter_edit_chunks(columns) for edit in chunk]
    predictions = engine.score(edits, details=details)

    def to_arrow(values: FloatArray | None) -> pyarrow.Array:
        if values is None:
            return pyarrow.nulls(len(edits), pyarrow.float64())
        return pyarrow.array(values, mask=np.isnan(values))

    if not details:
        return to_arrow(predictions.scores)
    errors = [predictions.problems.get(index) for index in range(len(edits))]
    edited = [
        apply_edit_to_raw_text(headline, edit)
        if headline and isinstance(edit, Edit) and not error
        else None
        for headline, edit, error in zip(columns["original"], edits, errors, strict=True)
    ]
    arrays = {
        "score": to_arrow(predictions.scores),
        "edited": pyarrow.array(edited, pyarrow.string()),
        "problem": pyarrow.array(errors, pyarrow.string()),
        **{name: to_arrow(values) for name, values in predictions.get_numeric_details().items()},
    }
    return pyarrow.StructArray.from_arrays(map(arrays.get, _STRUCT_FIELDS), list(_STRUCT_FIELDS))


def _distribute_model(directory: ModelDirectory, context: SparkContext) -> str:
    """Send `directory` to the workers once, and return its content-addressed archive name."""
    name = f"funny-{directory.manifest_sha256[:16]}"
    distributed = _archive_names.setdefault(context, set())
    if name not in distributed:
        # Spark serves the archive from this path for the lifetime of the context.
        staging_dir = tempfile.mkdtemp(prefix="funny-")
        weakref.finalize(context, shutil.rmtree, staging_dir, ignore_errors=True)
        path = Path(staging_dir, f"{name}.zip")
        with zipfile.ZipFile(path, "w") as archive:
            for filename in (MANIFEST_FILENAME, *directory.manifest["files"]):
                archive.write(directory.path / filename, filename)
        context.addArchive(f"{path.as_uri()}#{name}")
        distributed.add(name)
    return name
