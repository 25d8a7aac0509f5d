"""What the Spark tests and the Spark benchmark share."""

import json
import math
import sys

import msgspec

ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
# The work is Python's, and in a run of minutes Java's optimising compiler costs more CPU than it saves.
_JAVA = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=128m -XX:+UseSerialGC"
SETTINGS = {
    "spark.driver.extraJavaOptions": _JAVA,
    "spark.executor.extraJavaOptions": _JAVA,
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}


def from_step(stream, step):
    """An in-process monitor's step as `from_table` should give it."""
    return {"stream": stream} | _plain(step)


def from_table(table):
    """The rows of an Arrow table of steps, less what an in-process alert does not have."""
    rows = table.to_pylist()
    for alert in (alert for row in rows for alert in row["alerts"] or ()):
        assert len(alert.pop("id")) == 32 and isinstance(alert.pop("returning"), bool)
        alert["evidence"] = json.loads(alert["evidence"])
    return rows


def _plain(value):
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
