"""Throughput and recovery on a standalone Spark master with two workers, against in-process monitors.

python -m benchmarks.spark [--only throughput|recovery]
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from benchmarks.spark_cluster import Cluster
from edmstream.service.settings import StreamSettings
from edmstream.signals import lorenz, with_noise
from edmstream.spark import monitor
from tests.spark_rows import SETTINGS, from_step, from_table

CORES = 2


def drive(job, url):
    """The Spark job: a batch for each file of readings, then a copy of what a reader of its output sees."""
    settings = SETTINGS | {
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }
    spark = SparkSession.builder.master(url).config(map=settings).getOrCreate()
    source = spark.readStream.schema("stream string, time timestamp, value double")
    steps = monitor(source.option("maxFilesPerTrigger", 1).parquet(f"{job}/readings"))
    writer = steps.writeStream.trigger(availableNow=True).option("checkpointLocation", f"{job}/checkpoint")
    writer.start(f"{job}/steps", "parquet").awaitTermination()
    spark.read.parquet(f"{job}/steps").write.parquet(f"{job}/seen")


class Job:
    """Files of shuffled readings, `sizes[n]` of each stream in batch n."""

    def __init__(self, folder, streams, sizes):
        self.folder, self.edges = folder, np.cumsum([0, *sizes])
        length = self.edges[-1]
        self.feeds = pd.DataFrame(
            {f"feed-{seed}": with_noise(lorenz(length, seed), 0.01, seed) for seed in range(streams)},
            pd.date_range("2025-01-01", periods=length, freq="s", tz="UTC", unit="us", name="time"),
        ).rename_axis(columns="stream")
        (folder / "readings").mkdir(parents=True)
        for batch in range(len(sizes)):
            rows = self.feeds[self.edges[batch] : self.edges[batch + 1]].stack().rename("value").reset_index()
            path = folder / "readings" / f"{batch}.parquet"
            rows.sample(frac=1, random_state=0).to_parquet(path, index=False)
            os.utime(path, (time.time() - 1000 + batch,) * 2)  # Spark takes the oldest file first

    def has(self, log, batch):
        """Whether a batch has begun (``offsets``) or ended (``commits``)."""
        return (self.folder / "checkpoint" / log / str(batch)).exists()

    def compare(self):
        """Print how the output differs from in-process monitors', and return their CPU seconds by batch."""
        table, faults = pq.read_table(self.folder / "seen"), Counter(missing=0, doubled=0, different=0)
        times, costs = self.feeds.index.to_pydatetime(), np.zeros(len(self.edges) - 1)
        for name, feed in self.feeds.items():
            update, readings, steps = StreamSettings().new_monitor().update, feed.tolist(), []
            for batch in range(len(costs)):
                started = time.process_time()
                steps += [
                    update(readings[at], None, times[at]) for at in range(*self.edges[batch : batch + 2])
                ]
                costs[batch] += time.process_time() - started
            rows = from_table(table.filter(pc.field("stream") == name))
            by_time = {row["time"]: row for row in rows}
            faults["doubled"] += len(rows) - len(by_time)
            for step in steps:
                faults["missing"] += step.time not in by_time
                faults["different"] += step.time in by_time and by_time[step.time] != from_step(name, step)
        print(
            f"{len(table):,} rows of {self.feeds.size:,}:", ", ".join(f"{n} {k}" for k, n in faults.items())
        )
        if faults.total() or len(table) != self.feeds.size:
            sys.exit("Spark's output is not the in-process monitors'")
        return costs


def throughput(cluster, streams, batches):
    small = 2  # further batches, of one reading a stream, show what a batch costs by itself
    job = Job(cluster.folder / "throughput", streams, [1000] * (1 + batches) + [1] * small)
    started, driver, marks = time.monotonic(), cluster.start_driver(job.folder), []
    for batch in range(1 + batches + small):
        cluster.wait(lambda batch=batch: job.has("commits", batch))
        marks.append((time.monotonic(), *cluster.cpu()))
    cluster.check_loopback()
    cluster.wait(lambda: driver.poll() == 0)
    print(f"start-up and the first batch, which is not counted: {marks[0][0] - started:.0f} s")
    wall, cpu, python = np.diff(marks, axis=0).T
    print(f"seconds a batch: {wall.round(1)}; of CPU: {cpu.round(1)}, Python's {python.round(1)}", flush=True)
    readings, own = 1000 * streams * batches, job.compare()[1 : 1 + batches].sum()
    print(f"in process: {readings / own:,.0f} readings a second")
    for label, spent in (
        ("by CPU time", cpu[:batches].sum()),
        ("by the clock", CORES * wall[:batches].sum()),
    ):
        print(f"Spark, {label}: {readings / spent:,.0f} a second a core, {own / spent:.2f} of that")
    print(f"batches of one reading each: {wall[-1]:.1f} s, {1000 * cpu[-1] / streams:.0f} ms of CPU a stream")


def recovery(cluster):
    def kill_during(batch, process, worker):
        cluster.wait(lambda: job.has("offsets", batch))
        before = cluster.cpu()[1]
        cluster.wait(
            lambda: (
                (cluster.cpu()[1] > before + 1 and cluster.is_computing(worker)) or job.has("commits", batch)
            )
        )
        cluster.kill(process)
        if job.has("commits", batch):
            sys.exit(f"batch {batch} ended before the kill")

    job = Job(cluster.folder / "recovery", 20, [200, 1000, 200, 1000, 200])
    driver = cluster.start_driver(job.folder)
    kill_during(1, cluster.workers[0], cluster.workers[0])
    kill_during(3, driver, cluster.workers[1])
    driver = cluster.start_driver(job.folder)
    cluster.wait(lambda: driver.poll() == 0)
    print("a worker killed in batch 1 while its monitors ran, and the driver in batch 3:")
    job.compare()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["throughput", "recovery"])
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--batches", type=int, default=2, help="how many are timed")
    parser.add_argument("--data", help="not needed: the feeds are generated")
    parser.add_argument("--drive", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.drive:
        drive(*arguments.drive)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no JVM is left behind
    StreamSettings().new_monitor().replay(lorenz(3000))  # compiles
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        cluster.start()
        if arguments.only != "recovery":
            throughput(cluster, arguments.streams, arguments.batches)
        if arguments.only != "throughput":
            recovery(cluster)


if __name__ == "__main__":
    main()
