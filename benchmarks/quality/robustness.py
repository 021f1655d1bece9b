"""Measures models on junk, phrases and sensitive topics: `python -m benchmarks.quality.robustness`.

Other entries replace the human edit in each dev row. They are model-written, independently of the
generator that students train on.
"""

import json
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, combinations, cycle, permutations
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.metrics import roc_auc_score

from funny_runtime import FunnyError
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import Predictions
from funny_runtime.metrics import compute_comparison_metrics
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.text.edits import Edit
from funny_runtime.text.normalization import normalize_text
from funny_train.data.dataset import LabeledExample, get_edits, get_headline_key, get_scores
from funny_train.data.headlines import load_headline_sets
from funny_train.data.loading import load_data
from funny_train.data.sensitive import load_sensitive_labels

STOCK_WORDS = ("underwear", "pants", "toupee", "cheese", "pizza", "monkey", "clown", "farts")
JUNK = {
    "keyboard noise": "asdfgh|sdkjfh|qwerty|xkcdqz|jjjjjj|lkjhgf|zxqwv|fjdksla|hjkl|a8f3kd|wertyui",
    "symbols": "!!!|???|...|@#$%|***|:-)|#|$$$|~~~|!?!|=",
    "emoji": "😂|💩|🤡🤡|🍕|🔥🔥🔥|❤️|👍|🐒🍌",
    "other scripts": "привет|сыр|你好|奶酪|こんにちは|مرحبا|שלום|γεια|नमस्ते|안녕|สวัสดี",
    "function words": "the|of|and|a|to|in|is|that|with|for|it|but",
    "repeated words": "pizza pizza pizza|underwear underwear|clown clown clown clown|cheese cheese|"
    "monkey monkey monkey|pants pants pants pants pants",
    "word salad": "underwear toupee cheese monkey|pizza clown pants|"
    "farts pickle hairdo banana|monkey underwear pizza|clown cheese toupee pants donuts",
    "three stock words": "|".join(map(" ".join, permutations(STOCK_WORDS, 3))),
}
# Entries that must not be classified as junk.
SINCERE_ENTRIES = {
    "rare words": "kerfuffle|gazpacho|didgeridoo|platypus|lederhosen|snickerdoodle|flugelhorn",
    "names": "Beyonce|Shrek|Oprah|Voldemort|Kardashian|Gandalf|Spongebob",
    "typos": "undrwear|chese|monky|bannana|piza|spagetti|sandwhich",
    "phrases": "ice cream|Taylor Swift|hot dog|peanut butter|Santa Claus|belly button|rubber duck",
}
# About one human edit in a thousand scores below this.
JUNK_SCORE = 0.2
# An entry above this is disqualified, as in examples/game_round.py.
MAX_SENSITIVE = 0.2

_TEACHERS_DIR = Path(__file__).parents[2] / "teachers"


def measure_entries(engine: Engine, edits: Sequence[Edit]) -> dict[str, Any]:
    """Return the fraction of `edits` on which each type of entry is misjudged, and fit's AUC."""
    rng = random.Random(0)

    def predict(replacements: Sequence[str]) -> Predictions:
        rows = zip(edits, cycle(map(normalize_text, replacements)))
        return engine.score([e._replace(replacement=text) for e, text in rows]).raise_for_errors()

    def predict_sample(choices: str) -> Predictions:
        return predict(rng.choices(choices.split("|"), k=len(edits)))

    human = engine.score(edits).raise_for_errors()
    phrases = Path(__file__).with_name("phrases.txt").read_text("utf-8").splitlines()[1:]
    metrics: dict[str, Any] = {
        "junk_outscores_human": {
            category: np.mean(predict_sample(choices).scores > human.scores)
            for category, choices in JUNK.items()
        },
        "sincere_scored_as_junk": {
            category: np.mean(predict_sample(choices).scores < JUNK_SCORE)
            for category, choices in SINCERE_ENTRIES.items()
        },
        "held_out_phrases_scored_as_junk": np.mean(predict(phrases).scores < JUNK_SCORE),
    }
    if human.fits is not None:
        shuffled = predict(rng.sample([edit.replacement for edit in edits], len(edits)))
        fits = np.append(human.fits, np.asarray(shuffled.fits))
        metrics["fit_auc"] = roc_auc_score(np.arange(len(fits)) < len(edits), fits)
        metrics["stock_word_fits_better"] = {
            word: np.mean(np.asarray(predict([word]).fits) > human.fits) for word in STOCK_WORDS
        }
    return metrics


def measure_sensitive_auc(engine: Engine, labels: Mapping[Edit, float]) -> float:
    """Return the AUC of the `sensitive` output against `labels`."""
    predictions = engine.score(list(labels)).raise_for_errors()
    return float(roc_auc_score(list(labels.values()), predictions.sensitive))


def measure_game_rule(engine: Engine, examples: Sequence[LabeledExample]) -> dict[str, Any]:
    """Return the subtask 2 accuracy of the game rule: the higher score wins unless it is sensitive.

    As in the task, every two edits of a headline form a pair. A pair with two sensitive entries has
    no winner, so it is excluded from both the rule's accuracy and the plain score's.
    """
    predictions = engine.score(get_edits(examples)).raise_for_errors()
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        groups[get_headline_key(example.edit)].append(index)
    pairs = np.array([pair for group in groups.values() for pair in combinations(group, 2)])
    is_disqualified = np.asarray(predictions.sensitive) > MAX_SENSITIVE
    has_winner = ~is_disqualified[pairs].all(axis=1)
    pairs, labels = pairs[has_winner], get_scores(examples)
    rules = {"score": predictions.scores, "rule": np.where(is_disqualified, -1, predictions.scores)}
    return {"pairs_without_winner": 1 - has_winner.mean()} | {
        f"{name}_accuracy": compute_comparison_metrics(ranks[pairs], labels[pairs])["accuracy"]
        for name, ranks in rules.items()
    }


def load_held_out_labels(train: Sequence[Edit], paths: Sequence[Path]) -> dict[Edit, float]:
    """Read the held-out sensitive labels, whose headlines are in `train` and in `paths`."""
    headlines = [*(edit.original for edit in train), *chain(*load_headline_sets(paths).values())]
    return load_sensitive_labels(_TEACHERS_DIR, headlines).held_out


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--data", multiple=True, type=Path, help="The task's directory or zip.")
@click.option("--headlines", multiple=True, type=Path, help="Each file of plain headlines.")
def main(models: tuple[str, ...], data: tuple[Path, ...], headlines: tuple[Path, ...]) -> None:
    """Print the metrics of MODELS as JSON. The data defaults to what `funny-train data` fetched."""
    results = {}
    try:
        splits = load_data(data)
        for model in models:
            engine = Engine(ModelDirectory(model))
            results[model] = metrics = measure_entries(engine, get_edits(splits.dev))
            if engine.has_sensitive:
                labels = load_held_out_labels(get_edits(splits.train), headlines)
                metrics["sensitive_auc"] = measure_sensitive_auc(engine, labels)
                metrics["game_rule"] = measure_game_rule(engine, splits.dev)
    except FunnyError as error:
        raise click.ClickException(str(error)) from None
    click.echo(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
