"""The manual's recipe on a real, local PySpark. `make test-spark` runs it; it needs Java."""

import numpy as np
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

from tests import manual

SETTINGS = {"driver.bindAddress": "127.0.0.1", "driver.host": "127.0.0.1", "ui.enabled": "false"}


def main():
    builder = SparkSession.builder.master("local[2]")
    spark = builder.config(map={f"spark.{name}": x for name, x in SETTINGS.items()}).getOrCreate()
    rng = np.random.default_rng(0)
    targets = rng.integers(3, size=600)
    features = np.eye(3)[targets] + rng.normal(size=(600, 3))
    rows = [(float(y), Vectors.dense(x)) for y, x in zip(targets, features, strict=True)]
    frame = spark.createDataFrame(rows, ["label", "features"])
    predictions = LogisticRegression(maxIter=5).fit(frame).transform(frame)

    cm = manual.run_section("recipes", "Spark", {"predictions": predictions})["cm"]
    assert (cm.labels, cm.total) == ([0, 1, 2], 600)
    for name, ours in (("accuracy", cm.accuracy()), ("f1", cm.f1(average="weighted"))):
        theirs = MulticlassClassificationEvaluator(metricName=name).evaluate(predictions)
        np.testing.assert_allclose(ours, theirs)
    print(f"The recipe agrees with the evaluator of Spark {spark.version}.")
    spark.stop()


if __name__ == "__main__":
    main()
