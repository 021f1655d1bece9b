"""Formats the results of `funny bench`, and compares them with a baseline."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from funny_runtime.cli.console import format_value
from funny_runtime.errors import InputError
from funny_runtime.utils.terminal import format_table

Result = dict[str, Any]


class _Metric(NamedTuple):
    """`regression_sign` is the sign of a change for the worse, or 0 if the metric is not gated."""

    value: float | None
    float_format: str
    regression_sign: int = 1


def format_results(results: dict[str, Result]) -> str:
    """Describe the machine, then tabulate the metrics with one column per model."""
    first = next(iter(results.values()))
    machine = ", ".join(f"{name} {value}" for name, value in first["machine"].items())
    columns = [_extract_metrics(result) for result in results.values()]
    rows = [[name, *(format_value(*column[name][:2]) for column in columns)] for name in columns[0]]
    table = format_table(["", *results], rows)
    return f"{machine}\n{first['distinct_rows']:,} distinct rows\n\n{table}"


def load_baselines(path: Path, models: list[str], workload: Result) -> dict[str, Result]:
    """Return each model's baseline. A file with a single result applies to every model."""
    try:
        content = json.loads(path.read_bytes(), parse_constant=int)  # Rejects NaN and Infinity.
        baselines = dict.fromkeys(models, content) if "throughput" in content else content
        workloads = {model: _extract_workload(result) for model, result in baselines.items()}
        for result in baselines.values():
            compare_with_baseline(result, result, tolerance=0)  # Validates every value's type.
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"--baseline {path}: expected the output of `funny bench --json` ({error!r})"
        raise InputError(message) from None
    for model in models:
        if model not in baselines:
            raise InputError(f"--baseline {path} has results for {list(baselines)}, not {model!r}")
        if workloads[model] != workload:
            raise InputError(f"--baseline {path} measured {workloads[model]}, not {workload}")
    return {model: baselines[model] for model in models}


def compare_with_baseline(result: Result, baseline: Result, tolerance: float) -> tuple[str, bool]:
    """Return a table of changes, and whether a metric is worse by more than `tolerance`."""
    previous_metrics, rows = _extract_metrics(baseline), []
    for name, (value, float_format, sign) in _extract_metrics(result).items():
        previous = previous_metrics[name].value
        change = value / previous - 1 if value is not None and previous else None
        is_regression = change is not None and not sign * change <= tolerance  # NaN fails.
        cells = [format_value(number, float_format) for number in (previous, value)]
        rows.append([name, *cells, format_value(change, "+.1%"), "REGRESSION" * is_regression])
    lines = [format_table([result["model"], "baseline", "current", "change", ""], rows)]
    old, new = (r["machine"] | {"model_sha256": r.get("model_sha256")} for r in (baseline, result))
    lines += [f"{key}: {old.get(key)} -> {new[key]}" for key in new if old.get(key) != new[key]]
    regression_count = sum(bool(row[-1]) for row in rows)
    lines.append(f"regressions beyond {tolerance:.0%}: {regression_count}")
    return "\n".join(lines), regression_count > 0


def _extract_workload(result: Result) -> Result:
    """Return the settings that two results must share to be comparable."""
    return {"rows": result["distinct_rows"]} | {
        key: sorted({row[key] for row in result["throughput"]}) for key in ("threads", "batch_size")
    }


def _extract_metrics(result: Result) -> dict[str, _Metric]:
    """Flatten a result into the rows of a table."""
    metrics = {"cold start, ms": _Metric(result["cold_start_ms"], ",.0f")}
    max_threads = max(_extract_workload(result)["threads"])
    for threads, key in {max_threads: "latency_on_most_threads_ms", 1: "latency_ms"}.items():
        for name in ("p50", "p95", "p99"):  # p99 rests on too few samples to be gated.
            metric = _Metric(result[key][name], ",.3f", int(name != "p99"))
            metrics[f"latency {name}, ms, threads={threads:.0f}"] = metric
    for row in result["throughput"]:
        name = "rows per second, threads={threads:.0f}, batch={batch_size:.0f}".format(**row)
        metrics[name] = _Metric(row["rows_per_second"], ",.0f", -1)
    return metrics | {
        "tokens per row": _Metric(result["mean_tokens"], ".1f", 0),
        "tokenizer, us per row": _Metric(result["tokenizer_us"], ".1f"),
        "tokenizer, fraction of time": _Metric(result["tokenizer_share"], ".1%", 0),
        "peak memory, MB": _Metric(result["peak_memory_mb"], ",.0f"),
    }
