"""Times backends side by side: one process each, in alternating rounds, reported as medians."""

import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.speed import config
from benchmarks.speed.config import OPTIMUM, PREVIOUS_MODEL, PREVIOUS_RELEASE, RUNTIME
from benchmarks.speed.environment import Environment, WorkerProcess
from benchmarks.speed.interfaces import SUGGEST_HEADLINES
from benchmarks.speed.prepare import prepare_model
from benchmarks.speed.workspace import Pairs, Workspace
from funny_runtime import FunnyError, InputError
from funny_runtime.metrics import compute_rmse
from funny_runtime.model.directory import ModelDirectory

SPIN_WAIT_SECONDS = 0.15  # A baseline's threads keep spinning briefly after a call.

_SECONDS_PER_ROUND = 0.7
_WARM_UP_ROW_COUNT = 32
# An unquantized baseline that differs more than this cannot be serving the same weights.
# optimum's int8 may differ more, so its difference is only reported.
_MAX_RMS_DIFFERENCE = 0.06
_RELEASE_CONFIG = config.BenchmarkConfig((), round_count=7)


def compare_baselines(workspace: Workspace, name: str) -> dict[str, Any]:
    """Time the runtime and each baseline of the model `name`."""
    prepared, settings = prepare_model(workspace, name), config.CONFIGS[name]
    paths = {RUNTIME: prepared.model_dir} | dict.fromkeys(settings.baselines, prepared.baseline_dir)
    sample = workspace.pairs[-_WARM_UP_ROW_COUNT:]
    with ExitStack() as stack:
        workers = {
            backend: stack.enter_context(workspace.current.start_worker(backend, path))
            for backend, path in paths.items()
        }
        scores = {
            b: np.array(worker.send_request("score", sample)) for b, worker in workers.items()
        }
        differences = {b: compute_rmse(scores[b], scores[RUNTIME]) for b in workers}
        for backend in differences.keys() - {OPTIMUM}:
            if not differences[backend] <= _MAX_RMS_DIFFERENCE:
                raise FunnyError(
                    f"{backend}'s scores for {name} differ from the runtime's by "
                    f"{differences[backend]:.3f} RMS; expected at most {_MAX_RMS_DIFFERENCE}"
                )
        backends = _time_rounds(workspace, workers, settings)
        for backend, metrics in backends.items():
            metrics["rms_difference"] = differences[backend]
            metrics["peak_mb"] = workers[backend].send_request("get_peak_memory", [])
    return {
        "dev_rmse": ModelDirectory(prepared.model_dir).manifest["dev"]["rmse"],
        "backends": backends,
    }


def compare_releases(workspace: Workspace) -> dict[str, Any]:
    """Time `score_many`, `score` and `suggest` in this release and in the previous one."""
    if not workspace.previous:
        raise InputError("the release suite needs --previous-env")
    results: dict[str, Any] = {"version": workspace.previous.get_package_attribute("__version__")}
    for name in config.BUNDLED_MODELS:
        with ExitStack() as stack:
            workers = {
                variant: stack.enter_context(environment.start_worker(RUNTIME, model))
                for variant, (environment, model) in get_variants(workspace, name).items()
            }
            results[name] = _time_rounds(workspace, workers, _RELEASE_CONFIG)
            variants = (RUNTIME, PREVIOUS_RELEASE)
            timings = [
                [workers[variant].send_request("time_suggest", [headline]) for variant in variants]
                for headline in SUGGEST_HEADLINES
            ]
        accepted = list(filter(all, timings))[1:]  # The first call loads the lexicon.
        for variant, seconds in zip(variants, zip(*accepted, strict=True), strict=True):
            results[name][variant]["suggest_seconds"] = median(seconds)
    return results


def get_variants(workspace: Workspace, name: str) -> dict[str, tuple[Environment, str | Path]]:
    """Return the environment and the model of each release variant of the bundled model `name`."""
    variants: dict[str, tuple[Environment, str | Path]] = {RUNTIME: (workspace.current, name)}
    if workspace.previous:
        variants[PREVIOUS_RELEASE] = (workspace.previous, name)
        package_dir = workspace.previous.get_package_attribute("__path__[0]")
        variants[PREVIOUS_MODEL] = (workspace.current, Path(package_dir, "models", name))
    return variants


def measure_cold_start(workspace: Workspace) -> dict[str, float]:
    """Return the seconds from launching a process to its first `default` score, by backend."""
    prepared = prepare_model(workspace, "default")
    paths, pairs = {RUNTIME: prepared.model_dir, OPTIMUM: prepared.baseline_dir}, workspace.pairs
    seconds = defaultdict(list)
    for _ in workspace.iter_rounds(3):
        for backend in (RUNTIME, RUNTIME, RUNTIME, OPTIMUM):  # A short start-up is noisier.
            start = time.perf_counter()
            with workspace.current.start_worker(backend, paths[backend]) as worker:
                worker.send_request("time_rows", pairs[:1])
                seconds[backend].append(time.perf_counter() - start)
    return {backend: median(values) for backend, values in seconds.items()}


def _time_rounds(
    workspace: Workspace, workers: dict[str, WorkerProcess], settings: config.BenchmarkConfig
) -> dict[str, dict[str, Any]]:
    """Measure each worker's throughput and latency. No round repeats a row."""
    pairs, latency_row_count = workspace.pairs, workspace.scale_rows(settings.latency_row_count)
    stride = len(pairs) // (settings.round_count + 1)
    for worker in workers.values():  # Nothing is timed until every worker has loaded its model.
        worker.send_request("time_rows", pairs[-latency_row_count:])
    row_counts = {}
    for backend, worker in workers.items():
        estimate = 0 if workspace.is_smoke_test else _estimate_row_count(worker, pairs[-stride:])
        row_counts[backend] = max(estimate, workspace.scale_rows(settings.min_row_count))
    speeds, latencies = defaultdict(list), defaultdict[str, list[float]](list)
    for round_index in workspace.iter_rounds(settings.round_count):
        rows = pairs[round_index * stride :][:stride]
        for backend, worker in workers.items():
            time.sleep(SPIN_WAIT_SECONDS)
            latencies[backend] += worker.send_request("time_rows", rows[:latency_row_count])
            batch = rows[latency_row_count:][: row_counts[backend]]
            speeds[backend].append(len(batch) / worker.send_request("time_batch", batch))
    return {
        backend: {
            "rows_per_second": median(speeds[backend]),
            "round_speeds": [round(speed, 1) for speed in speeds[backend]],
            "rows_per_round": min(row_counts[backend], stride - latency_row_count),
            "latency_ms": 1000 * median(latencies[backend]),
        }
        for backend in workers
    }


def _estimate_row_count(worker: WorkerProcess, pairs: Pairs) -> int:
    """Warm `worker` up on growing batches, and return how many rows fill one round."""
    row_count = _WARM_UP_ROW_COUNT
    while True:
        seconds: float = worker.send_request("time_batch", pairs[:row_count])
        if seconds >= _SECONDS_PER_ROUND / 4 or 4 * row_count > len(pairs):
            return int(row_count / seconds * _SECONDS_PER_ROUND)
        row_count *= 4
