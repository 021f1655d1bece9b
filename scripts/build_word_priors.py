"""Writes the word priors that `suggest` reads.

Run `python -m scripts.build_word_priors` after changing a bundled model or the word lists.
"""

import csv
from collections import defaultdict

import numpy as np

from benchmarks.quality.marked_headlines import read_marked_headlines
from funny_runtime.inference.engine import Engine
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.suggest.lexicon import load_lexicon
from funny_runtime.suggest.priors import WordPrior, get_priors_path
from funny_runtime.suggest.search import predict_score_and_fit
from funny_runtime.text.edits import parse_edit


def compute_priors(model_name: str) -> dict[str, WordPrior]:
    """Score each surface form in the reference slots that accept one of its forms."""
    engine = Engine(ModelDirectory(model_name))
    samples = defaultdict(list)
    for headline, forms in read_marked_headlines("reference"):
        slot = parse_edit(headline, "any")
        texts = dict.fromkeys(word.text for word in load_lexicon() if word.form in forms)
        edits = [slot._replace(replacement=text) for text in texts]
        scores, fit_log_odds = predict_score_and_fit(engine, edits)
        # The standard deviation excludes the variance between slots.
        for text, *row in zip(texts, scores, scores - scores.mean(), fit_log_odds, strict=True):
            samples[text].append(row)
    priors = {}
    for text, rows in samples.items():
        scores, centered_scores, fit_log_odds = np.array(rows).T
        priors[text] = WordPrior(scores.mean(), centered_scores.std(), fit_log_odds.mean())
    return priors


def main() -> None:
    """Write one priors file per bundled model into the package."""
    for model_name in ("fast", "default"):
        priors = compute_priors(model_name)
        path = get_priors_path(model_name)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["word", *WordPrior._fields])
            for text, prior in sorted(priors.items()):
                writer.writerow([text, *(f"{value:.3f}" for value in prior)])
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
