"""Every interface, as one factor at a time departs from a base case. Linux only.

python -m benchmarks.sweep [--cases CASE ...] [--doors DOOR ...] [--limit SECONDS] [--keep DIR]

`edmstream run` first reads each case's history and saves its state. The streaming doors are timed on the
readings that follow, and the studies on the history itself. Times are CPU time, except for `serve`.
"""

import os

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

import argparse
import gc
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import edmstream
from benchmarks import service
from edmstream import Monitor, RegimeDetector, Report, Simplex, SMap, signals
from edmstream.cli import app
from edmstream.service.settings import StreamSettings
from edmstream.service.stream import Stream

KINDS = {
    "smooth": lambda ys, rng: signals.with_noise(ys, 0.01),
    "noisy": lambda ys, rng: signals.with_noise(ys, 0.3),
    "quantised": lambda ys, rng: np.round(2 * ys / ys.std()),
    # One reading in 20 is missing, and so is one run of 100 in 20.
    "gappy": lambda ys, rng: np.where(
        np.minimum(rng.random(len(ys)), rng.random(len(ys))[np.arange(len(ys)) // 100]) < 0.05,
        np.nan,
        signals.with_noise(ys, 0.01),
    ),
}


@dataclass
class Case:
    """A feed: Rössler's x, with other channels from other orbits. `timed` readings follow the `history`."""

    history: int = 10_000
    timed: int = 5000
    channels: int = 1
    horizon: int = 1
    kind: str = "smooth"

    def prepare(self, folder):
        """Write the files and the state, unless they are there. Returns `run`'s peak memory in MB."""
        self.folder = folder
        if not (folder / "peak").exists():
            folder.mkdir(parents=True, exist_ok=True)
            rng, length = np.random.default_rng(0), self.history + self.timed
            columns = {
                f"c{c}": KINDS[self.kind](signals.rossler(length, 11 + c), rng) for c in range(self.channels)
            }
            frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=length, freq="min")} | columns)
            frame.to_pickle(folder / "frame")
            (folder / "state").unlink(missing_ok=True)
            parts = {
                "past": frame[: self.history],
                "one": frame[self.history :][:1],
                "next": frame[self.history :],
            }
            for name, part in parts.items():
                part.to_csv(folder / f"{name}.csv", index=False)
            command = [sys.executable, "-m", "edmstream", *self.run(folder / "past.csv", folder / "state")]
            (folder / "peak").write_text(str(peak_megabytes(command)))
        frame = pd.read_pickle(folder / "frame").set_index("time")
        self.past, self.next = frame[: self.history], frame[self.history :]
        self.studied = frame[: max(self.history, 1000)]
        return float((folder / "peak").read_text())

    def run(self, file, state):
        others = [word for c in range(1, self.channels) for word in ("--with", f"c{c}")]
        flags = [
            "--target",
            "c0",
            "--horizon",
            self.horizon,
            "--state",
            state,
            "--out",
            self.folder / "out.jsonl",
        ]
        return list(map(str, ["run", file, *flags, *others]))

    def monitor(self):
        return Monitor.load(self.folder / "state")

    def readings(self):
        """The arguments of `Monitor.update`, for each timed reading."""
        others = self.next.iloc[:, 1:].to_dict("records") or [None] * self.timed
        return list(zip(self.next["c0"].tolist(), others, self.next.index.to_pydatetime(), strict=True))


CASES = {
    "base": Case(),
    "1,000": Case(history=10, timed=990),
    "1,000,000": Case(history=1_000_000, timed=20_000),
    "20 channels": Case(channels=20),
    "horizon 48": Case(horizon=48, timed=1000),
    **{kind: Case(kind=kind) for kind in list(KINDS)[1:]},
}


def peak_megabytes(command):
    """Run a command to its end. Its resource usage would not do: that starts from this process's peak."""
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(IndexError, OSError):
                peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            time.sleep(0.05)
    assert process.returncode == 0
    return int(peak) * 1024 / 1e6


def seconds(function, *arguments, **options):
    started = time.process_time()
    function(*arguments, **options)
    return time.process_time() - started


def split(frame):
    return frame["c0"], frame.iloc[:, 1:] if frame.shape[1] > 1 else None


def taught(model, case):
    model.learn_many(*split(case.past))
    return model


def loop(model, case, most=None):
    def step_through(readings):
        for y, x, _ in readings:
            model.learn_one(y, x)
            model.forecast(case.horizon)

    readings = case.readings()[:most]
    return 1e6 * seconds(step_through, readings) / len(readings)


def whole_replay(case):
    return 1e6 * seconds(Simplex().replay, *split(case.studied), case.horizon) / len(case.studied)


def update(case):
    monitor, readings = case.monitor(), case.readings()
    return 1e6 * seconds(lambda: all(monitor.update(*reading) for reading in readings)) / case.timed


