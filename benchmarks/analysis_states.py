"""Causal states on monthly sunspot numbers (WDC-SILSO), against the claims of Brodu and Crutchfield.

python -m benchmarks.analysis_states --data DIR
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import find_peaks

from edmstream import CausalStates, state

SCORED_FROM = (1850 - 1749) * 12


def references(spots):
    """The phase, linear between minima, and the slow amplitude: cycle maxima smoothed 1-2-2-2-1."""
    smooth, months = np.convolve(spots, np.r_[0.5, np.ones(11), 0.5] / 12, "same"), np.arange(len(spots))
    minima, maxima = (find_peaks(sign * smooth, distance=84, prominence=30)[0] for sign in (-1, 1))
    phase = np.interp(months, minima, 2 * np.pi * np.arange(len(minima)), np.nan, np.nan)
    heights = np.convolve(smooth[maxima], np.array([1, 2, 2, 2, 1]) / 8, "valid")
    return phase, np.interp(months, maxima[2:-2], heights, np.nan, np.nan)


def period(path):
    frequencies = np.fft.rfftfreq(16 * len(path), 1 / 12)
    return 1 / frequencies[np.abs(np.fft.rfft(path - path.mean(), 16 * len(path))).argmax()]


def measure(spots, **settings):
    phase, amplitude = references(spots)
    model, rows, pauses = CausalStates(**settings), [], []
    for value in spots:
        started = time.perf_counter()
        model.learn_one(value)
        pauses.append(time.perf_counter() - started)
        rows.append(model.coordinates)
    online = pd.DataFrame(rows)[SCORED_FROM:]
    angle = np.unwrap(np.arctan2(online[1], online[0]))
    locking = max(abs(np.nanmean(np.exp(1j * (sign * angle - phase[SCORED_FROM:])))) for sign in (1, -1))
    path = np.array(model.trajectory(3600))[2400:]
    return {
        "window, months": model.windows["target"][0],
        "phase locking, online": locking,
        "period, years": 2 * np.pi * (len(angle) - 1) / abs(angle[-1] - angle[0]) / 12,
        "amplitude correlation, online": abs(online[2].corr(pd.Series(amplitude))),
        "amplitude correlation, full fit": abs(model.states()["psi3"].corr(pd.Series(amplitude))),
        "forecast at 200 years, less the mean": model.forecast(2400)[-1] - spots.mean(),
        "path in years 200 to 300: spread": path.std(),
        "path in years 200 to 300: period": period(path),
        "median update, microseconds": np.median(pauses[SCORED_FROM:]) * 1e6,
        "slowest refit, ms": max(pauses[SCORED_FROM:]) * 1e3,
        "saved state, MB": len(state.dumps(model)) / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    spots = pd.read_csv(parser.parse_args().data / "series/sunspots_monthly.csv")["sunspots"].to_numpy()
    given = {"past": 132, "refit_every": 60}
    print(pd.DataFrame({"defaults": measure(spots), str(given): measure(spots, **given)}).round(2))
    print("\nThe middle of the rarest five years:")
    for future in (132, 264, 288):
        model = CausalStates(132, future, refit_every=len(spots))
        model.learn_many(spots)
        years = [
            1749 + model.states(hindsight)["rarity"].rolling(60, center=True).mean().idxmax() // 12
            for hindsight in (False, True)
        ]
        print(f"futures of {future // 12} years: {years[0]} predictive, {years[1]} in hindsight")


if __name__ == "__main__":
    main()
