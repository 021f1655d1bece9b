"""Error analysis of one model: by group of rows, and its largest errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funny_runtime.metrics import compute_rmse
from funny_runtime.model.grades import GRADES
from funny_train.data.dataset import LabeledExample, get_grade_distribution, get_scores
from funny_train.report.results import ModelResult

_MAX_LISTED_ROWS = 10

# A group's sort order and its name.
_GroupKey = tuple[int, str]


class GroupError(NamedTuple):
    """The error on a group of rows. `bias` is the mean of score minus label."""

    name: str
    row_count: int
    rmse: float
    bias: float


def compute_group_errors(
    result: ModelResult, rows: Sequence[LabeledExample]
) -> dict[str, list[GroupError]]:
    """Group `rows` by each available attribute, and return the groups' errors by table title."""
    groupings = {"By rating": [_find_bin(row.score, (0.5, 1, 1.5, 2)) for row in rows]}
    if any(row.counts for row in rows):
        groupings["By the standard deviation of the judges' grades"] = [
            _find_bin(_compute_grade_std(row), (0.5, 0.8, 1.1)) if row.counts else (9, "no grades")
            for row in rows
        ]
    if result.is_seen is not None:
        groupings["By edit word"] = [
            (0, "seen in training") if is_seen else (1, "not seen") for is_seen in result.is_seen
        ]
    all_labels = get_scores(rows)

    def compute_error(key: _GroupKey, row_keys: list[_GroupKey]) -> GroupError:
        indices = [index for index, row_key in enumerate(row_keys) if row_key == key]
        scores, labels = result.scores[indices], all_labels[indices]
        bias = float(np.mean(scores - labels))
        return GroupError(key[1], len(indices), compute_rmse(scores, labels), bias)

    return {
        title: [compute_error(key, row_keys) for key in sorted(set(row_keys))]
        for title, row_keys in groupings.items()
    }


def find_largest_errors(
    result: ModelResult, rows: Sequence[LabeledExample]
) -> dict[str, list[tuple[LabeledExample, float]]]:
    """Return the most underestimated and overestimated rows with their scores, by table title."""
    scored_rows = zip(rows, result.scores.tolist(), strict=True)
    ranked = sorted(scored_rows, key=lambda item: item[1] - item[0].score)
    underestimated = [(row, score) for row, score in ranked if score < row.score]
    overestimated = [(row, score) for row, score in ranked[::-1] if score > row.score]
    return {
        "Funnier than predicted": underestimated[:_MAX_LISTED_ROWS],
        "Less funny than predicted": overestimated[:_MAX_LISTED_ROWS],
    }


def _compute_grade_std(row: LabeledExample) -> float:
    probabilities = get_grade_distribution(row)
    return float(np.sqrt(probabilities @ (GRADES - probabilities @ GRADES) ** 2))


def _find_bin(value: float, edges: Sequence[float]) -> _GroupKey:
    index = int(np.searchsorted(edges, value + 1e-9))
    if index == len(edges):
        return index, f"{edges[-1]} and over"
    return index, f"{edges[index - 1] if index else 0} to under {edges[index]}"
