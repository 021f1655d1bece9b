"""Implements `Scorer.suggest`: validates the arguments, loads the models and ranks the edits."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from funny_runtime.errors import InputError, validate_positive_int
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import Predictions
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.suggest.filters import validate_topic
from funny_runtime.suggest.groups import is_possible_group_term
from funny_runtime.suggest.lexicon import lookup_entries
from funny_runtime.suggest.priors import load_priors
from funny_runtime.suggest.ranking import DEFAULT_WEIGHTS, RankingModel, rank_lexicon_words
from funny_runtime.suggest.slots import find_slots
from funny_runtime.text.edits import (
    Edit,
    apply_edit_to_raw_text,
    has_marker,
    parse_edit,
    parse_plain,
)
from funny_runtime.types import FloatArray, Suggestion

RETRIEVER_MODEL = "fast"
_SHORTLIST_SIZE = 160
# A model of this size scores only tens of edits per second.
_LARGE_MODEL_BYTES = 100_000_000
_LARGE_MODEL_SHORTLIST_SIZE = 48
_FIT_EPSILON = 0.001
_MALFORMED_MARKER = re.compile(r"</?(\w[\w ]*)>|(?<!\S)<([^\W\d]\w*)|(\w+)/>")
_NO_SLOT_MESSAGE = "headline has no word that can be replaced; mark one like <this/>"


def suggest(
    engine: Engine,
    headline: str,
    candidates: Iterable[str] | None,
    top: int,
    exclude: Iterable[str],
) -> list[Suggestion]:
    """Return the `top` best edits of `headline`, in descending score order."""
    top = validate_positive_int("top", top)
    excluded = {word.casefold() for word in _normalize_words("exclude", exclude)}
    excluded_lemmas = {word.lemma for text in excluded for word in lookup_entries(text)}
    plain_headline = parse_plain(headline)
    slots = _parse_slots(headline)

    if candidates is None:
        validate_topic(plain_headline)
        scores = rank_lexicon_words(slots, *load_ranking_models(engine), top, excluded_lemmas)
        edits = list(islice(scores, top))
    else:
        edits = [
            slot._replace(replacement=text)
            for text in _normalize_words("candidates", candidates)
            if text.casefold() not in excluded
            and excluded_lemmas.isdisjoint(word.lemma for word in lookup_entries(text))
            for slot in slots
        ]
        if edits and not has_marker(headline):
            edits = [edit for edit in edits if not _is_demeaning_edit(edit)]
            if not edits:
                raise InputError(_NO_SLOT_MESSAGE)
        scores = _score_candidates(engine, edits, use_fit=len(slots) > 1)
        edits = list(scores)

    edits.sort(key=lambda edit: -scores[edit])
    return [
        Suggestion(
            edit.replacement, scores[edit], edit.marked, apply_edit_to_raw_text(headline, edit)
        )
        for edit in edits[:top]
    ]


def load_ranking_models(engine: Engine) -> tuple[RankingModel, RankingModel]:
    """Return the retriever, and `engine` as the reranker with the priors of `default`."""
    predict = partial(predict_score_and_fit, _get_bundled_engine(RETRIEVER_MODEL, engine))
    retriever = RankingModel(predict, load_priors(RETRIEVER_MODEL), _SHORTLIST_SIZE, has_fit=True)
    if engine.directory.name_or_path == RETRIEVER_MODEL:
        return retriever, retriever
    is_large = (
        sum(member.get_size_bytes() for member, _ in engine.directory.load_members())
        > _LARGE_MODEL_BYTES
    )
    shortlist_size = _LARGE_MODEL_SHORTLIST_SIZE if is_large else _SHORTLIST_SIZE
    predict = partial(predict_score_and_fit, engine)
    return retriever, RankingModel(predict, load_priors("default"), shortlist_size, engine.has_fit)


def predict_score_and_fit(engine: Engine, edits: Sequence[Edit]) -> tuple[FloatArray, FloatArray]:
    """Return the scores and fit log-odds of `edits`. The log-odds are 0 without a `fit` output."""
    predictions = _predict_edits(engine, edits)
    if predictions.fits is None:
        return predictions.scores, np.zeros(len(edits))
    fits = predictions.fits.clip(_FIT_EPSILON, 1 - _FIT_EPSILON)
    return predictions.scores, np.log(fits / (1 - fits))


def _predict_edits(engine: Engine, edits: Sequence[Edit]) -> Predictions:
    try:
        return engine.score(edits).raise_for_errors()
    except InputError as error:  # Omit the index, which refers to an internal list.
        raise InputError(error.reason) from None


def _get_bundled_engine(name: str, engine: Engine) -> Engine:
    """Return `engine` if it runs the model `name`, else a cached engine with as many threads."""
    return engine if engine.directory.name_or_path == name else _load_engine(name, engine.threads)


@lru_cache(maxsize=4)
def _load_engine(name: str, thread_count: int) -> Engine:
    return Engine(ModelDirectory(name), thread_count)


def _normalize_words(parameter_name: str, texts: Iterable[str]) -> list[str]:
    """Validate and normalize the words in `texts`, and remove duplicates."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"{parameter_name} must be a list of words, got {type(texts).__name__}")
    words = []
    for index, text in enumerate(texts):
        try:
            words.append(parse_edit("<word/>", text).replacement)
        except InputError as error:
            raise InputError(f"{parameter_name}[{index}]: {error}") from None
    return list(dict.fromkeys(words))


def _parse_slots(headline: str) -> list[Edit]:
    """Return the marked slot of `headline`, or all of its slots if it has no marker."""
    if has_marker(headline):
        return [parse_edit(headline, "any")]
    if match := _MALFORMED_MARKER.search(headline):
        expected = f"<{''.join(match.groups(''))}/>"
        raise InputError(f"headline has the malformed marker {match[0]!r}; write {expected}")
    if slots := find_slots(parse_plain(headline)):
        return slots
    raise InputError(_NO_SLOT_MESSAGE)


def _score_candidates(engine: Engine, edits: Sequence[Edit], use_fit: bool) -> dict[Edit, float]:
    """Map the best edit for each replacement word to its score."""
    scores, fit_log_odds = predict_score_and_fit(engine, edits)
    if use_fit and not engine.has_fit:
        _, fit_log_odds = predict_score_and_fit(_get_bundled_engine(RETRIEVER_MODEL, engine), edits)
    ranking_scores = scores + use_fit * DEFAULT_WEIGHTS.fit * fit_log_odds
    best_indices: dict[str, int] = {}
    for index in (-ranking_scores).argsort(kind="stable"):
        best_indices.setdefault(edits[index].replacement.casefold(), index)
    return {edits[index]: float(scores[index]) for index in best_indices.values()}


def _is_demeaning_edit(edit: Edit) -> bool:
    has_non_demeaning_entry = any(
        word.tone != "demeaning" for word in lookup_entries(edit.replacement)
    )
    return is_possible_group_term(edit.replaced.lower()) and not has_non_demeaning_entry
