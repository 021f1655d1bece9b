"""Renders a report's charts as PNG data URIs."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from funny_runtime.types import FloatArray
from funny_train.report.results import ModelResult


def plot_learning_curve(result: ModelResult) -> str | None:
    """Plot RMSE by epoch, or return None if `result` has no learning curve."""
    if not result.learning_curve:
        return None
    axes = _create_axes("Learning curve", "epoch", "RMSE")
    train_label = "train (against teachers)" if result.settings.get("teachers") else "train"
    for key, style, label in (("train", "-", train_label), ("dev", "o-", "dev")):
        points = [point for point in result.learning_curve if key in point]
        axes.plot([p["epoch"] for p in points], [p[key] for p in points], style, label=label)
    axes.legend(frameon=False)
    return _encode_data_uri(axes.figure)


def plot_calibration(scores: FloatArray, labels: FloatArray) -> str:
    """Plot `labels` against `scores`, with the means of each score decile."""
    axes = _create_axes("Predicted against rated", "predicted", "rated (jittered)")
    jitter = np.random.default_rng(0).uniform(-0.08, 0.08, len(labels))
    axes.scatter(scores, labels + jitter, s=5 if len(labels) > 1000 else 12, alpha=0.3, lw=0)
    axes.plot([0, 3], [0, 3], color="grey", linewidth=1, label="perfect")
    deciles = np.array_split(np.argsort(scores), min(10, len(labels)))
    means = [[values[indices].mean() for indices in deciles] for values in (scores, labels)]
    axes.plot(*means, "o-", color="C1", markersize=4, label="decile means")
    axes.legend(frameon=False, loc="lower right")
    return _encode_data_uri(axes.figure)


def _create_axes(title: str, x_label: str, y_label: str) -> Any:
    axes = Figure(figsize=(4.6, 3.3), layout="constrained").subplots()
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _encode_data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
