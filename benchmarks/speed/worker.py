"""Serves one model with one backend: `worker.py BACKEND MODEL`, one JSON request per line.

An earlier release also runs this file, so the `funny-runtime` backend uses only the public API.
Imports are local because start-up is timed.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any


def load_backend(backend: str, model: str) -> Any:
    """Return an object that has `Scorer`'s `score` and `score_many`."""
    if backend == "funny-runtime":
        from funny_runtime import Scorer

        return Scorer(model)
    from pathlib import Path

    from benchmarks.speed.baselines.transformer import TransformerBaseline

    return TransformerBaseline(backend, Path(model))


def handle_request(scorer: Any, operation: str, items: list[Any]) -> Any:
    """Return the scores of `items`, the seconds that they take, or the peak memory in MB."""
    if operation == "score":
        return list(map(float, scorer.score_many(items)))
    if operation == "time_batch":
        return time_call(scorer.score_many, items)
    if operation == "time_rows":
        return [time_call(scorer.score, *pair) for pair in items]
    if operation == "time_suggest":
        return time_suggest(scorer, *items)
    from funny_runtime.benchmark import get_peak_memory_mb

    return get_peak_memory_mb()


def time_call(function: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    """Time one call. Unlike `timeit`, this leaves the garbage collector enabled."""
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def time_suggest(scorer: Any, headline: str) -> float | None:
    """Time `suggest`, or return None if it rejects `headline`, which takes far less time."""
    from funny_runtime import InputError

    try:
        return time_call(scorer.suggest, headline)
    except InputError:
        return None


def main() -> None:
    """Answer requests until standard input is closed."""
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print to standard output, which must carry only responses.
    scorer = load_backend(*sys.argv[1:])
    for line in sys.stdin:
        operation, items = json.loads(line)
        items = [tuple(item) if isinstance(item, list) else item for item in items]
        print(json.dumps(handle_request(scorer, operation, items)), file=responses, flush=True)


if __name__ == "__main__":
    main()
