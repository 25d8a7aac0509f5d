"""Monitor three pumps on Spark as files of readings arrive, with a restart halfway.

Needs Java 17 or later, and the extra: pip install '.[spark]'
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from pyspark.sql import SparkSession

from edmstream.signals import demo_feed, lorenz, with_noise
from edmstream.spark import monitor

SCHEMA = "stream string, time timestamp, value double"

os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .getOrCreate()
)


def catch_up(folder):
    """Answer the readings that have arrived since the last run."""
    readings = spark.readStream.schema(SCHEMA).json(str(folder / "readings"))
    # To read Kafka, submit with --packages org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0 and use these
    # lines instead. They have not been run: the tests have no broker.
    # readings = (
    #     spark.readStream.format("kafka")
    #     .option("kafka.bootstrap.servers", "127.0.0.1:9092")
    #     .option("subscribe", "readings")
    #     .option("startingOffsets", "earliest")
    #     .load()
    #     .selectExpr(f"from_json(cast(value as string), '{SCHEMA}') as reading")
    #     .select("reading.*")
    # )
    query = (
        monitor(readings, horizon=3)
        .writeStream.option("checkpointLocation", str(folder / "checkpoint"))
        .trigger(availableNow=True)  # to keep running, use processingTime="1 minute"
        .start(str(folder / "steps"), format="parquet")
    )
    query.awaitTermination()


faulty, change = demo_feed()
healthy = {f"pump-{seed}": 50 + with_noise(lorenz(len(faulty), seed), 0.01, seed) for seed in (1, 2)}
times = pd.date_range("2025-01-01", periods=len(faulty), freq="min", tz="UTC", name="time")
pumps = pd.DataFrame(healthy | {"pump-3": faulty}, times).rename_axis(columns="stream")

with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "readings").mkdir()
    for number, part in enumerate((pumps[:1500], pumps[1500:])):
        rows = part.stack().rename("value").reset_index()
        rows.to_json(folder / "readings" / f"{number}.json", orient="records", lines=True, date_format="iso")
        catch_up(folder)

    steps = spark.read.parquet(str(folder / "steps"))
    latest = steps.where(steps["index"] == len(pumps) - 1).orderBy("stream")
    latest.select("stream", "index", "time", "value", "expected", "skill", "regime").show()
    print(f"pump-3 changed at reading {change:,}.")
    for alert in steps.selectExpr("stream", "inline(alerts)").orderBy("time").collect():
        print(f"{alert.stream}, reading {alert['index']:,}, {alert.kind}: {alert.message}")
