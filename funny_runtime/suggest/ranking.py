"""Ranks the lexicon for a headline with a fast retriever and the caller's model as reranker.

1. A few probe words of each form are scored in each slot, to select the slots and their forms.
2. The retriever scores every word of the selected forms in the selected slots.
3. The reranker scores a shortlist of the retriever's best words.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from funny_runtime.suggest.inflection import Form, infer_forms
from funny_runtime.suggest.lexicon import Word, lookup_entries
from funny_runtime.suggest.priors import WordPrior
from funny_runtime.suggest.slots import get_candidates, get_case_converter
from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray

_PROBES_PER_FORM = 20
# The screening round scores every fifth probe, and drops the forms whose mean fit log-odds is
# more than `form_margin + _SCREENING_MARGIN` below the best form's.
_SCREENING_STRIDE = 5
_SCREENING_MARGIN = 0.5
# A reranker with a smaller shortlist is too slow to score the probes.
_MIN_SHORTLIST_FOR_PROBING = 100
_MAX_PROBED_SLOTS = 16
_MAX_SEARCHED_SLOTS = 3
# Lemmas with a common prefix of this length ("hairdo", "haircut") count as near-duplicates.
_STEM_LENGTH = 4
_SHORTLIST_WORDS_PER_STEM = 2


class RankingWeights(NamedTuple):
    """Ranking parameters. `python -m benchmarks.quality.suggestions tune` compares values.

    Attributes:
        prior: The fraction of a word's prior score and fit that is subtracted. At 0 the same few
            words rank first in every headline; at 1 a word's mean score has no effect.
        std: The penalty per standard deviation of a word's score. Without it, high-variance words
            rank first in many headlines.
        fit: Score points per unit of fit log-odds.
        form_margin: How far, in log-odds, a selected form's fit can be below the best form's.
        suffix_bonus: The log-odds added to the forms that the replaced word's suffix implies.
    """

    prior: float = 0.8
    std: float = 1.0
    fit: float = 0.15
    form_margin: float = 0.3
    suffix_bonus: float = 0.5


DEFAULT_WEIGHTS = RankingWeights()


class RankingModel(NamedTuple):
    """A retriever or reranker. `predict` returns scores and fit log-odds (0 unless `has_fit`)."""

    predict: Callable[[Sequence[Edit]], tuple[FloatArray, FloatArray]]
    priors: Mapping[str, WordPrior]
    shortlist_size: int
    has_fit: bool


class _Evaluation(NamedTuple):
    """One model's values for a list of edits. The ranking score is the sum of the two terms."""

    scores: FloatArray
    fit_log_odds: FloatArray
    score_terms: FloatArray
    fit_terms: FloatArray


class _FormEstimate(NamedTuple):
    """A slot's words in the selected forms, each form's offset, and the best form's mean."""

    slot: Edit
    words: list[Word]
    form_offsets: dict[Form, float]
    ranking_score: float


def rank_lexicon_words(
    slots: Sequence[Edit],
    retriever: RankingModel,
    reranker: RankingModel,
    top_k: int,
    excluded_lemmas: Set[str] = frozenset(),
    weights: RankingWeights = DEFAULT_WEIGHTS,
) -> dict[Edit, float]:
    """Map the shortlisted edits to the reranker's scores, in descending ranking score order.

    The result has one edit per stem, and at least `top_k` edits if the lexicon has enough.
    """
    estimates = _select_slots(slots, retriever, reranker, excluded_lemmas, weights)
    if not estimates:
        return {}
    words = [word for estimate in estimates for word in estimate.words]
    edits = [
        edit for estimate in estimates for edit in _create_edits(estimate.slot, estimate.words)
    ]
    offsets = np.array([each.form_offsets[word.form] for each in estimates for word in each.words])
    retrieved = _evaluate_edits(retriever, edits, words, weights)

    ranking_scores = retrieved.score_terms + retrieved.fit_terms + offsets
    shortlist = _rank_with_stem_limit(words, ranking_scores, _SHORTLIST_WORDS_PER_STEM)
    del shortlist[max(reranker.shortlist_size, _SHORTLIST_WORDS_PER_STEM * top_k) :]
    words, edits = [words[index] for index in shortlist], [edits[index] for index in shortlist]
    reranked = retrieved = _Evaluation(*(column[shortlist] for column in retrieved))
    if reranker is not retriever:
        reranked = _evaluate_edits(reranker, edits, words, weights)

    fit_terms = reranked.fit_terms if reranker.has_fit else retrieved.fit_terms
    ranking_scores = reranked.score_terms + fit_terms + offsets[shortlist]
    indices = _rank_with_stem_limit(words, ranking_scores, max_per_stem=1)
    return {edits[index]: float(reranked.scores[index]) for index in indices}


