"""Forecast accuracy and interval coverage at default settings.

python -m benchmarks.forecasts --data DIR [PART ...]

docs/forecast-results.md describes the parts, and names the public source of each file under DIR.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import forecast_peers as peers
from benchmarks.forecast_peers import rmse
from edmstream import AutoEDM, Monitor, Multiview, Simplex, signals
from edmstream.forecast.intervals import Intervals

COLUMNS = {
    "santafe_laser_a": "intensity",
    "jena_hourly_temperature": "temperature",
    "EvergladesFlow": "S12CD_S333_CFS",
    "TentMapNoise": "TentMap",
    "sunspots_monthly": "sunspots",
    "five_species": "C1",
    "esm2_noise": "R",
    "block_3sp": "x_t",
    "paramecium_didinium": "paramecium",
    "sardine_anchovy_sst": "anchovy",
}
PERIODS = {"jena_hourly_temperature": 24, "EvergladesFlow": 52, "weekly counts": 24, "trend and cycle": 96}
HANDBOOK = [
    0.688503,
    0.969418,
    0.974439,
    0.971215,
    0.968797,
    0.962968,
    0.959329,
    0.958839,
    0.954437,
    0.953064,
]


def table(data, name):
    frame = pd.read_csv(data / "series" / f"{name}.csv")
    return frame[:-1] if name == "five_species" else frame  # its last row is all zeros


def series(data, name):
    return table(data, name)[COLUMNS[name]].to_numpy(float)


def systems(data):
    return {path.stem: np.loadtxt(path, skiprows=1) for path in sorted((data / "chaotic").glob("*.csv"))}


def noisy(ys, share=0.01):
    return ys + np.random.default_rng(0).normal(0, share * ys.std(), len(ys))


def ordinary(data):
    """The real series, and generated ones that are not chaotic."""
    rng, steps = np.random.default_rng(0), np.arange(4000)
    rates = (6 + 5 * np.sin(steps * 2 * np.pi / 24)) * np.where(steps % 168 < 120, 1, 0.3)
    return {name: series(data, name)[:4000] for name in COLUMNS} | {
        "white noise": rng.normal(size=4000),
        "random walk": rng.normal(size=4000).cumsum(),
        "weekly counts": rng.poisson(rates).astype(float),
        "trend and cycle": 0.05 * steps + 3 * np.sin(steps * 2 * np.pi / 96) + rng.normal(size=4000),
    }


def show(rows, columns, digits=3):
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    print(frame.round(digits).to_string(), flush=True)
    return frame


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean(axis=0))


def auto_errors(ys):
    forecasts = AutoEDM(10).replay(ys, horizon=10)
    return np.array([rmse(forecasts[:, ahead - 1], ys, len(ys) // 2, ahead) for ahead in (1, 10)])


def handbook(data):
    """Simplex's rho on five_species C1, with a fixed library, beside the published figures."""
    ys = pd.read_csv(data / "series" / "five_species.csv")["C1"].to_numpy()
    rows = {}
    for E, published in enumerate(HANDBOOK, 1):
        model = Simplex(E)
        model.learn_many(ys[:1000])
        forecasts = [model.forecast_from(ys[origin + 1 - E : origin + 1])[0] for origin in range(1000, 1999)]
        rows[f"E={E}"] = [np.corrcoef(forecasts, ys[1001:])[0, 1], published]
    show(rows, ["ours", "published"], 6)


def chaotic(data):
    """AutoEDM's error over tuned S-map's, with 1% noise."""
    baselines, rows = json.loads((data / "chaotic" / "baselines.json").read_text()), {}
    for name, ys in systems(data).items():
        ys, smap = noisy(ys)[:4000], baselines[name]["smap"]
        rows[name] = auto_errors(ys) / ys[2000:].std() / [smap["h1"], smap["h10"]]
    show(rows | {"geometric mean": geometric_mean(list(rows.values()))}, ["1 step", "10 steps"])


