"""Fit the alert rule's weights afresh, and write them into the package.

python -m fitting [--streams N] [--out FILE]

Run it after any change to the signs. The defaults take about 20 minutes on two cores, and 16 GB of memory.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from edmstream.regime import verdict
from fitting import network
from fitting.samples import Samples, gather

_CHUNK = 250


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--streams", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=network.STEPS)
    parser.add_argument("--out", default=verdict.WEIGHTS)
    arguments = parser.parse_args()
    seeds = range(arguments.streams)
    with ProcessPoolExecutor() as pool:
        parts = pool.map(gather, (seeds[start : start + _CHUNK] for start in seeds[::_CHUNK]))
        samples = Samples(*map(np.concatenate, zip(*parts, strict=True)))
    np.savez(arguments.out, *network.fit(samples, arguments.steps))


if __name__ == "__main__":
    main()
