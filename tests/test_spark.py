import doctest
import json
import math
import os
import random
import re
import runpy
import shutil
import time
from datetime import UTC, date, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest

from edmstream import Monitor, SMap, Step, state
from edmstream.signals import demo_feed, logistic, lorenz
from tests.spark_rows import ENVIRONMENT, SETTINGS, from_step, from_table

ROOT = Path(__file__).parents[1]
SCHEMA = "stream string, time timestamp, value double"
START = datetime(2024, 11, 2, 12, 0, 0, 123_456, UTC)  # New York's clocks go back 18 hours later
MINUTE = timedelta(minutes=1)

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.fixture(scope="module")
def spark():
    needs = {"Java": shutil.which("java"), "the spark extra": find_spec("pyspark")}
    if absent := " and ".join(name for name, found in needs.items() if not found):
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"Spark needs {absent}")
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    settings = SETTINGS | {
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "500",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        yield session
        session.stop()
    # The JVM outlives its session, and ends when its input closes.
    SparkContext._gateway.proc.stdin.close()
    SparkContext._gateway.proc.wait(60)


@pytest.fixture
def monitor(spark):
    from edmstream.spark import monitor

    return monitor


@pytest.fixture
def job(spark, monitor, tmp_path):
    """A query from a folder of JSON files to Parquet, which can be started again from its checkpoint."""

    class Job:
        inbox, checkpoint, out = (tmp_path / name for name in ("inbox", "checkpoint", "out"))
        inbox.mkdir()

        def add(self, rows):
            lines = [json.dumps({"stream": s, "time": t and t.isoformat(), "value": v}) for s, t, v in rows]
            random.Random(0).shuffle(lines)
            (tmp_path / "draft").write_text("\n".join(lines))
            (tmp_path / "draft").rename(self.inbox / f"{len(os.listdir(self.inbox))}.json")

        def start(self, trigger=None, **settings):
            steps = monitor(spark.readStream.schema(SCHEMA).json(str(self.inbox)), **settings)
            writer = steps.writeStream.trigger(**trigger) if trigger else steps.writeStream
            return writer.start(str(self.out), "parquet", checkpointLocation=str(self.checkpoint))

        def run(self, *batches, **settings):
            query = self.start(**settings)
            for rows in batches:
                self.add(rows)
                query.processAllAvailable()
            query.stop()

        def rows(self):
            return collect(spark.read.parquet(str(self.out)))

    yield Job()
    for query in spark.streams.active:
        query.stop()


def collect(steps):
    return from_table(steps.orderBy("stream", "index", "status", "note").toArrow())


def feed(stream, values, first=0):
    return [(stream, START + (first + at) * MINUTE, float(value)) for at, value in enumerate(values)]


def expect(reference, rows):
    return [from_step(stream, reference.update(value, None, stamp)) for stream, stamp, value in rows]


def usual(*arguments, **settings):
    return Monitor(*arguments, **{"false_alarm_every": "30d"} | settings)


def test_results_equal_in_process_monitors_across_restarts(job):
    shifting, plain = feed("pümp/1", demo_feed()[0]), feed("fan", logistic(900))
    del shifting[1200:1230]
    plain[500] = (*plain[500][:2], None)
    late, repeat = ("fan", START + 100.5 * MINUTE, 0.5), plain[200]
    settings = {"horizon": 2, "streams": {"f*": {"theta": 3.0}}}

    job.run(shifting[:700] + plain[:300], [*shifting[700:701], ("fan", None, 1.0)], **settings)
    job.run([*shifting[701:2010], late, repeat, *plain[300:600]], **settings)
    job.run(shifting[2010:] + plain[600:] + [(None, START, 1.0)], **settings)

    rows = job.rows()
    expected = expect(usual(SMap(theta=3.0), 2), [*plain[:300], late, *plain[300:]])
    expected += expect(usual(horizon=2), shifting)
    for row, wanted in zip((row for row in rows if row["index"] is not None), expected, strict=True):
        assert row == wanted
    assert [(row["stream"], row["status"]) for row in rows if row["index"] is None] == [
        ("", "rejected"),
        ("fan", "rejected"),
        ("fan", "repeat"),
    ]
    assert {"late", "missing", "ok", "warming_up"} <= {row["status"] for row in expected}
    assert any(alert["kind"] == "regime_shift" for row in expected for alert in row["alerts"])


def test_a_batch_writes_far_less_than_the_history_and_new_settings_keep_it(job):
    rows, reference = feed("a", lorenz(12_002)), usual()
    expect(reference, rows[:12_000])
    job.run(rows[:12_000], rows[12_000:12_001])
    logs = [list(job.checkpoint.rglob(f"{version}*.changelog")) for version in (1, 2)]
    first, second = (sum(path.stat().st_size for path in paths) for paths in logs)
    assert 0 < second < min(first, len(state.dumps(reference))) / 3

    job.run(rows[12_001:], horizon=3)
    last = job.rows()[-1]
    assert (last["index"], last["status"], len(last["forecast"])) == (12_001, "ok", 3)


def test_an_idle_stream_expires_and_starts_afresh(spark, job, request):
    rows, deadline = feed("a", logistic(6)), time.monotonic() + 300
    job.add(rows[:3])
    query = job.start({"processingTime": "1 second"}, expire_after="1ms")
    while not (job.checkpoint / "commits" / "1").exists():
        assert query.isActive and time.monotonic() < deadline, query.exception()
        time.sleep(0.1)
    query.stop()

    empty_batches = "spark.sql.streaming.noDataMicroBatches.enabled"
    spark.conf.set(empty_batches, "false")
    request.addfinalizer(lambda: spark.conf.unset(empty_batches))
    job.add(rows[3:])
    assert job.start({"availableNow": True}, expire_after="1d").awaitTermination(300)
    expired, *answered = job.rows()
    assert (expired["stream"], expired["status"]) == ("a", "expired")
    answered.sort(key=lambda row: row["time"])
    assert answered == expect(usual(), rows[:3]) + expect(usual(), rows[3:])


def test_a_static_frame_is_backfilled_with_its_channels(spark, monitor):
    rows, expected = [], []
    for seed in range(6):
        reference, values = usual(), lorenz(603, seed).tolist()
        for at, (_, stamp, value) in enumerate(feed(seed, values[:600])):
            lead, x = values[at + 3] if at % 50 else None, {"rpm": float(at % 7)}
            rows.append((seed, stamp, value, x, lead, at, "text"))
            screened = math.nan if value > 15 else value
            expected.append(from_step(str(seed), reference.update(screened, x | {"a.b": lead}, stamp)))
    random.Random(0).shuffle(rows)
    schema = (
        "stream int, time timestamp, value double, x map<string, double>, `a.b` double, seq int, unit string"
    )
    steps = monitor(spark.createDataFrame(rows, schema), max=15)
    assert steps.columns == ["stream", *Step.__struct_fields__]
    assert collect(steps) == expected


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        ("timestamp_ntz", [datetime(2024, 3, 10, hour, 30) for hour in range(9)]),
        ("date", [date(2024, month, 1) for month in range(1, 10)]),
        ("long", [1_700_000_000_000_000_001 + 10**9 * at for at in range(9)]),
        ("double", [0.1 * at for at in range(9)]),
    ],
)
def test_times_keep_their_type(spark, monitor, kind, times):
    rows = [("a", stamp, value) for stamp, value in zip(times, logistic(9).tolist(), strict=True)]
    steps = monitor(spark.createDataFrame(rows[::-1], f"stream string, time {kind}, value double"))
    expected = expect(usual(), rows)
    for row in expected if kind == "long" else ():
        row["forecast_times"] = list(map(float, row["forecast_times"]))
    assert collect(steps) == expected


