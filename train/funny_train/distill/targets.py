"""Combines stored scores and teachers' labels into a student's targets, a shard at a time."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from funny_runtime import InputError
from funny_runtime.types import FloatArray
from funny_train.data.dataset import DatasetSplits, LabeledExample
from funny_train.distill import labeling, transfer
from funny_train.distill.labeling import TeacherOutputs
from funny_train.distill.rows import IdArray, Rows
from funny_train.distill.teachers import Teacher
from funny_train.distill.transfer import TransferSet
from funny_train.neural.batch import Targets
from funny_train.recipe import Recipe

# The sensitive teacher labels one row in this many: the output is easier to learn than the score.
_SENSITIVE_STRIDE = 4
# A word's mean fit is shrunk towards the overall mean as if by this many more rows.
_PRIOR_ROW_COUNT = 5
# The log-odds of fit that a word loses for each e-fold increase in how often people chose it.
_POPULARITY_PENALTY = 0.22


class TargetBuilder:
    """Computes the targets of `transfer_set`'s shards. `teachers` has each that `recipe` names."""

    def __init__(
        self,
        recipe: Recipe,
        data: DatasetSplits,
        transfer_set: TransferSet,
        teachers: Mapping[str, Teacher],
        cache_dir: Path,
    ) -> None:
        self._ranges, edits = recipe.get_teacher_ranges(), transfer_set.fixed_edits
        self._states_from = getattr(recipe, "states_from", None)
        self._sensitive_from = getattr(recipe, "sensitive_from", None)
        self._labelers = {
            name: teacher.create_labeler(transfer_set.table, cache_dir)
            for name, teacher in teachers.items()
        }
        self._stored_scores = {
            name: teachers[name].store.read_scores("transfer", edits)
            for name in (self._ranges if transfer_set.is_stored else ())
        }
        # With `gold_rows`, the judges' grades are on their own copies of these rows.
        counts = {r.edit: r.counts for r in data.train if not (r.from_funlines or recipe.gold_rows)}
        self._fixed = Targets.from_examples(
            [LabeledExample(e, np.nan, counts.get(e)) for e in edits]
        )
        self._fixed.fit[:] = [transfer_set.fit_labels.get(edit, np.nan) for edit in edits]
        self._needs_teacher_fit = getattr(recipe, "fit_loss", 0) and 0 not in self._fixed.fit
        use_counts = Counter(row.edit.replacement.lower() for row in data.train)
        self._use_counts = np.array(
            [use_counts[text.strip().lower()] for text in transfer_set.table.strings], np.int32
        )

    def create_targets(
        self, shard_index: int, rows: Rows, with_states: bool
    ) -> tuple[Targets, TeacherOutputs | None]:
        """Return the shard's targets and, if `with_states`, the outputs of `states_from`."""
        first = shard_index * transfer.SHARD_SIZE
        targets = Targets.create_unlabeled(rows.row_count)
        for column, fixed in zip(targets, self._fixed, strict=True):
            known = fixed[first : first + rows.row_count]
            column[: len(known)] = known
        # A sum of cubes hashes the words. Negative ids differ from those of the judges' rows.
        word_ids = np.hstack([rows.before, rows.replaced, rows.after], dtype=np.int64)
        targets.headline_id[:] = -1 - np.unique((word_ids**3).sum(1), return_inverse=True)[1]

        outputs = None
        labels = np.full((len(self._ranges), rows.row_count, labeling.GRADES.stop), np.nan)
        for name, matrix in zip(self._ranges, labels, strict=True):
            start, stop = (max(0, bound - first) for bound in self._ranges[name])
            stored = self._stored_scores.get(name, np.empty(0))[first : first + rows.row_count]
            scores = np.pad(stored, (0, rows.row_count - len(stored)), constant_values=np.nan)
            if name == self._states_from:
                labeled = self._labelers[name].label_rows(rows, with_states)
                matrix[:], outputs = labeled.labels, labeled if with_states else None
            elif (missing := start + np.flatnonzero(np.isnan(scores[start:stop]))).size:
                matrix[missing] = self._labelers[name].label_rows(rows.take(missing)).labels
            scores = np.where(np.isnan(scores), matrix[:, labeling.SCORE], scores)
            matrix[:, labeling.SCORE] = np.nan
            matrix[start:stop, labeling.SCORE] = scores[start:stop]
        mean = np.ma.masked_invalid(labels).mean(0).filled(np.nan)

        targets.score[:] = mean[:, labeling.SCORE]
        np.copyto(targets.grades, mean[:, labeling.GRADES], where=np.isnan(targets.grades))
        if (has_fit := np.isfinite(mean[:, labeling.FIT])).any():
            targets.fit[has_fit] = debias_fits(
                mean[has_fit, labeling.FIT], rows.replacement[has_fit, 0], self._use_counts
            )
        elif self._needs_teacher_fit:
            raise InputError(
                "fit_loss needs a teacher with a fit output, or shuffled edits in the store; "
                "name a new `scores` directory"
            )
        if self._sensitive_from:
            subset = slice(None, None, _SENSITIVE_STRIDE)
            labeled = self._labelers[self._sensitive_from].label_rows(rows.take(subset))
            targets.sensitive[subset] = labeled.labels[:, labeling.SENSITIVE]
        return targets, outputs

    def compute_state_widths(self, rows: Rows) -> tuple[int, int]:
        """Return the widths of the word states and features, by labelling `rows`."""
        _, words, features = self._labelers[str(self._states_from)].label_rows(rows, True)
        assert words is not None and features is not None
        return words.shape[1], features.shape[1]


def debias_fits(fits: FloatArray, word_ids: IdArray, use_counts: IdArray) -> FloatArray:
    """Lower the fit of words that are above average in any slot, or that people often chose.

    A small student falls back on a word's mean fit, which would let that word fit anywhere.
    """
    logits = logit(fits.clip(1e-4, 1 - 1e-4))
    groups = np.unique(word_ids, return_inverse=True)[1]
    excess = np.bincount(groups, logits - logits.mean())
    excess /= np.bincount(groups) + _PRIOR_ROW_COUNT
    popularity = _POPULARITY_PENALTY * np.log1p(use_counts[word_ids])
    return np.asarray(expit(logits - excess.clip(min=0)[groups] - popularity))