def variants(data):
    """The same ratio at other noise levels and sampling rates, and on generated systems."""
    some = [ys[:4000] for ys in systems(data).values()][::3]
    flows = (signals.lorenz, signals.rossler, signals.duffing, signals.mackey_glass)
    groups = {
        "no noise": some,
        "10% noise": [noisy(ys, 0.1) for ys in some],
        "every third point": [noisy(ys[::3]) for ys in some],
        "200 points a period": [
            noisy(signals.lorenz(4000, step=0.004)),
            noisy(signals.rossler(4000, step=0.03)),
        ],
        "other flows": [noisy(flow(4000, seed=3)) for flow in flows],
        "maps": [noisy(signals.logistic(4000, seed=3)), noisy(signals.henon(4000, seed=3))],
    }
    rows = {}
    for name, group in groups.items():
        taus = (1, 6) if name.startswith("200") else (1,)
        ratios = [
            auto_errors(ys) / [rmse(peers.smap(ys, h, taus), ys, len(ys) // 2, h) for h in (1, 10)]
            for ys in group
        ]
        rows[name] = [*geometric_mean(ratios), np.max(ratios)]
    show(rows, ["1 step", "10 steps", "worst"])


def real(data):
    """One-step RMSE over the second half, in standard deviations of the first."""
    rows = {}
    for name, ys in ordinary(data).items():
        rivals = [ys, peers.linear(ys), peers.simplex(ys), peers.smap(ys)]
        rivers = [peers.snarimax(ys), peers.holt_winters(ys, PERIODS.get(name, 0))]
        half = len(ys) // 2
        errors = [rmse(f, ys, half) / ys[:half].std() for f in [*rivals, *rivers, AutoEDM().replay(ys)[:, 0]]]
        rows[name] = [*errors, errors[-1] / min(errors[:4])]
    show(rows, ["persistence", "linear", "simplex", "S-map", "SNARIMAX", "HoltWinters", "AutoEDM", "of best"])


def jena(data):
    """MAE in degrees 24 rows ahead, from row 52,570 on."""
    ys = series(data, "jena_hourly_temperature")
    forecasts = {"persistence": ys, "AutoEDM(24)": AutoEDM(24).replay(ys, horizon=24)[:, -1]}
    show({name: [np.abs(f[52_570:-24] - ys[52_594:]).mean()] for name, f in forecasts.items()}, ["MAE"])


def laser(data):
    """MSE over variance of 100 steps on from 1,000 points, by first row."""
    ys, rows = series(data, "santafe_laser_a"), {}
    for start in range(0, 9000, 1000):
        truth, rows[start] = ys[start + 1000 : start + 1100], []
        for model in (AutoEDM(), AutoEDM(100), Simplex(10)):
            model.learn_many(ys[start : start + 1000])
            rows[start].append(np.mean((model.forecast(100) - truth) ** 2) / truth.var())
    show(
        rows | {"median": np.median(list(rows.values()), axis=0)},
        ["AutoEDM()", "AutoEDM(100)", "Simplex(10)"],
    )


def channels(data):
    """RMSE on five_species C1 after few rows, over 16 starts; then the cost of five channels of noise."""
    frame, rows = table(data, "five_species").drop(columns="Time"), {}
    for learned in (50, 100, 200):
        errors = []
        for start in range(0, 1600, 100):
            others = frame[start : start + learned + 50]
            ys, others = others["C1"].to_numpy(), others.drop(columns="C1")
            runs = [Multiview().replay(ys, others), *(Simplex(E).replay(ys) for E in (2, 3, 4))]
            errors.append([rmse(forecasts[:, 0], ys, learned) for forecasts in runs])
        means = np.mean(errors, axis=0)
        rows[f"{learned} rows"] = [means[0], means[1:].min()]
    show(rows, ["Multiview", "best univariate simplex"])
    rows = {}
    for name in list(COLUMNS)[:6]:
        ys = series(data, name)[:4000]
        noise = np.random.default_rng(0).normal(size=(len(ys), 5))
        with_noise, alone = (rmse(AutoEDM().replay(ys, X)[:, 0], ys, len(ys) // 2) for X in (noise, None))
        rows[name] = [with_noise / alone]
    show(rows, ["error with noise channels / without"])


def hits(model, ys):
    """Whether each 90% interval, 1 and 10 steps ahead, held its outcome; by origin."""
    intervals, bounds = Intervals(10, 0.9), []
    for y in ys.tolist():
        model.learn_one(y)
        bounds.append(intervals.update(model.latest, *model.predict(10)))
    lower, upper = np.array(bounds)[:-10, :, [0, 9]].transpose(1, 0, 2)
    outcomes = np.c_[ys[1:-9], ys[10:]]
    return (lower <= outcomes) & (outcomes <= upper)


def coverage(data):
    """The share of outcomes inside 90% intervals, over the second half."""
    every = ordinary(data) | {name: noisy(ys[:4000]) for name, ys in systems(data).items()}
    rows = {
        name: np.concatenate(
            [hits(model, ys)[len(ys) // 2 :].mean(axis=0) for model in (AutoEDM(10), Simplex())]
        )
        for name, ys in every.items()
        if len(ys) > 900
    }
    show(rows, ["AutoEDM 1", "AutoEDM 10", "Simplex 1", "Simplex 10"])


def shifts(_):
    """After a shift, through a Monitor: error over 500 readings against a fresh model's, then coverage."""
    pairs = {
        "Lorenz rho 28 to 40": (signals.lorenz, {"rho": 40.0}),
        "Rossler c 5.7 to 9": (signals.rossler, {"c": 9.0}),
        "Mackey-Glass 17 to 30": (signals.mackey_glass, {"delay": 30}),
        "logistic 3.9 to 3.7": (signals.logistic, {"r": 3.7}),
        "Henon 1.4 to 1.2": (signals.henon, {"a": 1.2}),
        "AR 0.9 to -0.5": (signals.autoregression, {"first": -0.5}),
    }
    rows = {}
    for name, (system, change) in pairs.items():
        results = []
        for seed in range(3):
            ys = noisy(signals.splice(system(3000, seed), system(3000, seed + 9, **change), 3000, 1510))
            monitor = Monitor(horizon=10)
            steps = [monitor.update(y) for y in ys.tolist()]
            ours, fresh = (
                np.array([step.forecast[0] for step in steps]),
                AutoEDM().replay(ys[3000:3500])[:, 0],
            )
            inside = [
                np.mean([s.lower[h - 1] <= ys[s.index + h] <= s.upper[h - 1] for s in steps[3500:4500]])
                for h in (1, 10)
            ]
            later = rmse(ours, ys, 3200, 1, 3500) / rmse(fresh, ys[3000:3500], 200)
            results.append([rmse(ours, ys, 3001, 1, 3500) / rmse(fresh, ys[3000:3500], 1), later, *inside])
        rows[name] = np.mean(results, axis=0)
    show(rows, ["error / fresh", "from 200 on", "coverage 1", "coverage 10"])


def main():
    every = (handbook, chaotic, variants, real, jena, laser, channels, coverage, shifts)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        print(f"\n{name}: {parts[name].__doc__}")
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
