"""Formats the result of tuning for the terminal."""

import numpy as np

from funny_runtime.utils.terminal import format_table
from funny_train.bootstrap import count_headlines
from funny_train.data.dataset import get_scores
from funny_train.tune.correction import LEVEL_NONE
from funny_train.tune.tuning import TunedRun

_LEVEL_DESCRIPTIONS = {
    "nothing": "nothing: the base model",
    "calibration": "calibration: offset and slope",
    "adapter": "+ adapter: word category offsets",
    "head": "+ head: linear regression",
}
_MIN_REPORTED_OFFSET = 0.1


def format_summary(run: TunedRun) -> str:
    """Return a table of the levels, and the conclusions about the selected one."""
    table_rows = []
    for level, (rmse, change) in run.selection.level_results.items():
        interval = "" if level == LEVEL_NONE else "{:+.3f} ({:+.3f} to {:+.3f})".format(*change)
        marker = "<- selected" if level == run.selection.level else ""
        table_rows.append([_LEVEL_DESCRIPTIONS[level], f"{rmse:.3f}", interval, marker])
    table_rows.append(["always the mean rating", f"{get_scores(run.rows).std():.3f}", "", ""])
    introduction = (
        f"{len(run.rows):,} rated edits of {count_headlines(run.rows):,} headlines. RMSE is the "
        "typical error on the 0 to 3 scale,\ncross-validated on held-out headlines."
    )
    table = format_table(["level", "RMSE", "change (95% interval)", ""], table_rows)
    return "\n\n".join([introduction, table, "\n".join(_list_conclusions(run))])


def _list_conclusions(run: TunedRun) -> list[str]:
    selection = run.selection
    base_rmse = selection.level_results[LEVEL_NONE].rmse
    rmse, change = selection.level_results[selection.level]
    improvement = f"RMSE fell from {base_rmse:.3f} to {rmse:.3f}"
    if selection.level == LEVEL_NONE:
        lines = [
            f"Tuning did not clearly help, so the model is unchanged, at RMSE {base_rmse:.3f}.",
            "Either your judges agree with it, or more ratings are needed to show a difference.",
        ]
    elif change.high < 0:
        interval = f"{-change.high:.3f} to {-change.low:.3f}"
        lines = [f"Tuning helped: {improvement}. With 95% confidence, it gains {interval}."]
    else:
        lines = [f"Tuning probably helped: {improvement}. More ratings could confirm it."]
    median_offset = float(np.median(selection.predicted - selection.base_scores))
    if abs(median_offset) >= _MIN_REPORTED_OFFSET:
        difference = _format_offset(median_offset)
        lines.append(f"Your judges give a typical edit {difference} than the base model.")
    for category, offset in selection.correction.get_nonzero_offsets().items():
        lines.append(f"For {category}, your judges give about {_format_offset(offset)} than usual.")
    if rmse >= get_scores(run.rows).std():
        lines.append("On these ratings the model is no better than always predicting their mean.")
    return lines


def _format_offset(offset: float) -> str:
    return f"{abs(offset):.1f} points {'more' if offset > 0 else 'less'}"
