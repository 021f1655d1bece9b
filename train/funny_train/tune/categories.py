"""Trains a classifier of word categories, such as food, on a model's hidden states.

A few hundred noisy ratings can estimate one offset per category, but cannot locate a category among
a thousand features. The classifier is therefore trained on example words, without ratings.
"""

import random
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from funny_runtime.text.edits import Edit
from funny_runtime.types import FloatArray
from funny_train.tune.features import FeatureExtractor, Features

OTHER_CATEGORY = "other"

# Each word is inserted into several headlines, so that the headline does not predict its category.
_HEADLINES_PER_WORD = 2
_L2_PENALTY = 20


class CategoryClassifier(NamedTuple):
    """A softmax layer from `Features.word` to the probability of each category in `names`."""

    names: list[str]
    weights: FloatArray
    biases: FloatArray

    def predict_probabilities(self, features: Features) -> FloatArray:
        """Return an array of shape [edits, categories]."""
        return np.asarray(softmax(features.word @ self.weights + self.biases, axis=1))


def load_category_words() -> dict[str, list[str]]:
    """Return the example words of each category."""
    categories = tomllib.loads(Path(__file__).with_name("categories.toml").read_text("utf-8"))
    return {category: words.split() for category, words in categories.items()}


def fit_category_classifier(
    extractor: FeatureExtractor, contexts: Sequence[Edit], junk: Features
) -> CategoryClassifier:
    """Fit the classifier to the example words in `contexts`, with `junk` as `OTHER_CATEGORY`."""
    from sklearn.linear_model import LogisticRegression  # Deferred: the import takes a second.

    if not extractor.tensor_names.head:
        return CategoryClassifier([OTHER_CATEGORY], np.empty((0, 1)), np.zeros(1))
    rng = random.Random(0)
    examples = [
        (rng.choice(contexts)._replace(replacement=word), category)
        for category, words in load_category_words().items()
        for word in words * _HEADLINES_PER_WORD
    ]
    examples = [(edit, category) for edit, category in examples if extractor.can_encode(edit)]
    inputs = np.vstack([extractor.extract_features([edit for edit, _ in examples]).word, junk.word])
    labels = [category for _, category in examples] + [OTHER_CATEGORY] * len(junk.word)

    mean, std = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    model = LogisticRegression(alpha=_L2_PENALTY, max_iter=1000).fit((inputs - mean) / std, labels)
    weights = (model.coef_ / std).T
    return CategoryClassifier(model.classes_.tolist(), weights, model.intercept_ - mean @ weights)
