"""Label Parquet files that outgrow one machine. The texts are in the column `text`.

    spark-submit examples/spark_job.py reviews.model reviews.parquet labelled.parquet

Every executor needs Sottovoce, pandas and pyarrow, and the model's encoder if it has one.
Spark copies the model, and so the shared key, to each of them.
"""

import sys
from pathlib import Path

from pyspark import SparkFiles
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from sottovoce.client import Classifier, predict

model_file, source, out = sys.argv[1:]
name = Path(model_file).name
figures = ["confidence", *(f"p_{label}" for label in Classifier.load(model_file).model.labels)]


def labelled(batches):
    model = Classifier.load(SparkFiles.get(name))  # once for each partition
    for batch in batches:
        added = predict(model, batch["text"]).drop("text")
        yield batch.assign(**added.to_dict(as_series=False))


spark = SparkSession.builder.appName("sottovoce").getOrCreate()
spark.sparkContext.addFile(model_file)
documents = spark.read.parquet(source).drop("prediction", *figures)  # an earlier job's
schema = StructType([*documents.schema]).add("prediction", "string")
for column in figures:
    schema.add(column, "double")
documents.mapInPandas(labelled, schema).write.parquet(out)
spark.stop()
