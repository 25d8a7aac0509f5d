"""What the analyses find in public data and in simulations whose truth is known.

python -m benchmarks.analysis --data DIR
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyEDM

from edmstream import ccm, interactions, scan_embedding, scan_horizon, scan_theta, signals

PAIRS = 200


def against_pyedm(frame):
    """The largest difference in rho, on the five-species model."""
    frame, rows = frame[:600], {"lib": [1, 600], "pred": [1, 600]}

    def rho(result):
        return result["Observations"].corr(result["Predictions"])

    series, one = frame["C1"], {"dataFrame": frame, "columns": "C1", "target": "C1", **rows}
    both = pyEDM.CCM(frame, "C1", "P1", [600], 1, E=4, parallel=False)
    thetas = [0, 1, 4, 8]
    pairs = {
        "E": (scan_embedding(series), [rho(pyEDM.Simplex(E=E, **one)) for E in range(1, 11)]),
        "horizon": (scan_horizon(series), [rho(pyEDM.Simplex(E=3, Tp=Tp, **one)) for Tp in range(1, 11)]),
        "theta": (
            scan_theta(series, theta=thetas, surrogates=0),
            [rho(pyEDM.SMap(E=3, theta=theta, **one)["predictions"]) for theta in thetas],
        ),
    }
    for name, (ours, theirs) in pairs.items():
        print(f"  scan by {name}: {(ours.table['rho'] - theirs).abs().max():.1e}")
    print(f"  whole-library CCM: {abs(ccm(frame, 'P1', 'C1', 4).rho - both['C1:P1'][0]):.1e}")


def false_links():
    """The share of independent pairs that are significant at 0.05."""
    season = np.sin(2 * np.pi * np.arange(245) / 12)
    kinds = {
        "AR(1), 0.9": lambda seed: signals.autoregression(201, seed),
        "random walks": lambda seed: signals.autoregression(201, seed, 0.0).cumsum(),
        "a shared season": lambda seed: season + 0.4 * signals.autoregression(245, seed, 0.5),
        "logistic maps": lambda seed: signals.logistic(201, seed),
        "Lorenz systems": lambda seed: signals.lorenz(301, seed),
        "Rössler systems of one frequency": lambda seed: signals.rossler(401, seed),
    }
    for name, make in kinds.items():
        pairs = ({"x": make(2 * seed), "y": make(2 * seed + 1)} for seed in range(PAIRS))
        passed = [
            ccm(pair, "x", "y", libraries=[], seed=seed).p_value <= 0.05 for seed, pair in enumerate(pairs)
        ]
        print(f"  {name}: {np.mean(passed):.1%}")


def jacobians():
    """Correlations with the true Jacobian of two competing species."""
    competition = np.array([[1.0, 0.1], [0.2, 1.0]])
    maps = {
        "logistic": (lambda now: now * ([3.8, 3.7] - np.array([[3.8, 0.1], [0.2, 3.7]]) @ now)),
        "Ricker": (lambda now: now * np.exp([2.9, 2.8] * (1 - competition @ now))),
    }
    for name, rule in maps.items():
        states = [np.array([0.4, 0.2])]
        for _ in range(999):
            states.append(rule(states[-1]))
        nudges = 1e-6 * np.eye(2)
        truth = np.array(
            [[(rule(at + by) - rule(at - by)) / 2e-6 for by in nudges] for at in states]
        ).swapaxes(1, 2)
        for noise, theta in ((0, None), (0, 8), (0.01, None)):
            seen = {j: signals.with_noise(column, noise, j) for j, column in enumerate(np.array(states).T)}
            found = interactions(seen, theta=theta).jacobians
            each = [np.corrcoef(found[:, i, j], truth[:, i, j])[0, 1] for i, j in np.ndindex(2, 2)]
            together = np.corrcoef(found.ravel(), truth.ravel())[0, 1]
            print(f"  {name}, noise {noise:.0%}, theta={theta}: all {together:.3f}, each {np.round(each, 3)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "series"
    print(against_pyedm.__doc__)
    against_pyedm(pd.read_csv(folder / "five_species.csv"))
    print("Public data, with default settings.")
    for name, series in pd.read_csv(folder / "esm2_noise.csv")[["L", "R"]].items():
        print(f"  {name}: {scan_theta(series, **scan_embedding(series).best)}")
    links = {"sardine_anchovy_sst": ("np_sst", "anchovy"), "paramecium_didinium": ("paramecium", "didinium")}
    for file, pair in links.items():
        for E in (None, 3):
            for cause, effect in (pair, pair[::-1]):
                link = ccm(pd.read_csv(folder / f"{file}.csv"), cause, effect, E)
                print(f"  E={E}: {link} At lag 0, rho {link.rho:.6f}.")
    for part in (jacobians, false_links):
        print(part.__doc__)
        part()


if __name__ == "__main__":
    main()