def _select_slots(
    slots: Sequence[Edit],
    retriever: RankingModel,
    reranker: RankingModel,
    excluded_lemmas: Set[str],
    weights: RankingWeights,
) -> list[_FormEstimate]:
    """Select the best slots with the retriever, and their forms with the reranker if possible."""
    candidates = {
        slot: words
        for slot in _sample_evenly(slots, _MAX_PROBED_SLOTS)
        if (words := get_candidates(slot, excluded_lemmas))
    }
    estimate_slot = cache(lambda slot: _estimate_forms(slot, candidates[slot], retriever, weights))
    selected = list(candidates)
    if len(selected) > _MAX_SEARCHED_SLOTS:
        selected.sort(key=lambda slot: -estimate_slot(slot).ranking_score)
        del selected[_MAX_SEARCHED_SLOTS:]
    can_probe = reranker.has_fit and reranker.shortlist_size >= _MIN_SHORTLIST_FOR_PROBING
    if can_probe and reranker is not retriever:
        return [_estimate_forms(slot, candidates[slot], reranker, weights) for slot in selected]
    return [estimate_slot(slot) for slot in selected]


def _estimate_forms(
    slot: Edit, words: Sequence[Word], model: RankingModel, weights: RankingWeights
) -> _FormEstimate:
    """Select the forms for `slot` by the mean fit of their probe words, in two rounds."""
    words_by_form: dict[Form, list[Word]] = defaultdict(list)
    for word in words:
        words_by_form[word.form].append(word)
    probes = {form: _select_probes(form_words) for form, form_words in words_by_form.items()}
    suffix_forms = infer_forms(slot.replaced)
    # Sampling the residual from each probe's prior reduces the variance of the screening round.
    baseline_fits = {
        form: fmean(model.priors[word.text].fit for word in probes[form])
        + weights.suffix_bonus * (form in suffix_forms)
        for form in probes
    }
    fit_residuals, ranking_scores = defaultdict(list), defaultdict(list)

    forms = list(probes)
    for is_screening in (True, False):
        batch = [
            word
            for form in forms
            for index, word in enumerate(probes[form])
            if (index % _SCREENING_STRIDE == 0) == is_screening
        ]
        evaluation = _evaluate_edits(model, _create_edits(slot, batch), batch, weights)
        for word, _, fit, score_term, fit_term in zip(batch, *evaluation, strict=True):
            fit_residuals[word.form].append(fit - model.priors[word.text].fit)
            ranking_scores[word.form].append(score_term + fit_term)
        fits = {form: baseline_fits[form] + fmean(fit_residuals[form]) for form in forms}
        best = max(forms, key=fits.__getitem__)
        min_fit = fits[best] - weights.form_margin - _SCREENING_MARGIN * is_screening
        forms = [form for form in forms if fits[form] >= min_fit]

    # The forms' priors come from different reference slots, so only their fits are comparable.
    means = {form: fmean(ranking_scores[form]) for form in forms}
    offsets = {
        form: means[best] - means[form] + weights.fit * (fits[form] - fits[best]) for form in forms
    }
    # A surface form with several entries keeps the entry of its best-fitting form.
    forms.sort(key=fits.__getitem__)
    selected = {word.text: word for form in forms for word in words_by_form[form]}
    return _FormEstimate(slot, list(selected.values()), offsets, means[best])


def _select_probes(words: Sequence[Word]) -> list[Word]:
    """Sample `words`, preferring those with one form ("eaten") to ambiguous ones ("danced")."""
    unambiguous = [word for word in words if len(lookup_entries(word.text)) == 1]
    return _sample_evenly(unambiguous or words, _PROBES_PER_FORM)


def _create_edits(slot: Edit, words: Sequence[Word]) -> list[Edit]:
    convert_case = get_case_converter(slot)
    before, replaced, _, after = slot
    return [Edit(before, replaced, convert_case(word.text), after) for word in words]


def _evaluate_edits(
    model: RankingModel, edits: Sequence[Edit], words: Sequence[Word], weights: RankingWeights
) -> _Evaluation:
    """Score `edits`, and subtract the priors of their `words` from score and fit."""
    scores, fit_log_odds = model.predict(edits)
    priors = np.fromiter((model.priors[word.text] for word in words), dtype=(float, 3))
    prior_scores, prior_stds, prior_fits = priors.T
    score_terms = scores - weights.prior * prior_scores - weights.std * prior_stds
    fit_terms = weights.fit * (fit_log_odds - weights.prior * prior_fits)
    return _Evaluation(scores, fit_log_odds, score_terms, fit_terms)


def _rank_with_stem_limit(
    words: Sequence[Word], values: FloatArray, max_per_stem: int
) -> list[int]:
    """Return the indices of `words` by descending value, at most `max_per_stem` for each stem."""
    indices = []
    stem_counts: Counter[str] = Counter()
    for index in (-values).argsort(kind="stable").tolist():
        stem = words[index].lemma[:_STEM_LENGTH].lower()
        stem_counts[stem] += 1
        if stem_counts[stem] <= max_per_stem:
            indices.append(index)
    return indices


def _sample_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` evenly spaced items."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
