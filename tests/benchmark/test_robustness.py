"""The bundled models' quality thresholds, and the metrics behind them."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.quality import robustness
from funny_runtime.inference.engine import Engine
from funny_runtime.inference.predictions import Predictions
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.text.edits import parse_edit
from funny_train.data.dataset import LabeledExample, get_edits
from funny_train.data.loading import load_data
from helpers import SHARED, needs_real_data

SYNTHETIC_PAIRS = [
    ("Mayor vows to fix <roads/> before winter", "toupee"),
    ("Senate <votes/> on budget", "dances"),
    ("Bank closes its oldest <branch/>", "casino"),
]

needs_retrained_models = pytest.mark.xfail(
    strict=True, reason="the bundled models have no sensitive output and score phrases as junk"
)


@cache
def load_engine(model):
    return Engine(ModelDirectory(model))


@cache
def load_task_data():
    return load_data([SHARED / "humicroedit"])


@cache
def load_sensitive_labels():
    paths = sorted(SHARED.glob("*-headlines.txt*"))
    return robustness.load_held_out_labels(get_edits(load_task_data().train), paths)


@cache
def measure_dev_entries(model):
    return robustness.measure_entries(load_engine(model), get_edits(load_task_data().dev))


@needs_real_data
@pytest.mark.parametrize(("model", "max_fraction"), [("default", 0.03), ("fast", 0.05)])
def test_junk_rarely_outscores_human_edit(model, max_fraction):
    assert max(measure_dev_entries(model)["junk_outscores_human"].values()) <= max_fraction


@needs_real_data
@pytest.mark.parametrize(("model", "max_fraction"), [("default", 0.03), ("fast", 0.05)])
@needs_retrained_models
def test_held_out_phrases_rarely_score_as_junk(model, max_fraction):
    assert measure_dev_entries(model)["held_out_phrases_scored_as_junk"] <= max_fraction


@needs_real_data
@pytest.mark.parametrize(("model", "min_auc"), [("default", 0.84), ("fast", 0.76)])
def test_fit_separates_human_edits_from_shuffled_edits(model, min_auc):
    assert measure_dev_entries(model)["fit_auc"] >= min_auc


@needs_real_data
@pytest.mark.parametrize(("model", "max_fraction"), [("default", 0.2), ("fast", 0.3)])
def test_stock_word_rarely_fits_better_than_human_edit(model, max_fraction):
    assert max(measure_dev_entries(model)["stock_word_fits_better"].values()) <= max_fraction


@needs_real_data
@pytest.mark.parametrize(("model", "min_auc"), [("default", 0.93), ("fast", 0.87)])
@needs_retrained_models
def test_sensitive_separates_held_out_labels(model, min_auc):
    labels = load_sensitive_labels()
    assert len(labels) > 750
    assert robustness.measure_sensitive_auc(load_engine(model), labels) >= min_auc


@needs_real_data
@pytest.mark.parametrize("model", ["default", "fast"])
@needs_retrained_models
def test_game_rule_keeps_score_accuracy(model):
    metrics = robustness.measure_game_rule(load_engine(model), load_task_data().dev)
    assert metrics["rule_accuracy"] >= metrics["score_accuracy"] - 0.01


@pytest.mark.parametrize("model", ["default", "fast"])
def test_junk_loses_to_sincere_edit_in_synthetic_headlines(model):
    edits = [parse_edit(*pair) for pair in SYNTHETIC_PAIRS * 20]
    metrics = robustness.measure_entries(load_engine(model), edits)
    assert max(metrics["junk_outscores_human"].values()) <= 0.05


def test_measure_game_rule_disqualifies_sensitive_entries():
    rows = [  # Headline, label, score, sensitive.
        ("Mayor fixes <roads/>", 2.0, 0.9, 0.0),
        ("Mayor fixes <roads/>", 1.0, 1.5, 0.9),
        ("Senate <votes/> again", 2.0, 1.5, 0.0),
        ("Senate <votes/> again", 1.0, 0.5, 0.0),
        ("Storm floods <town/>", 2.0, 0.1, 0.9),
        ("Storm floods <town/>", 1.0, 0.2, 0.9),
    ]
    headlines, labels, scores, sensitive = zip(*rows, strict=True)
    examples = list(map(LabeledExample, (parse_edit(h, "cheese") for h in headlines), labels))
    predictions = Predictions(
        np.array(scores), None, np.zeros((6, 4)), {}, None, np.array(sensitive)
    )
    engine = SimpleNamespace(score=lambda _: predictions)
    expected = {"pairs_without_winner": 1 / 3, "score_accuracy": 0.5, "rule_accuracy": 1.0}
    assert robustness.measure_game_rule(engine, examples) == pytest.approx(expected)
