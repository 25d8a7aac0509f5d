"""Learn from stored history, save, and carry on live after a restart as if nothing had happened."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from edmstream import Monitor
from edmstream.signals import mackey_glass

feed = pd.Series(mackey_glass(1200), pd.date_range("2025-01-01", periods=1200, freq="min"))
history, live = feed[:1000], feed[1000:]

monitor = Monitor(false_alarm_every="90d")
print(monitor.replay(history)[["time", "value", "expected", "skill"]].tail(3))

with TemporaryDirectory() as folder:
    monitor.save(Path(folder, "sensor.state"))
    restarted = Monitor.load(Path(folder, "sensor.state"))

same = all(
    restarted.update(value, time=time).forecast == monitor.update(value, time=time).forecast
    for time, value in live.items()
)
print(f"The restarted monitor gives the same forecasts: {same}")
