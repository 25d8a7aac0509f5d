"""What the monitor and the command line add to the forecaster and the watch.

python -m benchmarks.monitor
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import pandas as pd

from edmstream import Monitor, state
from edmstream.signals import lorenz, with_noise

COMMAND = [sys.executable, "-m", "edmstream"]


class Idle:
    """Stands in for the forecaster, the intervals and the watch, and does nothing."""

    latest = jacobian_drift = eigenvalue = instability = 0.5
    regime, jacobian = 0, (0.5, 0.5, 0.5, 0.5)
    forecasts = lower = upper = (0.5,)

    def learn_one(self, y, x):
        self.latest = y

    def predict(self, horizon):
        return [0.5], [0.5]

    def update(self, y, x, spreads=None):
        return () if spreads is None else (x, x)


def overhead(values, times):
    """Microseconds a reading in the monitor itself."""
    monitor = Monitor()
    monitor.forecaster = monitor.watch = monitor._intervals = Idle()
    started = time.perf_counter()
    for value, stamp in zip(values, times, strict=True):
        monitor.update(value, None, stamp)
    return 1e6 * (time.perf_counter() - started) / len(values)


def command(*arguments, piped=None):
    """The seconds that one command takes."""
    started = time.perf_counter()
    subprocess.run([*COMMAND, *arguments], input=piped, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def young_size(values):
    """Kilobytes that each monitor holds after `values`."""
    tracemalloc.start()
    monitors = [Monitor() for _ in range(20)]
    for monitor in monitors:
        for value in values:
            monitor.update(value)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(monitors) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--data", help="not needed: the feed is generated")
    rows = parser.parse_args().rows
    stamps = pd.date_range("2024-01-01", periods=rows, freq="min")
    frame = pd.DataFrame({"time": stamps, "value": with_noise(lorenz(rows), 0.01)})
    values = frame.value.tolist()
    Monitor().replay(frame[:3000])  # compiles

    for label, times in (("without times", [None] * rows), ("with datetimes", list(stamps.to_pydatetime()))):
        print(
            f"monitor's own work, {label}: {min(overhead(values, times) for _ in range(3)):.1f} us a reading"
        )
    print(f"a monitor after 10 readings: {young_size(values[:10]):.0f} kB")

    monitor = Monitor()
    monitor.replay(frame)
    with tempfile.TemporaryDirectory() as folder:
        whole, short, saved = (str(Path(folder, name)) for name in ("whole.csv", "short.csv", "state"))
        frame.to_csv(whole, index=False)
        frame[:5].to_csv(short, index=False)
        start_up = min(command("run", short) for _ in range(2))
        print(f"--help: {min(command('--help') for _ in range(3)):.2f} s; first forecasts: {start_up:.2f} s")
        doors = {
            "Monitor.replay": lambda: timeit.timeit(lambda: Monitor().replay(frame), "gc.enable()", number=1),
            "run FILE": lambda: command("run", whole) - start_up,
            "run FILE --format csv": lambda: command("run", whole, "--format", "csv") - start_up,
            "run - (a pipe)": lambda: command("run", "-", piped=Path(whole).read_bytes()) - start_up,
        }
        best = pd.DataFrame({label: door() for label, door in doors.items()} for _ in range(2)).min()
        for label, seconds in best.items():
            print(
                f"{label}: {rows / seconds:,.0f} readings a second, {best.iloc[0] / seconds:.0%} of replay's"
            )
        started = time.perf_counter()
        monitor.save(saved)
        middle = time.perf_counter()
        Monitor.load(saved)
        print(
            f"state after {rows:,} readings: {len(state.dumps(monitor)) / 1e6:.2f} MB, saved in "
            f"{1e3 * (middle - started):.0f} ms, loaded in {1e3 * (time.perf_counter() - middle):.0f} ms"
        )


if __name__ == "__main__":
    main()
