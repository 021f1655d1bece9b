"""The public Python interface."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from typing import Any, Unpack

import numpy as np

from funny_runtime.containers import iter_edit_chunks
from funny_runtime.errors import InputError, ModelError
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import Predictions
from funny_runtime.metrics import select_funnier
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.grades import compute_grade_probabilities
from funny_runtime.text.edits import Edit, apply_edit_to_raw_text, read_edit
from funny_runtime.types import (
    ColumnOptions,
    Comparison,
    Errors,
    FileName,
    FloatArray,
    Format,
    OnProgress,
    Pair,
    Pairs,
    Rating,
    RowCounts,
    Sources,
    Suggestion,
)


class Scorer:
    """Predicts the mean grade, from 0 to 3, that judges would give an edited headline.

    A Scorer can be shared between threads, used after a fork, and pickled. Every method that takes
    a (headline, edit) pair accepts a headline with one word marked like `<this/>` and the word or
    short phrase that replaces it, or a plain headline and the whole edited headline.

    Args:
        model: `"default"` or `"fast"`, which are bundled; `"large"` or `"best"`, once
            `funny-export` has built them; or the path of a model directory.
        threads: The maximum number of threads per call. Defaults to the available CPUs.

    Raises:
        ModelError: The model is missing, corrupt or too new, or needs an extra.
        InputError: An argument is invalid.
    """

    def __init__(
        self, model: str | os.PathLike[str] = "default", *, threads: int | None = None
    ) -> None:
        self._engine = Engine(ModelDirectory(model), threads)
        self._requested_threads = threads

    @property
    def threads(self) -> int:
        """The maximum number of threads per call."""
        return self._engine.threads

    def score(self, headline: str, edit: str) -> float:
        """Score one edit.

        Args:
            headline: A headline, with or without one word marked like `<this/>`.
            edit: The replacement for the marked word or, if none is marked, the edited headline.

        Returns:
            The score, from 0 to 3.

        Raises:
            InputError: The pair is invalid.
        """
        return float(self._predict_one(read_edit(headline, edit)).scores[0])

    def rate(self, headline: str, edit: str) -> Rating:
        """Score one edit, and return the model's other outputs for it.

        Args:
            headline: As for `score`.
            edit: As for `score`.

        Returns:
            The edited headline with its score, percentile, fit, grades and sensitivity.

        Raises:
            InputError: The pair is invalid.
        """
        parsed = read_edit(headline, edit)
        predictions = self._predict_one(parsed, details=True)
        score = float(predictions.scores[0])
        grades = tuple(compute_grade_probabilities(predictions.logits[0], score).tolist())
        details = {
            name: None if values is None else float(values[0])
            for name, values in predictions.get_numeric_details().items()
        }
        return Rating(apply_edit_to_raw_text(headline, parsed), score, grades=grades, **details)

    def score_many(self, pairs: Pairs, *, errors: Errors = "raise") -> FloatArray:
        """Score many edits, in batches and on several threads.

        Args:
            pairs: (headline, edit) pairs, rows with named fields, or a container of columns: a
                pandas, polars or Arrow table, a Hugging Face `Dataset` or a dict. The fields are
                `original` with `edit` or `edited`; `original`, `replaced` and `edit`; or exactly
                two with other names, in that order.
            errors: With `"nan"`, an invalid item scores NaN instead of raising.

        Returns:
            A numpy array of scores, in input order.

        Raises:
            InputError: The item at the error's `index` is invalid. Or `pairs` itself cannot be
                read, regardless of `errors`.
        """
        return np.concatenate([np.empty(0), *self._iter_score_chunks(pairs, errors)])

    def stream(
        self, pairs: Pairs, *, errors: Errors = "raise", live: bool = False
    ) -> Iterator[float]:
        """Score many edits lazily, in constant memory.

        Args:
            pairs: As for `score_many`. It is read up to 8,192 items ahead.
            errors: As for `score_many`.
            live: Yield each score without waiting for later items, as a socket or a queue
                requires. `pairs` is then read on another thread. Closing the stream starts no
                further read, but a read that is already blocked takes one item and discards it.

        Returns:
            An iterator of scores, in input order.

        Raises:
            InputError: As for `score_many`, after the scores of the preceding items.
        """
        with closing(self._iter_score_chunks(pairs, errors, live)) as chunks:
            for scores in chunks:
                yield from scores.tolist()

    def grades(self, headline: str, edit: str) -> FloatArray:
        """Predict the distribution of judges' grades for one edit.

        Args:
            headline: As for `score`.
            edit: As for `score`.

        Returns:
            The probabilities that a judge gives 0, 1, 2 and 3. Their mean is the score.

        Raises:
            InputError: The pair is invalid.
        """
        predictions = self._predict_one(read_edit(headline, edit))
        return compute_grade_probabilities(predictions.logits[0], float(predictions.scores[0]))

    def compare(self, first: Pair, second: Pair) -> Comparison:
        """Determine which of two edits is funnier.

        Args:
            first: A (headline, edit) pair.
            second: Another pair, with the same headline or a different one.

        Returns:
            The funnier edit's number, the margin, and both scores.

        Raises:
            InputError: A pair is invalid; the error's `index` is 0 or 1.
        """
        first_score, second_score = self.score_many([first, second]).tolist()
        funnier = int(select_funnier(first_score, second_score))
        return Comparison(funnier, abs(first_score - second_score), (first_score, second_score))

    def suggest(
        self,
        headline: str,
        candidates: Iterable[str] | None = None,
        *,
        top: int = 10,
        exclude: Iterable[str] = (),
    ) -> list[Suggestion]:
        """Find funny replacements for the marked word, or for any word if none is marked.

        Args:
            headline: A headline, with or without one `<word/>` marker.
            candidates: Your own words, which are ranked by score without inflection. By default,
                built-in words are selected for being funny in this headline and fitting it.
            top: The maximum number of suggestions.
            exclude: Words to omit, in any letter case. A built-in word is omitted in all its
                inflected forms.

        Returns:
            The suggestions, funniest first.

        Raises:
            SensitiveTopicError: There are no `candidates`, and the headline's topic is sensitive.
            InputError: An argument is invalid.
        """
        from funny_runtime.suggest.search import suggest  # Imported lazily, for a faster start.

        return suggest(self._engine, headline, candidates, top, exclude)

    def score_file(
        self,
        source: Sources,
        output: FileName,
        *,
        format: Format | None = None,
        details: bool = False,
        top: int | None = None,
        verbatim: bool = False,
        encoding: str = "utf-8",
        on_progress: OnProgress | None = None,
        **columns: Unpack[ColumnOptions],
    ) -> RowCounts:
        """Copy a table and add the column `pred`, in constant memory, as `funny score` does.

        Args:
            source: A CSV, TSV, JSON Lines, JSON, Parquet or .xlsx file, a directory of part
                files, or a list of these with the same columns. `"-"` is standard input.
            output: The file to write atomically. `"-"` is standard output.
            format: The output format. Defaults to the one that the extension of `output`
                implies, or else CSV.
            details: Also add `edited`, `percentile`, `fit`, `sensitive` and `problem`.
            top: Write only this many of the funniest rows, funniest first.
            verbatim: Do not escape CSV or TSV cells that a spreadsheet would run as formulas.
            encoding: The text encoding of the input.
            on_progress: Called with a `Progress` after each chunk of rows. By default, each
                rejected row is logged as a warning.
            **columns: Other column names, as `original_column`, `edit_column`, `edited_column`,
                `replaced_column` and `id_column`; and a workbook's `sheet`.

        Returns:
            The number of rows read, and the number rejected and left with an empty `pred`.

        Raises:
            InputError: A file or an argument is invalid, or `output` is read-only, is an input or
                is inside the model directory.
            FunnyError: The format needs the `tables` extra, which is not installed.
            OSError: A file cannot be read or written.
        """
        from funny_runtime.tables.readers.multi_file import MultiTableReader
        from funny_runtime.tables.scoring import score_tables
        from funny_runtime.tables.writers.output import TableWriter

        writer = TableWriter(output, format, verbatim)
        with MultiTableReader(source, encoding, **columns) as tables:
            return score_tables(
                self._engine, tables, writer, details=details, top=top, on_progress=on_progress
            )

    def evaluate(
        self,
        source: Sources,
        *,
        scale: tuple[float, float] = (0, 3),
        encoding: str = "utf-8",
        on_progress: OnProgress | None = None,
        **columns: Unpack[ColumnOptions],
    ) -> dict[str, float | None]:
        """Evaluate this model on a labeled table, as `funny evaluate` does.

        Args:
            source: As for `score_file`, with the labels in `meanGrade` or `grades`.
            scale: The lowest and the highest label, which are mapped onto 0 and 3.
            encoding: As for `score_file`.
            on_progress: As for `score_file`. Rejected rows are excluded from the metrics.
            **columns: As for `score_file`, and `label_column`.

        Returns:
            For single edits: `rows`, `rmse`, `rmse@10` to `rmse@40`, `slope`, `bias`, `spearman`
            and `constant_rmse`. For pairs: `pairs`, `ties`, `accuracy` and `reward`. A metric that
            is undefined for these rows is None.

        Raises:
            InputError: A file is invalid, no row is valid, or a label is outside `scale`.
            FunnyError: The format needs the `tables` extra, which is not installed.
            OSError: A file cannot be read.
        """
        from funny_runtime.tables.evaluation import evaluate_tables
        from funny_runtime.tables.readers.multi_file import MultiTableReader

        with MultiTableReader(source, encoding, scale=scale, **columns) as tables:
            return evaluate_tables(self._engine, tables, on_progress)

    def __repr__(self) -> str:
        return f"Scorer({self._engine.directory.name_or_path!r}, threads={self.threads})"

    def __reduce__(self) -> tuple[Any, ...]:
        directory = self._engine.directory
        arguments = directory.name_or_path, self._requested_threads, directory.manifest_sha256
        return load_cached_scorer, arguments

    def _predict_one(self, edit: Edit, details: bool = False) -> Predictions:
        predictions = self._engine.score([edit], details=details)
        if predictions.problems:
            raise InputError(predictions.problems[0])
        return predictions

    def _iter_score_chunks(
        self, pairs: Pairs, errors: Errors, live: bool = False
    ) -> Generator[FloatArray]:
        if errors not in ("raise", "nan"):
            raise InputError(f"errors must be 'raise' or 'nan', got {errors!r}")
        offset = 0
        chunks = ((None, edits) for edits in iter_edit_chunks(pairs, live))
        # Closed explicitly: a traceback that references this frame would keep the source open.
        with closing(chunks), closing(self._engine.score_chunks(chunks, details=False)) as results:
            for _, predictions in results:
                if predictions.problems and errors == "raise":
                    index = min(predictions.problems)
                    yield predictions.scores[:index]
                    raise InputError(predictions.problems[index], offset + index)
                yield predictions.scores
                offset += len(predictions.scores)


@lru_cache(maxsize=4)
def load_cached_scorer(model: str, threads: int | None, manifest_sha256: str) -> Scorer:
    """Load a model once per process, although a worker unpickles its Scorer with every task."""
    scorer = Scorer(model, threads=threads)
    if scorer._engine.directory.manifest_sha256 != manifest_sha256:
        raise ModelError(f"the model {model!r} in this process differs from the pickled one")
    return scorer
