import os
import shutil
import sys

import pytest

from funny_runtime import InputError, Scorer
from helpers import ROOT, make_varied_pairs, read_csv, run_cli, run_program, write_csv
from model_fixtures import (
    STORED_MODELS_DIR,
    add_fit_output,
    add_sensitive_output,
    make_blend,
    rewrite_manifest,
)

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
pyspark = pytest.importorskip("pyspark")

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


@pytest.fixture(scope="module")
def spark():
    os.environ.update(LOOPBACK)
    builder = pyspark.sql.SparkSession.builder.master("local[2]")
    settings = {"spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}
    session = builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.mark.parametrize("is_custom_model", [False, True])
def test_with_scores_matches_command_line(spark, tmp_path, is_custom_model):
    from funny_runtime.spark import with_scores

    model = "fast"
    if is_custom_model:
        model = shutil.copytree(ROOT / "tests/stored_models/1/transformer", tmp_path / "my model")
    rows = [*make_varied_pairs(200), ("no marker", "x"), ("<a/>", None)]
    path = write_csv(tmp_path / "in.csv", rows, ["original", "edit"])
    written = read_csv(run_cli("score", path, "-m", model).stdout)
    expected = [float(row["pred"]) if row["pred"] else None for row in written]
    assert expected[-2:] == [None, None]
    assert expected.count(None) < 100

    frame = spark.createDataFrame(spark.sparkContext.parallelize(rows, 4), ["original", "edit"])
    scored = with_scores(frame, model=model)
    if is_custom_model:
        shutil.rmtree(model)  # Workers must use the copy that was distributed.
    worker = pyspark.sql.functions.udf(lambda: os.getpid(), "long").asNondeterministic()
    result = scored.withColumn("worker", worker()).collect()
    assert [row.pred for row in result] == pytest.approx(expected, abs=1e-5)
    assert len({row.worker for row in result}) > 1
    with pytest.raises(InputError, match="already has"):
        with_scores(scored)


def test_with_scores_adds_details_for_cached_blend(spark, tmp_path, monkeypatch):
    from funny_runtime.spark import with_scores

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    members = {
        add_fit_output(STORED_MODELS_DIR / "bilstm", tmp_path / "with-fit"): 0.5,
        add_sensitive_output(STORED_MODELS_DIR / "ridge", tmp_path / "with-sensitive"): 0.5,
    }
    directory = make_blend(tmp_path / "funny-runtime/models/best", members)
    rewrite_manifest(directory, percentiles=[step / 25 for step in range(101)])
    rows = [("Mayor’s “new” <plan/>", "pickles"), ("no marker", "x"), ("<a/>" + " b" * 200, "c")]
    frame = spark.createDataFrame(rows, ["original", "edit"]).coalesce(1)
    valid, unmarked, long = with_scores(frame, model="best", details=True).collect()

    rating = Scorer("best").rate(*rows[0])
    assert valid[2:] == pytest.approx(
        (rating.score, rating.edited, rating.percentile, rating.fit, rating.sensitive, None)
    )
    assert unmarked[2:7] == long[2:7] == (None,) * 5
    assert "no marker" in unmarked.problem
    assert "limit" in long.problem
    with pytest.raises(InputError, match="'fit'"):
        with_scores(frame.withColumnRenamed("edit", "Fit"), edit="Fit", details=True)


def test_with_scores_reads_replaced_column(spark):
    from funny_runtime.spark import with_scores

    rows = [("Judge loses case", word, "wig") for word in ("case", "hat", None)]
    frame = spark.createDataFrame(rows, ["original", "old", "edit"]).coalesce(1)
    scores = [row.pred for row in with_scores(frame, replaced="old", model="fast").collect()]
    expected = Scorer("fast").score("Judge loses <case/>", "wig")
    assert scores == pytest.approx([expected, None, None], abs=1e-5)


def test_spark_example_runs():
    result = run_program("python", ROOT / "examples/spark_column.py", env=LOOPBACK)
    assert result.returncode == 0, result.stderr.decode()
    assert b"NULL" in result.stdout
