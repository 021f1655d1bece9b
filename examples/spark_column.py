"""Add a score column to a Spark DataFrame."""

from pyspark.sql import SparkSession

from funny_runtime.spark import with_scores

spark = SparkSession.builder.config("spark.ui.enabled", False).getOrCreate()
frame = spark.createDataFrame(
    [("Mayor vows to fix <roads/>", "toupee"), ("No marker here", "oops")], ["original", "edit"]
)
with_scores(frame, model="fast").show(truncate=False)
spark.stop()