def test_events_need_no_value(spark, monitor):
    times, reference = logistic(40).cumsum().tolist(), usual(events=True)
    readings = spark.createDataFrame([("tap", stamp) for stamp in times], "stream string, time double")
    expected = [from_step("tap", reference.update(time=stamp)) for stamp in times]
    assert collect(monitor(readings, events=True)) == expected


def test_bad_rows_get_a_status_and_change_nothing(spark, monitor):
    sound = feed("a", logistic(30))
    rows = [(b"a", round(stamp.timestamp() * 1e6), repr(value), None) for _, stamp, value in sound]
    moment = rows[9][1] + 1
    bad = {
        "must be a number": (b"a", moment, "broken", None),
        "has no time": (b"a", None, "1", None),
        "time must be": (b"a", 2**62, "1", None),
        "not 'target'": (b"a", moment, "1", {"target": 1.0}),
        "over 63 channels": (b"a", moment, "1", {str(number): 1.0 for number in range(64)}),
        "not valid Unicode": (b"\xff", moment, "1", None),
        "over 256 characters": (b"n" * 300, moment, "1", None),
    }
    schema = "stream binary, time long, value string, x map<string, double>"
    readings = spark.createDataFrame([*rows, *bad.values()], schema)
    answers = monitor(readings.selectExpr("stream", "timestamp_micros(time) as time", "value", "x"))
    notes = [row.note for row in answers.where("status = 'rejected'").select("note").collect()]
    assert len(notes) == len(bad) and all(any(cause in note for note in notes) for cause in bad), notes
    assert collect(answers.where("status != 'rejected'")) == expect(usual(), sound)


@pytest.mark.parametrize(
    ("schema", "settings", "message"),
    [
        ("stream string, value double", {}, "no column is named 'time'"),
        ("stream string, time long", {}, "no column is named 'value'"),
        ("stream string, time string, value double", {}, "try_to_timestamp"),
        ("stream string, time long, value binary", {}, "value must hold numbers"),
        (SCHEMA + ", x double", {}, "x must be a map"),
        (SCHEMA, {"channels": ["rpm"]}, "channels must list"),
        (SCHEMA, {"horzon": 3}, "horzon"),
        (SCHEMA, {"streams": {"a*": {"horizon": 0}}}, "horizon"),
        (SCHEMA, {"field": "data.flow"}, "field is a setting of the service alone"),
        (SCHEMA, {"expire_after": "soon"}, "expire_after"),
    ],
)
def test_wrong_arguments_are_refused_before_the_job_starts(spark, monitor, schema, settings, message):
    with pytest.raises(ValueError, match=message):
        monitor(spark.createDataFrame([], schema), **settings)


def test_the_example_runs(spark, capsys):
    runpy.run_path(str(ROOT / "examples/spark/follow_files.py"), run_name="__main__")
    assert re.search(r"pump-3, reading 2,\d+, regime_shift", capsys.readouterr().out)


def test_the_docstring_and_the_manuals_snippets_run(spark, tmp_path):
    import edmstream.spark

    results = doctest.testmod(edmstream.spark)
    assert results.attempted and not results.failed

    snippets = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/scale.md").read_text(), re.DOTALL))
    spark.createDataFrame(feed("pump-7", logistic(20)), SCHEMA).write.parquet(str(tmp_path / "readings"))
    names = {"spark": spark}
    exec(snippets.replace("/data/", f"{tmp_path}/"), names)
    names["query"].processAllAvailable()
    names["query"].stop()
    assert [spark.read.parquet(str(tmp_path / name)).count() for name in ("steps", "history")] == [20, 20]
