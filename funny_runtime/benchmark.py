"""Measures the latency, throughput and memory of models on this machine.

The runtime caches the token ids of recent words, but no rows or scores. The input rows are
repeated, so the measurements are for a warm token cache.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from funny_runtime.errors import FunnyError
from funny_runtime.inference.engine import BATCH_TOKENS
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.scorer import Scorer
from funny_runtime.text.edits import parse_edit
from funny_runtime.tokenization.batching import create_batches
from funny_runtime.tokenization.encoder import InputEncoder
from funny_runtime.utils.cpu import get_available_cpu_count

Pair = tuple[str, str]

_ROUND_COUNT = 5
_COLD_START_COUNT = 3
_MEMORY_ROW_COUNT = 2048
_SUBPROCESS_CODE = """
import json
from funny_runtime import Scorer
model, threads, pairs = json.loads(input())
scorer = Scorer(model, threads=threads)
print(scorer.score(*pairs[0]), flush=True)
scorer.score_many(pairs)
from funny_runtime.benchmark import get_peak_memory_mb
print(json.dumps(get_peak_memory_mb()))
"""


def run_benchmark(
    models: list[str], pairs: list[Pair], batch_sizes: list[int], threads: list[int], seconds: float
) -> dict[str, dict[str, Any]]:
    """Return each model's result. Each measurement runs for about `seconds` per model."""
    latencies, throughputs, max_size = {}, {}, max(batch_sizes)
    for count in sorted({1, *threads}):
        scorers = [Scorer(model, threads=count) for model in models]
        latencies[count] = _time_interleaved(_score_one, scorers, pairs, seconds)
        for size in batch_sizes if count in threads else [max_size]:
            timings = _time_interleaved(partial(_score_batch, size), scorers, pairs, seconds)
            throughputs[count, size] = [size / fmean(durations) for durations in timings]
        del scorers  # No model is loaded twice at the same time.
    directories = [ModelDirectory(model) for model in models]
    encoders = [[member.load_encoder() for member, _ in d.load_members()] for d in directories]
    encode_times = _time_interleaved(partial(_encode_batch, max_size), encoders, pairs, seconds / 4)
    cold_starts = [
        [_measure_subprocess(model, max(threads), pairs[:1])[0] for model in models]
        for _ in range(_COLD_START_COUNT)
    ]
    memory_pairs = list(islice(cycle(pairs), _MEMORY_ROW_COUNT))
    results = {}
    for index, model in enumerate(models):
        encode_seconds = fmean(encode_times[index]) / max_size
        results[model] = {
            "model": directories[index].name_or_path,
            "model_sha256": directories[index].manifest_sha256,
            "distinct_rows": len(set(pairs)),
            "mean_tokens": fmean(len(encoders[index][0].encode(parse_edit(*p)).ids) for p in pairs),
            "cold_start_ms": 1000 * median(durations[index] for durations in cold_starts),
            "latency_ms": _compute_percentiles_ms(latencies[1][index]),
            "latency_on_most_threads_ms": _compute_percentiles_ms(latencies[max(threads)][index]),
            "throughput": [
                {"threads": count, "batch_size": size, "rows_per_second": values[index]}
                for (count, size), values in throughputs.items()
                if count in threads
            ],
            "tokenizer_us": 1e6 * encode_seconds,
            "tokenizer_share": encode_seconds * throughputs[1, max_size][index],
            "peak_memory_mb": _measure_subprocess(model, max(threads), memory_pairs)[1],
            "machine": describe_machine(),
        }
    return results


def describe_machine() -> dict[str, Any]:
    """Return the CPU model, the available core count and the library versions."""
    import importlib.metadata
    import platform

    cpu = platform.processor() or platform.machine()
    if sys.platform == "linux":
        cpu = _read_proc_field("/proc/cpuinfo", "model name") or cpu
    packages = ("funny-runtime", "onnxruntime", "numpy")
    return {"cpu": cpu, "cores": get_available_cpu_count(), "python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in packages
    }


def get_peak_memory_mb() -> float | None:
    """Return this process's peak resident set size, or None on an unsupported platform."""
    if sys.platform == "linux":  # getrusage would include the parent's size before the exec.
        return int(_read_proc_field("/proc/self/status", "VmHWM").split()[0]) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None


def _read_proc_field(path: str, name: str) -> str:
    with Path(path).open(encoding="utf-8") as file:
        return next((line.split(":")[1].strip() for line in file if line.startswith(name)), "")


def _measure_subprocess(model: str, threads: int, pairs: list[Pair]) -> tuple[float, float | None]:
    """Return the seconds from launch to the first score, and the peak MB after all `pairs`."""
    start = time.perf_counter()
    command = [sys.executable, "-P", "-c", _SUBPROCESS_CODE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        child.stdin.write(json.dumps([model, threads, pairs]).encode() + b"\n")
        child.stdin.close()
        child.stdout.readline()
        seconds = time.perf_counter() - start
        peak_memory = child.stdout.read()
    if child.returncode:
        raise FunnyError(f"the benchmark subprocess for {model!r} exited with {child.returncode}")
    return seconds, json.loads(peak_memory)


def _time_interleaved[T](
    step: Callable[[T, Iterator[Pair]], object],
    subjects: Sequence[T],
    pairs: list[Pair],
    seconds: float,
) -> list[list[float]]:
    """Return the durations of `step` per subject, alternating so that drift affects all equally.

    The first call is a warm-up and is dropped, unless it is the only one.
    """
    timings: list[list[float]] = [[] for _ in subjects]
    row_iterators = [cycle(pairs) for _ in subjects]
    for round_number in range(1, _ROUND_COUNT + 1):
        for subject, rows, durations in zip(subjects, row_iterators, timings, strict=True):
            deadline = time.perf_counter() + seconds * round_number / _ROUND_COUNT - sum(durations)
            while (start := time.perf_counter()) < deadline or not durations:
                step(subject, rows)
                durations.append(time.perf_counter() - start)
    return [durations[1:] or durations for durations in timings]


def _score_one(scorer: Scorer, rows: Iterator[Pair]) -> None:
    scorer.score(*next(rows))


def _score_batch(batch_size: int, scorer: Scorer, rows: Iterator[Pair]) -> None:
    scorer.score_many(islice(rows, batch_size))


def _encode_batch(batch_size: int, encoders: list[InputEncoder], rows: Iterator[Pair]) -> None:
    """Parse, tokenize and batch: the steps of scoring that hold the GIL."""
    edits = [parse_edit(*pair) for pair in islice(rows, batch_size)]
    for encoder in encoders:
        create_batches(edits, encoder, BATCH_TOKENS)


def _compute_percentiles_ms(durations: list[float]) -> dict[str, float]:
    return {f"p{rank}": 1000 * float(np.percentile(durations, rank)) for rank in (50, 95, 99)}
