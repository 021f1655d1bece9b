"""Formats the results as the blocks of docs/speed.md, from `<!-- name -->` to `<!-- end -->`."""

import re
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.speed.config import (
    BRIEFLY_FITTED_MODELS,
    BUNDLED_MODELS,
    CONFIGS,
    OPTIMUM,
    PAPER_BERT,
    PREVIOUS_MODEL,
    PREVIOUS_RELEASE,
    RUNTIME,
)
from funny_runtime.utils.atomic_write import write_atomic
from funny_runtime.utils.terminal import format_table

Results = dict[str, Any]

_format_table = partial(format_table, markdown=True)
_BLOCK_PATTERN = re.compile(r"^<!-- ([a-z]+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)


def update_page(path: Path, results: Results) -> None:
    """Replace every block in the page at `path`, so that no earlier figure remains."""
    blocks = format_blocks(results)

    def format_block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n\n{blocks.get(match[1], 'Not measured.')}\n\n<!-- end -->"

    write_atomic(path, _BLOCK_PATTERN.sub(format_block, path.read_text("utf-8")))


def format_blocks(results: Results) -> dict[str, str]:
    """Format, by name, the blocks whose suites are in `results`."""
    formatters = {
        "setup": _format_setup,
        "command": _format_command,
        "release": _format_release,
        "start": _format_cold_start,
        "interfaces": _format_interfaces,
        "formats": _format_file_formats,
    }
    blocks = {name: formatter(results) for name, formatter in formatters.items() if name in results}
    return blocks | ({"backends": _format_backends(results)} if results.keys() & CONFIGS else {})


def format_number(value: float) -> str:
    """Format `value` to three significant digits."""
    return f"{float(f'{value:.3g}'):,.9g}"


def _format_duration(seconds: float) -> str:
    return f"{format_number(seconds)} s" if seconds >= 1 else f"{format_number(1000 * seconds)} ms"


def _format_ratio(numerator: float | None, denominator: float | None) -> str:
    return f"{format_number(numerator / denominator)}x" if numerator and denominator else ""


def _format_setup(results: Results) -> str:
    setup = results["setup"]
    text = (
        f"Measured on {setup['cores']} cores ({setup['cpu']}, "
        f"{'with' if setup['vnni'] else 'without'} AVX-512 VNNI), with Python {setup['python']} "
        f"and ONNX Runtime {setup['onnxruntime']}."
    )
    backends = [b for name in results.keys() & CONFIGS for b in results[name]["backends"].values()]
    if ranges := [max(b["round_speeds"]) / min(b["round_speeds"]) - 1 for b in backends]:
        text += f"\nA backend's fastest round is typically {median(ranges):.0%} above its slowest."
    return text


def _format_command(results: Results) -> str:
    speeds, rows = results["command"]["rows_per_second"], []
    for model in BUNDLED_MODELS:
        speed = speeds[model][RUNTIME]
        ratio = _format_ratio(speed, speeds[PAPER_BERT][OPTIMUM])
        rows.append((f"`--model {model}`", format_number(speed), f"**{ratio}**"))
    title = f"`funny score`, {results['command']['row_count']:,} rows"
    return _format_table((title, "rows a second", "against BERT"), rows)


def _format_backends(results: Results) -> str:
    rows = []
    for model in filter(results.__contains__, CONFIGS):
        backends = results[model]["backends"]
        label = f"`{model}`" + (" †" if model in BRIEFLY_FITTED_MODELS else "")
        for name, metrics in backends.items():
            speed, latency = metrics["rows_per_second"], metrics["latency_ms"]
            comparison = [
                _format_ratio(backends[RUNTIME]["rows_per_second"], speed),
                _format_ratio(latency, backends[RUNTIME]["latency_ms"]),
                f"{metrics['rms_difference']:.3f}",
            ]
            peak_mb = format_number(metrics["peak_mb"]) if metrics["peak_mb"] else ""
            cells = [format_number(speed), format_number(latency), peak_mb]
            is_runtime = name == RUNTIME
            names = [label, f"**{name}**"] if is_runtime else ["", name]
            rows.append([*names, *cells, *(["", "", ""] if is_runtime else comparison)])
    header = ["weights", "backend", "rows a second", "one row, ms", "peak MB"]
    header += ["speedup, bulk", "speedup, one row", "RMS difference"]
    return _format_table(header, rows)


def _format_release(results: Results) -> str:
    rows = []
    for variant in (RUNTIME, PREVIOUS_MODEL):
        for model in BUNDLED_MODELS:
            new, old = (
                results["release"][model][variant],
                results["release"][model][PREVIOUS_RELEASE],
            )
            command = results.get("command", {}).get("rows_per_second", {}).get(model, {})
            ratios = {
                "`score_many`": (new["rows_per_second"], old["rows_per_second"]),
                "`score`": (old["latency_ms"], new["latency_ms"]),
                "`suggest`, word marked": (old["suggest_seconds"], new.get("suggest_seconds")),
                "`funny score`": (command.get(variant), command.get(PREVIOUS_RELEASE)),
            }
            label = f"`{model}`" if variant == RUNTIME else f"that release's `{model}`"
            rows.append([label, *(_format_ratio(*terms) for terms in ratios.values())])
    title = f"speedup over {results['release']['version']}"
    return _format_table((title, *ratios), rows)


def _format_cold_start(results: Results) -> str:
    runtime, optimum = results["start"][RUNTIME], results["start"][OPTIMUM]
    return (
        f"From launching a process to its first score, `default` takes {_format_duration(runtime)} "
        f"in the runtime and {_format_duration(optimum)} in optimum."
    )


def _format_timings(title: str, columns: dict[str, dict[str, float]]) -> str:
    """Format a table of durations, with one column for each item of `columns`."""
    rows = [
        (name, *(_format_duration(column[name]) for column in columns.values()))
        for name in next(iter(columns.values()))
    ]
    return _format_table((title, *columns), rows)


def _format_interfaces(results: Results) -> str:
    single, bulk = {}, {}
    for model, timings in results["interfaces"].items():
        single[f"`{model}`"] = timings["1"]
        for size in list(timings)[1:]:
            column = bulk[f"`{model}`, {int(size):,} rows"] = dict(timings[size])
            if "spark" in results:
                column["`with_scores`, in a warm local Spark"] = results["spark"][model][size]
    return f"{_format_timings('one headline', single)}\n\n{_format_timings('', bulk)}"


def _format_file_formats(results: Results) -> str:
    sizes, timings = list(results["formats"]), list(results["formats"].values())
    rows = [
        (name, *(_format_duration(t[name]) for t in timings), _format_ratio(s, timings[-1]["CSV"]))
        for name, s in timings[-1].items()
    ]
    header = ("`funny score -m fast`", *(f"{int(n):,} rows" for n in sizes), "time, against CSV")
    return _format_table(header, rows)