def detect(case):
    if case.channels > 1 or case.horizon > 1:
        return np.nan
    detector, values = RegimeDetector(), case.next["c0"].tolist()
    detector._watch = case.monitor().watch  # the same part, which spares reading the history again
    return 1e6 * seconds(lambda: any(map(detector.update, values))) / case.timed


def run(case, piped):
    def once(name):
        state, file = shutil.copy(case.folder / "state", case.folder / "resumed"), case.folder / f"{name}.csv"
        if piped:
            sys.stdin = subprocess.Popen(["cat", file], stdout=subprocess.PIPE, text=True).stdout
        return seconds(app, case.run("-" if piped else file, state), standalone_mode=False)

    overhead = min(once("one") for _ in range(3))  # loading and saving the state
    return 1e6 * (once("next") - overhead) / (case.timed - 1)


def serve(case):
    stream = Stream("feed", StreamSettings(horizon=case.horizon))
    stream.monitor = case.monitor()
    messages = (
        json.dumps({"stream": "feed", "value": y if y == y else None, "x": x, "time": str(stamp)}).encode()
        for y, x, stamp in case.readings()
    )
    with service.bench([stream]) as bench:
        bench.messages = lambda count: [next(messages) for _ in range(count)]
        bench.start(config=f"[defaults]\nhorizon = {case.horizon}").ready()
        bench.exchange(1)
        sent, received = bench.exchange(case.timed - 1)
    return 1e6 * (received[-1] - sent[0]) / len(sent)


def scan(function, case, **options):
    return seconds(function, case.studied["c0"], **options) if case.channels == 1 else np.nan


def cross_map(case):
    frame = case.studied
    if case.channels > 1:
        return seconds(edmstream.ccm_pairs, frame)
    pair = pd.DataFrame({"a": frame["c0"].to_numpy(), "b": np.roll(frame["c0"], 3)})
    return seconds(edmstream.ccm, pair, "a", "b") if case.horizon == 1 else np.nan


def saving(case):
    monitor = case.monitor()
    return 1e3 * min(seconds(monitor.save, case.folder / "resumed") for _ in range(3))


DOORS = {
    "Simplex, us": lambda case: loop(taught(Simplex(), case), case),
    "SMap, us": lambda case: loop(taught(SMap(), case), case, 100 if case.history > 1000 else None),
    "AutoEDM, us": lambda case: loop(case.monitor().forecaster, case),
    "Simplex.replay, us": whole_replay,
    "Monitor.update, us": update,
    "Monitor.replay, us": lambda case: (
        1e6 * seconds(case.monitor().replay, case.next, target="c0") / case.timed
    ),
    "RegimeDetector, us": detect,
    "run FILE, us": lambda case: run(case, False),
    "run -, us": lambda case: run(case, True),
    "serve, us": serve,
    "save, ms": saving,
    "load, ms": lambda case: 1e3 * min(seconds(case.monitor) for _ in range(3)),
    "scan_embedding, s": lambda case: scan(edmstream.scan_embedding, case, horizon=case.horizon),
    "scan_horizon, s": lambda case: scan(
        edmstream.scan_horizon, case, horizon=range(1, max(case.horizon, 10) + 1)
    ),
    "scan_theta, s": lambda case: scan(edmstream.scan_theta, case, horizon=case.horizon),
    "ccm, s": cross_map,
    "report, s": lambda case: seconds(lambda: Report(case.studied, "c0", horizon=case.horizon).html()),
}


def measure(door, case):
    return DOORS[door](case)


def apart(door, case, limit):
    """A door's figure from a process of its own: infinite if that passes `limit` seconds."""
    if DOORS[door] is serve:  # it has processes of its own to end
        return serve(case)
    with multiprocessing.get_context("fork").Pool(1) as pool, suppress(multiprocessing.TimeoutError):
        return pool.apply_async(measure, (door, case)).get(limit)
    return np.inf


def warm_up(doors, home):
    """Compile or load every kernel, so that the forked processes have them."""
    for case in (Case(history=300, timed=100, horizon=2), Case(history=2100, timed=100)):
        case.prepare(home / f"warming {case.history}")
        for door in doors:
            if DOORS[door] is not serve:
                measure(door, case)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--doors", nargs="+", default=[""], help="those whose names start so")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one figure")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the files and states between runs")
    parser.add_argument("--data", help="not used: the feeds are generated")
    options = parser.parse_args()
    doors = [door for door in DOORS if door.startswith(tuple(options.doors))]
    with tempfile.TemporaryDirectory() as scratch:
        home, table = options.keep or Path(scratch), {}
        warm_up(doors, home)
        for name in options.cases:
            peak = CASES[name].prepare(home / name)
            gc.freeze()  # or a collection in the forked process would copy every page
            table[name] = {door: apart(door, CASES[name], options.limit) for door in doors}
            table[name]["run's peak memory, MB"] = peak
    print(pd.DataFrame(table).to_string(float_format=lambda value: f"{float(f'{value:.3g}'):,g}", na_rep=""))


if __name__ == "__main__":
    main()
