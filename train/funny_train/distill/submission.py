"""Blends stored scores, for a report on dev and a submission on test. No model is loaded."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from funny_runtime import InputError
from funny_runtime.metrics import compute_rating_metrics, compute_rmse
from funny_runtime.tables.writers.submission import write_submission
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.data.dataset import DatasetSplits, get_edits, get_headline_key, get_scores
from funny_train.distill.blend import Blend
from funny_train.distill.store import TeacherScores, list_stored_teachers


def blend_stored_scores(
    names: Sequence[str], data: DatasetSplits, scores_dir: Path, submission: Path | None
) -> dict[str, object]:
    """Blend the named teachers, or all; write any submission; and return the fields to print."""
    stored = list_stored_teachers(scores_dir)
    if unknown := [name for name in names if name not in stored]:
        raise InputError(f"{scores_dir} has no scores of {unknown[0]}; it has {', '.join(stored)}")
    # A teacher that has scored only transfer rows is not a candidate for the blend.
    names = names or [name for name in stored if TeacherScores(scores_dir, name).has_split("dev")]
    if not names:
        raise InputError(
            f"{scores_dir} holds no teachers' scores; add some with `funny-train teach`"
        )
    if len({get_headline_key(row.edit) for row in data.dev}) < 2:
        raise InputError("a blend needs at least two dev headlines")
    dev, labels = (
        _read_score_matrix(names, scores_dir, "dev", get_edits(data.dev)),
        get_scores(data.dev),
    )
    blend = Blend(dev, data.dev)
    if submission:
        if not data.test or not all(row_id for row_id, _ in data.test):
            raise InputError("a submission needs a test.csv with ids in the data directory")
        test = blend(_read_score_matrix(names, scores_dir, "test", [edit for _, edit in data.test]))
        write_submission(submission, [row_id for row_id, _ in data.test], test)
    members: dict[str, object] = {
        name: f"weight {weight:.3f}, alone {compute_rmse(scores, labels):.4f}"
        for name, weight, scores in zip(names, blend.weights, dev.T, strict=True)
    }
    return (
        members
        | {"intercept": blend.intercept}
        | compute_rating_metrics(blend.predict_cross_validated(), labels)
    )


def _read_score_matrix(
    names: Sequence[str], scores_dir: Path, split: str, edits: Sequence[Edit]
) -> FloatArray:
    columns = [TeacherScores(scores_dir, name).read_scores(split, edits) for name in names]
    for name, column in zip(names, columns, strict=True):
        if np.isnan(column).any():
            raise InputError(f"{name} has no {split} scores; run `funny-train teach` on it")
    return np.stack(columns, axis=1)
