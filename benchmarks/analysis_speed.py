"""Scans and cross mapping against kEDM and pyEDM, each on one core, and the time that a report takes.

python -m benchmarks.analysis_speed [--points 10000] [--data DIR]
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kedm
import numpy as np
import pandas as pd
import pyEDM

from edmstream import ccm, scan_embedding, signals
from edmstream.analysis.surrogates import Surrogates

SURROGATES = 200
TIMED_SURROGATES = 3  # a peer repeats its whole search for each, so a few give the cost of all
SAMPLES = 10


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def whole_library(frame, target, E, ahead):
    """pyEDM's quickest leave-one-out simplex: its Simplex and EmbedDimension take quadratic time for that."""
    return pyEDM.CCM(frame, "y", target, [len(frame)], 1, E=E, Tp=ahead, parallel=False)


def jobs(x, y):
    """For each task: ours, kEDM's and pyEDM's, each with the factor that makes it the same work.

    pyEDM's CCM always maps both ways, so half its time counts.
    """
    size = len(x)
    frame = pd.DataFrame({"x": x, "y": y, "copy": y})
    libraries = np.geomspace(20, size - 10, 8).astype(int).tolist()
    fixed = {"cause": "x", "effect": "y", "E": 3, "max_lag": 0}
    drawn = Surrogates(x).draw(TIMED_SURROGATES)
    return {
        "E scan, 1 to 10": [
            (lambda: scan_embedding(y), 1),
            (lambda: kedm.edim(y, E_max=10), 1),
            (lambda: [whole_library(frame, "copy", E, 1) for E in range(1, 11)], 0.5),
        ],
        f"CCM curve, 8 sizes by {SAMPLES}": [
            (
                lambda: ccm(frame, **fixed, libraries=libraries, samples=SAMPLES, origins=size, surrogates=0),
                1,
            ),
            (lambda: kedm.ccm(y, x, lib_sizes=libraries, sample=SAMPLES, E=3, seed=1), 1),
            (lambda: pyEDM.CCM(frame, "y", "x", libraries, SAMPLES, E=3, seed=1, parallel=False), 0.5),
        ],
        f"{SURROGATES} surrogates": [
            (lambda: ccm(frame, **fixed, libraries=[], surrogates=SURROGATES), 1),
            (
                lambda: [kedm.eval_simplex(y, y, target=each, E=3, Tp=0) for each in drawn],
                SURROGATES / TIMED_SURROGATES,
            ),
            (
                lambda: [whole_library(frame.assign(x=each), "x", 3, 0) for each in drawn],
                0.5 * SURROGATES / TIMED_SURROGATES,
            ),
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--data", type=Path, help="also time the report on Jena's temperatures")
    arguments = parser.parse_args()
    size, rows = arguments.points, {}
    lorenz, noise = signals.lorenz(size + 2), np.random.default_rng(0).normal(size=(2, size))
    inputs = {"Lorenz, 5% noise": (lorenz[2:], signals.with_noise(lorenz[:-2], 0.05)), "white noise": noise}
    for contenders in jobs(*noise[:, :300]).values():
        for work, _ in contenders:
            work()
    for name, pair in inputs.items():
        for task, contenders in jobs(*pair).items():
            ours, first, second = (factor * seconds(work) for work, factor in contenders)
            rows[name, task] = [ours, first, second, first / ours, second / ours]
    columns = ["edmstream, s", "kEDM, s", "pyEDM, s", "kEDM / ours", "pyEDM / ours"]
    print(pd.DataFrame(rows, columns).T.round(3).to_string())
    if arguments.data:
        with tempfile.TemporaryDirectory() as folder:
            page, source = Path(folder, "report.html"), arguments.data / "series/jena_hourly_temperature.csv"
            command = [sys.executable, "-m", "edmstream", "report", source, "--out", page]
            taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
            print(f"\nReport on Jena: {taken:.1f} s, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
