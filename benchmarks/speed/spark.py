"""Times `with_scores` in a warm local Spark session, with one task per core."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from benchmarks.speed.input_files import write_csv
from benchmarks.speed.interfaces import ROW_COUNTS
from benchmarks.speed.worker import time_call
from benchmarks.speed.workspace import Pairs, Workspace
from funny_runtime.spark import with_scores
from funny_runtime.utils.cpu import get_available_cpu_count


def measure_spark(workspace: Workspace) -> dict[str, dict[str, float]]:
    """Return seconds by model and row count."""
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    core_count = get_available_cpu_count()
    builder = SparkSession.builder.master(f"local[{core_count}]").config("spark.log.level", "ERROR")

    def time_job(spark: SparkSession, model: str, pairs: Pairs) -> float:
        with TemporaryDirectory() as directory:
            for index in range(min(core_count, len(pairs))):
                write_csv(Path(directory, f"{index}.csv"), pairs[index::core_count])
            frame = spark.read.csv(
                directory, "original string, edit string", header=True, escape='"'
            )
            return time_call(lambda: with_scores(frame, model=model).agg({"pred": "avg"}).collect())

    results = {}
    ui_settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    with builder.config(map=dict(ui_settings)).getOrCreate() as spark:
        for model, row_counts in ROW_COUNTS.items():
            time_job(spark, model, workspace.pairs[-workspace.scale_rows(500) :])
            sizes = map(workspace.scale_rows, row_counts)
            results[model] = {str(n): time_job(spark, model, workspace.pairs[:n]) for n in sizes}
    return results
