import numpy as np
import pytest

from funny_runtime.metrics import compute_comparison_metrics, compute_rating_metrics
from helpers import SHARED, needs_real_data, read_csv


def test_rating_metrics_match_manual_calculation():
    labels = np.array([3.0, 0, 1, 2, 1.5])
    metrics = compute_rating_metrics(labels / 2 + 1, labels)
    assert metrics["rmse"] == pytest.approx(np.sqrt((0.25 + 1 + 0.25 + 0 + 0.0625) / 5))
    assert metrics["rmse@10"] is None  # Half a row rounds to zero rows.
    assert metrics["rmse@20"] == pytest.approx(np.sqrt((0.25 + 1) / 2))
    assert metrics["rmse@40"] == pytest.approx(np.sqrt((0.25 + 1 + 0.25 + 0) / 4))
    assert (metrics["slope"], metrics["bias"]) == pytest.approx((2, 0.25))


def test_comparison_metrics_exclude_ties():
    labels = np.array([[2, 1], [0, 0.4], [1, 1], [1, 3]])
    predicted = np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
    expected = {"pairs": 4, "ties": 1, "accuracy": 2 / 3, "reward": (1 - 0.4 + 2) / 3}
    assert compute_comparison_metrics(predicted, labels) == pytest.approx(expected)


@needs_real_data
def test_training_mean_gives_known_dev_baseline():
    train, dev = (
        np.array([float(row["meanGrade"]) for row in read_csv(path.read_bytes())])
        for path in (SHARED / f"humicroedit/subtask-1/{name}.csv" for name in ("train", "dev"))
    )
    rmse = compute_rating_metrics(np.full(len(dev), train.mean()), dev)["rmse"]
    assert rmse == pytest.approx(0.5784, abs=5e-5)


def test_rating_metrics_include_spearman_and_constant_rmse():
    labels = np.array([0.0, 1, 1, 2])
    metrics = compute_rating_metrics(np.array([0.1, 0.2, 3, 0.3]), labels)
    assert metrics["spearman"] == pytest.approx(np.corrcoef([1, 2, 4, 3], [1, 2.5, 2.5, 4])[0, 1])
    assert metrics["constant_rmse"] == pytest.approx(np.sqrt(0.5))
    assert compute_rating_metrics(np.ones(4), labels)["spearman"] is None
    assert compute_rating_metrics(labels, np.ones(4))["spearman"] is None
