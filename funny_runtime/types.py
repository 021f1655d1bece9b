"""Public result types and type aliases. Importing this module does not import numpy."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from funny_runtime.junk import detect_junk

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

type Pair = Iterable[str]
# Data frames and other column containers have no common base class, but all are iterable.
type Pairs = Iterable[Any]
type Errors = Literal["raise", "nan"]
type FileName = str | os.PathLike[str]
type Sources = FileName | Iterable[FileName]
Format = Literal["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "submission"]


class ColumnOptions(TypedDict, total=False):
    """Keyword arguments that select a table's columns, named like the command-line options."""

    original_column: str
    edit_column: str
    edited_column: str
    replaced_column: str
    label_column: str
    id_column: str
    sheet: str | None


class Rating(NamedTuple):
    """A model's outputs for one edit.

    Attributes:
        edited: The headline with the edit applied, for display.
        score: The mean grade that judges are expected to give, from 0 to 3.
        percentile: From 0 to 100: the percentage of human edits that this model scores lower.
            None if the model has no score quantiles.
        fit: From 0 to 1: how well the word suits its context in this headline, funny or not.
            None if the model has no such output.
        grades: The probabilities that a judge gives 0, 1, 2 and 3. Their mean is the score.
        sensitive: From 0 to 1: the probability that the headline or its edit is about death,
            violence, abuse, serious illness or a disaster, or demeans a group. None if the model
            has no such output.
    """

    edited: str
    score: float
    percentile: float | None
    fit: float | None
    grades: tuple[float, ...]
    sensitive: float | None = None

    @property
    def is_junk(self) -> bool:
        """Whether the model classifies the edit as junk, as opposed to valid but dull."""
        return self.fit is not None and bool(detect_junk(self.score, self.fit))


class Comparison(NamedTuple):
    """Which of two edits is funnier.

    Attributes:
        funnier: 1 or 2; 1 in a tie.
        margin: The absolute difference between the two scores.
        scores: The scores of the first and the second edit.
    """

    funnier: int
    margin: float
    scores: tuple[float, float]


class Suggestion(NamedTuple):
    """One suggested edit of a headline.

    Attributes:
        edit: The replacement word.
        score: The result of `Scorer.score(headline, edit)`, from 0 to 3.
        headline: The headline with the replaced word marked.
        edited: The headline as it was typed, with the edit applied.
    """

    edit: str
    score: float
    headline: str
    edited: str


class RowCounts(NamedTuple):
    """The outcome of scoring a table.

    Attributes:
        rows: The number of rows read.
        refused: The number of those rows that were rejected.
    """

    rows: int
    refused: int


class Progress(NamedTuple):
    """A progress report on a table.

    Attributes:
        rows: The number of rows read so far.
        refused: The number of those rows that were rejected.
        share: The estimated fraction completed, from 0 to 1, or None for a pipe.
        problems: The location and error message of each row rejected since the last report.
    """

    rows: int
    refused: int
    share: float | None
    problems: list[str]


type OnProgress = Callable[[Progress], object]
