"""Measures the distillation pipeline: `python -m benchmarks.speed.distillation`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import cast

import click
import tomli_w

from funny_runtime.benchmark import get_peak_memory_mb
from funny_runtime.cli.console import print_fields
from funny_runtime.model.directory import ModelDirectory
from funny_train.data.headlines import load_headline_sets
from funny_train.data.loading import load_data
from funny_train.distill.rows import Rows
from funny_train.distill.stream import StudentStream
from funny_train.distill.targets import TargetBuilder
from funny_train.distill.transfer import TransferSet
from funny_train.neural.batch import Targets
from funny_train.recipe import load_recipe, read_settings

_SCORES_DIR = Path(__file__).parents[2] / "teachers"
_PATH = click.Path(exists=True, path_type=Path)
# The difference between two run sizes cancels set-up and evaluation.
_TRAINING_ROW_COUNTS = (4_000, 44_000)


class _ConstantTargetBuilder:
    """Replaces the teachers, so that no model is in the loop."""

    def create_targets(self, _index: int, rows: Rows, _with_states: bool) -> tuple[Targets, None]:
        targets = Targets.create_unlabeled(rows.row_count)
        targets.score[:] = 1
        return targets, None


@click.command()
@click.option("--data", required=True, type=_PATH, help="The task's directory or zip.")
@click.option("--headlines", multiple=True, type=_PATH, help="[default: the cache]")
@click.option("--rows", default=1_000_000, show_default=True, help="The synthetic rows to stream.")
@click.option("--previous-env", type=_PATH, help="Compare training with this environment instead.")
def main(data: Path, headlines: tuple[Path, ...], rows: int, previous_env: Path | None) -> None:
    """Print rows per CPU second, of generating and batching or else of training."""
    if previous_env:
        environments = {"previous": previous_env, "current": Path(sys.prefix)}
        print_fields({k: measure_training(v, data, headlines) for k, v in environments.items()})
    else:
        print_fields(measure_stream(data, headlines, rows))


def measure_stream(data_path: Path, headlines: tuple[Path, ...], row_count: int) -> dict[str, int]:
    """Generate and batch one pass of `default`'s rows, and return the rate and peak memory."""
    sizes = [f"synthetic_rows={row_count}", "resample=1.0", f"junk_rows={row_count // 30}"]
    recipe, data = load_recipe("default", sizes), load_data([data_path])
    transfer_set = TransferSet(recipe, data, load_headline_sets(headlines), _SCORES_DIR)
    builder = cast(TargetBuilder, _ConstantTargetBuilder())
    stream = StudentStream(recipe, data, transfer_set, builder)
    stream.create_batch_source(ModelDirectory("default").load_encoder())
    setup_seconds = time.process_time()
    batched_count = sum(len(batch.targets.score) for batch in stream.iter_batches(0, 0))
    return {
        "setup_seconds": round(setup_seconds),
        "rows_per_second": round(batched_count / (time.process_time() - setup_seconds)),
        "peak_memory_mb": round(get_peak_memory_mb() or 0),
    }


def measure_training(environment: Path, data: Path, headlines: tuple[Path, ...]) -> int:
    """Return the rate at which `environment` trains one MiniLM layer on stored scores."""
    settings = {key: read_settings("fast")[key] for key in ("family", "encoder", "revision")}
    settings |= {"layers": 1, "batch_size": 256, "embedding_learning_rate": 5e-4}
    arguments = ["--data", data, "--scores", _SCORES_DIR, *(f"--headlines={h}" for h in headlines)]
    seconds = []
    for row_count in _TRAINING_ROW_COUNTS:
        teachers = {"gold_rows": False, "teachers": {"large": [48_000, 48_000 + row_count]}}
        with tempfile.TemporaryDirectory() as directory:
            (recipe := Path(directory, "student.toml")).write_text(
                tomli_w.dumps(settings | teachers)
            )
            command = [environment / "bin/funny-train", "distill", recipe, "-o", f"{directory}/run"]
            start = os.times()
            subprocess.run(
                list(map(str, command + arguments)),
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            seconds.append(sum(os.times()[2:4]) - sum(start[2:4]))
    return round((_TRAINING_ROW_COUNTS[1] - _TRAINING_ROW_COUNTS[0]) / (seconds[1] - seconds[0]))


if __name__ == "__main__":
    main()
