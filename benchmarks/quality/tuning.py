"""Prints the table in docs/tuning.md: `python -m benchmarks.quality.tuning DATA`.

The ratings are sampled from dev by headline, and each tuned model is evaluated on the rest of dev.
The training rows cannot be used, because the bundled models were trained on them.
"""

import random
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from funny_runtime.metrics import compute_rmse
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.types import FloatArray
from funny_runtime.utils.terminal import format_table
from funny_train.bootstrap import get_group_ids
from funny_train.data import resources
from funny_train.data.dataset import LabeledExample, get_edits, get_scores
from funny_train.data.loading import load_data
from funny_train.distill.junk import generate_junk_edits
from funny_train.tune.categories import load_category_words
from funny_train.tune.correction import LEVEL_NONE
from funny_train.tune.features import FeatureExtractor
from funny_train.tune.selection import select_level

# WordNet's name for each category. The last is not one of the categories that tuning lists.
_CATEGORIES = {"food": "noun.food", "animals": "noun.animal", "communication": "noun.communication"}
_HEADER = ("ratings", "changed", "RMSE change", "learned", "on new words", "junk wins")


class TrialResult(NamedTuple):
    """The metrics of one tuned model on the held-out headlines."""

    is_changed: bool
    rmse_change: float
    learned_offset: float
    new_word_offset: float
    junk_win_rates: list[float]


class TuningExperiment:
    """Tunes `model` on samples of `dev`, whose ratings are shifted to simulate other judges."""

    def __init__(self, model: str, dev: list[LabeledExample]) -> None:
        self._extractor, self._dev = FeatureExtractor(ModelDirectory(model)), dev
        self._features = self._extractor.extract_features(get_edits(dev))
        self._junk = self._extractor.extract_features(
            generate_junk_edits(get_edits(dev), random.Random(1))
        )
        self._group_ids = get_group_ids(dev)
        self._listed_words = [w.lower() for words in load_category_words().values() for w in words]
        self.words = np.array([row.edit.replacement.lower() for row in dev])

    def run_trial(self, rating_count: int, offsets: FloatArray, seed: int) -> TrialResult:
        """Add `offsets` to the ratings, tune on `rating_count` of them and test on the rest."""
        labels = clip_to_grade_range(get_scores(self._dev) + offsets)
        group_order = np.random.default_rng(seed).permutation(self._group_ids.max() + 1)
        indices = np.argsort(group_order[self._group_ids], kind="stable")[:rating_count]
        held_out = ~np.isin(self._group_ids, self._group_ids[indices])
        examples = [LabeledExample(self._dev[index].edit, labels[index]) for index in indices]
        selection = select_level(self._extractor, examples)

        base, tuned = self._features.scores, selection.correction.apply(self._features)
        increase, is_favored = tuned - base, offsets == 1
        is_new = ~np.isin(self.words, [*self.words[indices], *self._listed_words])
        learned_offset, new_word_offset = (
            increase[mask & is_favored].mean() - increase[held_out & ~is_favored].mean()
            if is_favored.any()
            else np.nan
            for mask in (held_out, held_out & is_new)
        )
        junk_wins = [self._junk.scores > base, selection.correction.apply(self._junk) > tuned]
        errors = [compute_rmse(scores[held_out], labels[held_out]) for scores in (base, tuned)]
        rates = [float(wins[held_out].mean()) for wins in junk_wins]
        is_changed = selection.level != LEVEL_NONE
        return TrialResult(
            is_changed, errors[1] - errors[0], learned_offset, new_word_offset, rates
        )


def is_in_category(word: str, category: str) -> bool:
    """Return whether at least a third of `word`'s noun senses in WordNet are in `category`."""
    senses = [sense.lexname() for sense in resources.load_corpus("wordnet").synsets(word, "n")]
    return bool(senses) and 3 * senses.count(category) >= len(senses)


def format_trials(trials: list[TrialResult]) -> list[str]:
    """Format the mean and the worst value of each metric over `trials`."""
    changed, rmse_changes, *offsets, junk_win_rates = zip(*trials, strict=True)
    return [
        f"{sum(changed)} of {len(trials)}",
        f"{np.mean(rmse_changes):+.3f} ({max(rmse_changes):+.3f})",
        *("" if np.isnan(v[0]) else f"{np.mean(v):.2f} ({min(v):.2f})" for v in offsets),
        "{:.1%} → {:.1%}".format(*np.mean(junk_win_rates, axis=0)),
    ]


@click.command()
@click.argument("data_path", metavar="DATA", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="default", show_default=True)
@click.option("--seeds", "seed_count", default=5, show_default=True, type=click.IntRange(min=1))
def main(data_path: Path, model: str, seed_count: int) -> None:
    """Measure tuning on the task's directory or zip. It needs `funny-train data wordnet`."""
    experiment = TuningExperiment(model, load_data([data_path]).dev)
    no_offsets = np.zeros(len(experiment.words))
    scenarios = [(count, "the task's judges", no_offsets) for count in (50, 300, 1500)]
    scenarios.append((300, "half a point more for everything", no_offsets + 0.5))
    for name, category in _CATEGORIES.items():
        offsets = no_offsets + [is_in_category(word, category) for word in experiment.words]
        scenarios.append((300, f"a point more for {name}", offsets))
    rows = []
    for rating_count, label, offsets in scenarios:
        trials = [experiment.run_trial(rating_count, offsets, seed) for seed in range(seed_count)]
        rows.append([f"{rating_count:,}, {label}", *format_trials(trials)])
    click.echo(format_table(_HEADER, rows, markdown=True))


if __name__ == "__main__":
    main()
