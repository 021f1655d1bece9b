"""Draws the manual's two charts from the results."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import NullLocator, StrMethodFormatter

from benchmarks.speed.config import OPTIMUM, PAPER_BERT, RUNTIME, WORD_MODELS
from benchmarks.speed.report import Results, format_number

_RUNTIME_COLOR, _WORD_MODEL_COLOR, _BASELINE_COLOR = "#1763a6", "#2a9d8f", "#c8553d"
_TEXT_COLOR, _MUTED_COLOR, _BAR_COLOR, _GRID_COLOR = "#222222", "#666666", "#b4bac1", "#ececec"
_DPI = 170


def save_charts(output_dir: Path, results: Results) -> None:
    """Write both charts into `output_dir`, with the models that are in `results`."""
    _draw_error_chart(results).savefig(output_dir / "error-against-speed.png", dpi=_DPI)
    _draw_throughput_chart(results).savefig(output_dir / "throughput.png", dpi=_DPI)


def _draw_error_chart(results: Results) -> Figure:
    """Plot each model's dev RMSE against its throughput; better is up and to the right."""
    figure = Figure(figsize=(8, 4.7), layout="constrained")
    axes = figure.subplots()
    full_fit_rmse = tomllib.loads(Path(__file__).with_name("dev_rmse.toml").read_text("utf-8"))
    series = [
        (("best", "large", "default", "fast"), RUNTIME, _RUNTIME_COLOR, "funny-runtime's models"),
        (WORD_MODELS, RUNTIME, _WORD_MODEL_COLOR, "word models, in funny-runtime"),
        ((PAPER_BERT,), OPTIMUM, _BASELINE_COLOR, f"under {OPTIMUM}"),
    ]
    for models, backend, color, legend in series:
        if not (measured := [model for model in models if model in results]):
            continue
        speeds = [results[model]["backends"][backend]["rows_per_second"] for model in measured]
        errors = [full_fit_rmse.get(model, results[model]["dev_rmse"]) for model in measured]
        axes.scatter(speeds, errors, 70, color, edgecolors="white", zorder=3, label=legend)
        if color == _RUNTIME_COLOR:
            axes.plot(speeds, errors, color=color, alpha=0.3, linewidth=2)
        for model, point in zip(measured, zip(speeds, errors, strict=True), strict=True):
            # bilstm has almost the same RMSE as ridge, so its label goes on the other side.
            x_offset, y_offset = (-8 if model == "bilstm" else 8), 13 * (color == _RUNTIME_COLOR)
            _annotate_point(axes, model, point, color, x_offset, y_offset)

    axes.set_xscale("log")
    axes.margins(y=0.13)
    axes.set_xlim(axes.get_xlim()[0] / 1.2, axes.get_xlim()[1] * 4)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    cores = results["setup"]["cores"]
    axes.set_xlabel(f"rows a second on {cores} CPU cores, log scale: faster →", color=_MUTED_COLOR)
    axes.set_ylabel("RMSE on dev: more accurate →", color=_MUTED_COLOR)
    axes.set_title("Error against speed", loc="left", color=_TEXT_COLOR, weight="bold", pad=10)
    axes.grid(color=_GRID_COLOR)
    axes.legend(loc="lower left", edgecolor=_GRID_COLOR, fontsize=9, labelcolor=_MUTED_COLOR)
    _style_axes(axes)
    return figure


def _draw_throughput_chart(results: Results) -> Figure:
    """Draw one panel for each transformer that has baselines, with one bar for each backend."""
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    title = "Rows a second on the same weights"
    figure.suptitle(title, x=0.01, ha="left", color=_TEXT_COLOR, weight="bold")
    models = ("default", "fast", "large", PAPER_BERT)
    for axes, model in zip(figure.subplots(2, 2).flat, models, strict=True):
        backends = results.get(model, {}).get("backends", {})
        speeds = {name: metrics["rows_per_second"] for name, metrics in backends.items()}
        names = sorted(speeds, key=speeds.__getitem__, reverse=True)
        colors = [_RUNTIME_COLOR if name == RUNTIME else _BAR_COLOR for name in names]
        bars = axes.barh(names, [speeds[name] for name in names], color=colors, height=0.72)
        axes.bar_label(bars, fmt=format_number, padding=3, fontsize=9, color=_TEXT_COLOR)
        axes.set(xticks=[], ylim=(2.5, -0.5), visible=bool(names))
        axes.margins(x=0.2)
        axes.set_title(model, loc="left", fontsize=11, color=_RUNTIME_COLOR, weight="bold")
        _style_axes(axes)
    return figure


def _annotate_point(
    axes: Any, name: str, point: tuple[float, float], color: str, x_offset: int, y_offset: int
) -> None:
    """Label `point` with `name` and, below that, its RMSE and speed."""
    style = {"textcoords": "offset points", "ha": "left" if x_offset > 0 else "right"}
    annotate = partial(
        axes.annotate, path_effects=[withStroke(linewidth=4, foreground="w")], **style
    )
    annotate(name, point, (x_offset, y_offset + 1), color=color, fontsize=11, weight="bold")
    values = f"{point[1]:.3f} at {format_number(round(point[0]))}/s"
    annotate(values, point, (x_offset, y_offset - 10), color=_MUTED_COLOR, fontsize=8.5)


def _style_axes(axes: Any) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=9, labelcolor=_MUTED_COLOR)
    axes.set_axisbelow(True)
