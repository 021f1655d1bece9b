"""Measures the quality of `suggest`. Run `python -m benchmarks.quality.suggestions --help`."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, product, starmap
from statistics import fmean

import click
import numpy as np

from benchmarks.quality.marked_headlines import MarkedHeadline, read_marked_headlines
from funny_runtime import Scorer
from funny_runtime.inference.engine import Engine
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.suggest.lexicon import lookup_entries
from funny_runtime.suggest.ranking import RankingModel, RankingWeights, rank_lexicon_words
from funny_runtime.suggest.search import load_ranking_models
from funny_runtime.text.edits import Edit, parse_edit, remove_marker
from funny_runtime.types import FloatArray

TOP_K = 5

main = click.Group(help="Measure the quality of suggestions on synthetic headlines.")
model_option = click.option("--model", "-m", default="default", show_default=True)


@main.command("show")
@model_option
@click.option("--tuning", is_flag=True, help="Use the 40 tuning headlines instead of the 100.")
@click.option("--unmarked", is_flag=True, help="Remove the markers, so that suggest selects slots.")
def show_suggestions(model: str, tuning: bool, unmarked: bool) -> None:
    """Print the top five suggestions for each headline, then their metrics."""
    scorer = Scorer(model)
    rows = []
    for headline in read_marked_headlines("tuning" if tuning else "suggestions"):
        text = remove_marker(headline.text) if unmarked else headline.text
        click.echo(text)
        for suggestion in scorer.suggest(text, top=TOP_K):
            click.echo(f"  {suggestion.score:.2f}  {suggestion.edited}")
            rows.append((headline, suggestion.edit, suggestion.score))
    click.echo(_format_metrics(rows, check_forms=not unmarked))


@main.command("tune")
@model_option
@click.option("--prior", multiple=True, default=(0.6, 0.75, 0.9), show_default=True)
@click.option("--std", multiple=True, default=(1.0, 2.0), show_default=True)
@click.option("--fit", multiple=True, default=(0.05, 0.1, 0.2), show_default=True)
@click.option("--form-margin", multiple=True, default=(0.3, 0.6), show_default=True)
@click.option("--suffix-bonus", multiple=True, default=(0.0, 0.5, 1.0), show_default=True)
def tune_weights(model: str, **grid: Sequence[float]) -> None:
    """Print the metrics on the 40 tuning headlines for each combination of weights."""
    retriever, reranker = map(_add_cache, load_ranking_models(Engine(ModelDirectory(model))))
    click.echo(f"current: {RankingWeights()}")
    for weights in starmap(RankingWeights, product(*map(grid.__getitem__, RankingWeights._fields))):
        rows = []
        for headline in read_marked_headlines("tuning"):
            slots = [parse_edit(headline.text, "any")]
            scores = rank_lexicon_words(slots, retriever, reranker, TOP_K, weights=weights)
            rows += [(headline, edit.replacement, scores[edit]) for edit in islice(scores, TOP_K)]
        click.echo(f"{weights}: {_format_metrics(rows, check_forms=True)}")


def _format_metrics(rows: Sequence[tuple[MarkedHeadline, str, float]], check_forms: bool) -> str:
    """Summarize (headline, word, score) rows. The form check does not cover verb transitivity."""
    counts = Counter(lookup_entries(text)[0].lemma for _, text, _ in rows)
    lemma, count = counts.most_common(1)[0]
    mean = fmean(score for *_, score in rows)
    summary = f"{len(counts)} lemmas, most frequent {lemma!r} ({count}), mean score {mean:.2f}"
    valid_fraction = fmean(
        any(word.form in headline.forms for word in lookup_entries(text))
        for headline, text, _ in rows
    )
    return f"{summary}, {valid_fraction:.1%} in a valid form" if check_forms else summary


def _add_cache(model: RankingModel) -> RankingModel:
    """Wrap `model` so that each edit is scored once."""
    cache: dict[Edit, FloatArray] = {}

    def predict_cached(edits: Sequence[Edit]) -> tuple[FloatArray, FloatArray]:
        missing = [edit for edit in edits if edit not in cache]
        cache.update(zip(missing, np.column_stack(model.predict(missing)), strict=True))
        scores, fit_log_odds = np.reshape([cache[edit] for edit in edits], (-1, 2)).T
        return scores, fit_log_odds

    return model._replace(predict=predict_cached)


if __name__ == "__main__":
    main()
