"""Times whole commands, from launch to exit."""

import time
from collections import defaultdict
from statistics import median
from typing import Any

from benchmarks.speed.comparison import SPIN_WAIT_SECONDS, get_variants
from benchmarks.speed.config import BUNDLED_MODELS, OPTIMUM, PAPER_BERT, PREVIOUS_MODEL
from benchmarks.speed.input_files import write_csv, write_every_format
from benchmarks.speed.prepare import prepare_model
from benchmarks.speed.workspace import Workspace

_ROUND_COUNT = 3
_COMMAND_ROW_COUNT = 24_000
_BERT_ROW_COUNT = 256
_FORMAT_ROW_COUNTS = (100, 40_000)


def measure_score_command(workspace: Workspace) -> dict[str, Any]:
    """Return the rows per second of `funny score` in each release variant, and of BERT.

    BERT would take minutes on the whole file, so it scores a part, and its start-up is not timed.
    """
    pairs, bert_dir = workspace.pairs, prepare_model(workspace, PAPER_BERT).baseline_dir
    row_count, bert_row_count = map(workspace.scale_rows, (_COMMAND_ROW_COUNT, _BERT_ROW_COUNT))
    input_path = write_csv(workspace.scratch_dir / "rows.csv", pairs[:row_count])
    variants = {name: get_variants(workspace, name) for name in BUNDLED_MODELS}
    variants["default"].pop(PREVIOUS_MODEL, None)  # Its graph would hide a change in the code.
    speeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for environment, model in variants["fast"].values():  # Compiles the bytecode.
        environment.run_program("funny", "score", "--sample", "-m", model)
    with workspace.current.start_worker(OPTIMUM, bert_dir) as worker:
        worker.send_request("time_batch", pairs[-bert_row_count // 8 :])
        for round_index in workspace.iter_rounds(_ROUND_COUNT):
            rows = pairs[round_index * bert_row_count :][:bert_row_count]
            speeds[PAPER_BERT][OPTIMUM].append(len(rows) / worker.send_request("time_batch", rows))
            time.sleep(SPIN_WAIT_SECONDS)
            for name in BUNDLED_MODELS:
                for variant, (environment, model) in variants[name].items():
                    options = ("-m", model, "-o", input_path.with_stem("scored"))
                    seconds = environment.time_program("funny", "score", input_path, *options)
                    speeds[name][variant].append(row_count / seconds)
    medians = {name: {key: median(v) for key, v in speeds[name].items()} for name in speeds}
    return {"row_count": row_count, "rows_per_second": medians, "round_speeds": speeds}


def measure_formats(workspace: Workspace) -> dict[str, dict[str, float]]:
    """Return the seconds that `fast` takes from a file to one of its format, by row count."""
    results = {}
    for row_count in map(workspace.scale_rows, _FORMAT_ROW_COUNTS):
        paths = write_every_format(workspace.scratch_dir, workspace.pairs[:row_count])
        seconds = defaultdict(list)
        for _ in workspace.iter_rounds(_ROUND_COUNT):
            for name, path in paths.items():
                arguments = ("score", path, "-m", "fast", "-o", path.with_stem("scored"))
                seconds[name].append(workspace.current.time_program("funny", *arguments))
        results[str(row_count)] = {name: median(values) for name, values in seconds.items()}
    return results
