"""Times each interface of the bundled models, on one headline, a few rows and many rows."""

from collections import deque
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

from benchmarks.speed.input_files import write_csv
from benchmarks.speed.worker import time_call, time_suggest
from benchmarks.speed.workspace import Pairs, Workspace
from funny_runtime import Scorer
from funny_runtime.text.edits import remove_marker

ROW_COUNTS = {"default": (100, 2000), "fast": (100, 10_000)}
SUGGEST_HEADLINES = (
    "Council delays <vote/> on the new parking plan until spring",
    "Tech giant <buys/> small rival for a record sum",
    "Senators argue all night over a <bill/> about farm loans",
    "Museum opens a <new/> wing for maps and clocks",
    "Central bank holds rates as <prices/> keep rising",
    "Airline adds <flights/> to the coast for the summer",
    "Governor <signs/> the budget after a week of talks",
    "Library extends its <hours/> for students",
)

_MAX_HEADLINE_LENGTH = 330


def measure_interfaces(workspace: Workspace) -> dict[str, Any]:
    """Return seconds by model, row count and interface."""
    results: dict[str, Any] = {}
    for model, row_counts in ROW_COUNTS.items():
        scorer = Scorer(model)
        results[model] = {"1": _time_single_headline(workspace, scorer, model)}
        for row_count, round_count in zip(row_counts, (5, 1), strict=True):
            size, pairs = workspace.scale_rows(row_count), workspace.pairs
            rounds = [
                _time_python_calls(scorer, pairs[index * size :][:size])
                for index in workspace.iter_rounds(round_count)
            ]
            seconds = {name: median(timings[name] for timings in rounds) for name in rounds[0]}
            results[model][str(size)] = seconds | _time_commands(workspace, model, pairs[:size])
    return results


def _time_single_headline(workspace: Workspace, scorer: Scorer, model: str) -> dict[str, float]:
    pairs = workspace.pairs[-workspace.scale_rows(100) :]
    marked = {h: seconds for h in SUGGEST_HEADLINES if (seconds := time_suggest(scorer, h))}
    headlines = list(marked)[: len(workspace.iter_rounds(3))]
    unmarked = filter(None, (time_suggest(scorer, remove_marker(h)) for h in headlines))
    time_funny = partial(workspace.current.time_program, "funny")
    return {
        "`score`": median(time_call(scorer.score, *pair) for pair in pairs),
        "`rate`": median(time_call(scorer.rate, *pair) for pair in pairs),
        "`compare`": median(time_call(scorer.compare, *both) for both in pairwise(pairs)),
        "`suggest`, word marked": median(marked.values()),
        "`suggest`, no marker": median(unmarked),
        "`funny rate`": median(time_funny("rate", h, "pickle", "-m", model) for h in headlines),
        "`funny suggest`": median(time_funny("suggest", h, "-m", model) for h in headlines),
    }


def _time_python_calls(scorer: Scorer, pairs: Pairs) -> dict[str, float]:
    long_pairs = [((h + 2 * f" {remove_marker(h)}")[:_MAX_HEADLINE_LENGTH], e) for h, e in pairs]
    non_ascii_pairs = [(f"“{h.replace('e', 'é', 1)}” — à Zürich", e) for h, e in pairs]
    # A few of the long rows exceed the token limit.
    time_score_many = partial(time_call, scorer.score_many, errors="nan")
    return {
        "`score_many`": time_score_many(pairs),
        "the same, headlines three times as long": time_score_many(long_pairs),
        "the same, not ASCII": time_score_many(non_ascii_pairs),
        "`stream`": time_call(lambda: deque(scorer.stream(iter(pairs)), maxlen=0)),
    }


def _time_commands(workspace: Workspace, model: str, pairs: Pairs) -> dict[str, float]:
    rows = [(*pair, index % 3) for index, pair in enumerate(pairs)]
    path = write_csv(workspace.scratch_dir / "ratings.csv", rows)
    time_funny = partial(workspace.current.time_program, "funny")
    score_arguments = ("score", path, "-m", model, "-o", path.with_stem("scored"))
    return {
        "`funny score`": time_funny(*score_arguments),
        "the same, through pipes": time_funny("score", "-", "-m", model, stdin=path.read_bytes()),
        "the same, `--details`": time_funny(*score_arguments, "--details"),
        "the same, `--top 10`": time_funny(*score_arguments, "--top", "10"),
        "`funny evaluate`": time_funny("evaluate", path, "-m", model),
    }
