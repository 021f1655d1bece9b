import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from funny_train.tune.categories import CategoryClassifier
from funny_train.tune.correction import HEAD_L2_PENALTIES, LEVELS, fit_levels, fit_ridge_cv
from funny_train.tune.features import Features


def test_head_learns_preference_outside_categories():
    rng = np.random.default_rng(0)
    head = rng.normal(size=(600, 8))
    features = Features(rng.uniform(0.8, 1.5, 600), head, head)
    labels = features.scores + 0.2 * head[:, 0]
    classifier = CategoryClassifier(["other"], np.zeros((8, 1)), np.zeros(1))
    rated, held_out = features.take(slice(500)), features.take(slice(500, None))
    correction = fit_levels(rated, labels[:500], classifier, rated.take([]))["head"]
    assert correction.apply(held_out) == pytest.approx(labels[500:], abs=0.03)


@pytest.mark.parametrize("offset", [1.0, -0.5])
def test_correction_does_not_raise_junk_scores(offset):
    rng = np.random.default_rng(0)
    head = rng.normal(size=(400, 8))
    features = Features(np.r_[rng.uniform(0.6, 1.5, 300), rng.uniform(0, 0.2, 100)], head, head)
    rated, junk = features.take(slice(300)), features.take(slice(300, None))
    classifier = CategoryClassifier(["food", "other"], rng.normal(size=(8, 2)), np.zeros(2))
    levels = fit_levels(rated, rated.scores + offset, classifier, junk)
    for level in LEVELS[1:]:
        assert levels[level].apply(rated) == pytest.approx(rated.scores + offset, abs=0.01)
        assert (levels[level].apply(junk) <= junk.scores).all()


@pytest.mark.parametrize(("row_count", "noise"), [(10, 0.1), (200, 0.1), (200, 20)])
def test_ridge_cv_matches_scikit_learn(row_count, noise):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(row_count, 30))
    targets = inputs[:, :3].sum(axis=1) + noise * rng.normal(size=row_count)
    expected = RidgeCV(HEAD_L2_PENALTIES, fit_intercept=False).fit(inputs, targets).coef_
    assert fit_ridge_cv(inputs, targets) == pytest.approx(expected)
