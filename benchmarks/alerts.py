"""Regime shifts, false alarms and early warnings at default settings, beside ClaSS and river's detectors.

python -m benchmarks.alerts --data DIR [--detectors NAME,NAME] [PART ...]

docs/alert-results.md describes the parts, and names the public source of each file under DIR.
"""

import argparse
import json
import time
import tracemalloc
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
from river import datasets

from benchmarks import alert_streams as streams
from benchmarks.alert_peers import DETECTORS, SLOW, findings, shifts
from edmstream import Monitor, signals
from edmstream.regime.signs import SIGNALS
from edmstream.regime.watch import Watch

SEEDS = range(1000, 1005)
STATIONARY_LENGTH, STATIONARY_SEEDS = 20_000, SEEDS[:3]
SLOW_LENGTH = 5000  # the slow peers get the start of the first seed of each kind


def show(rows):
    print(pd.DataFrame(rows).T.to_string(float_format="{:.4g}".format), end="\n\n", flush=True)


def labelled(folder):
    labels = json.loads((folder / "labels.json").read_text())
    return [
        (np.loadtxt(folder / f"{name}.csv", skiprows=1), labels[name]["changes"]) for name in sorted(labels)
    ]


def covering(changes, onsets, length):
    found = list(pairwise(sorted({0, length, *onsets})))
    return sum(
        (stop - start)
        / length
        * max((min(stop, b) - max(start, a)) / (max(stop, b) - min(start, a)) for a, b in found)
        for start, stop in pairwise([0, *changes, length])
    )


def delays(changes, alerts, length):
    """Readings from each change to the first alert before the next change; NaN if there is none."""
    return [
        next((index - start for index, _ in alerts if start <= index < stop), np.nan)
        for start, stop in pairwise([*changes, length])
    ]


def summary(cases):
    """Scores for a list of (changes, alerts, length)."""
    waits = pd.Series([wait for case in cases for wait in delays(*case)], dtype=float)
    return {
        "covering": np.mean(
            [covering(changes, [start for _, start in alerts], n) for changes, alerts, n in cases]
        ),
        "caught": waits.count(),
        "of": len(waits),
        "median delay": waits.median(),
        "extra": sum(len(alerts) for _, alerts, _ in cases) - waits.count(),
    }


def run_all(detect, series):
    return [(changes, detect(values), len(values)) for values, changes in series]


def generated(make, recipes, seeds=SEEDS):
    return {
        name: [(make(recipe, seed), [streams.CHANGE]) for seed in seeds] for name, recipe in recipes.items()
    }


def tssb(data, detectors):
    series = labelled(data / "tssb")
    rows = {name: summary(run_all(detect, series)) for name, detect in detectors.items()}
    backwards = [(values[::-1], [len(values) - at for at in reversed(changes)]) for values, changes in series]
    show(rows | {"edmstream, played backwards": summary(run_all(shifts, backwards))})


def stationary(data, detectors):
    rows = {}
    for kind, make in streams.STATIONARY.items():
        series = [make(STATIONARY_LENGTH, seed) for seed in STATIONARY_SEEDS]
        row = rows[kind] = {}
        for name, detect in detectors.items():
            if name == "edmstream":
                counts = Counter(finding.kind for values in series for _, finding in findings(values))
                for alert in ("regime_shift", "early_warning", "anomaly"):
                    row[alert] = 1e4 * counts[alert] / sum(map(len, series))
            else:
                given = [series[0][:SLOW_LENGTH]] if name in SLOW else series
                row[name] = 1e4 * sum(len(detect(values)) for values in given) / sum(map(len, given))
    print("Alerts per 10,000 readings")
    show(rows | {"all": pd.DataFrame(rows).mean(axis=1)})


def unfamiliar(data, detectors):
    """Stationary chaos of kinds that the alert rule was mostly not fitted on."""
    paths = sorted((data / "chaotic").glob("*.csv"))
    series = {path.stem: signals.with_noise(np.loadtxt(path, skiprows=1), 0.01) for path in paths}
    rows = {kind: {name: len(detect(y)) for name, detect in detectors.items()} for kind, y in series.items()}
    show(rows | {"per 10,000": 1e4 * pd.DataFrame(rows).sum(axis=1) / sum(map(len, series.values()))})


def calibration(data, detectors):
    series = [make(STATIONARY_LENGTH, SEEDS[-1]) for make in streams.STATIONARY.values()]
    changing = generated(streams.changed, streams.CHANGES, SEEDS[:2])
    rows = {}
    for every in (1000, 10_000, 100_000, 1_000_000):
        alarms = sum(len(shifts(values, false_alarm_every=every)) for values in series)
        cases = [
            (changes, shifts(values, false_alarm_every=every), len(values))
            for group in changing.values()
            for values, changes in group
        ]
        rows[every] = {"allowed": sum(map(len, series)) / every, "false alarms": alarms} | summary(cases)
    show(rows)


def changes(data, detectors):
    for make, recipes in ((streams.changed, streams.CHANGES), (streams.drifted, streams.DRIFTS)):
        groups, rows = generated(make, recipes), {}
        for name, detect in detectors.items():
            cases = {
                kind: run_all(detect, group[:1] if name in SLOW else group) for kind, group in groups.items()
            }
            if name == "edmstream":
                show({kind: summary(group) for kind, group in cases.items()})
            rows[name] = summary([case for group in cases.values() for case in group])
        show(rows)


def ablation(data, detectors):
    groups = generated(streams.changed, streams.CHANGES)
    suites = {
        "tssb": [(values, None, changes) for values, changes in labelled(data / "tssb")],
        "generated": [(values, None, changes) for group in groups.values() for values, changes in group],
        "coupling": [(*streams.coupling_change(seed), [streams.CHANGE]) for seed in range(1000, 1010)],
    }
    rows = {}
    for suite, series in suites.items():
        for off in ("nothing", *SIGNALS):
            kept = [name for name in SIGNALS if name != off]
            cases = [(changes, shifts(values, x, signals=kept), len(values)) for values, x, changes in series]
            rows[f"{suite}, {off} off"] = summary(cases)
    show(rows)
    named = [
        next((found.evidence["channel"] for _, found in findings(y, x) if found.kind == "regime_shift"), None)
        for y, x, _ in suites["coupling"]
    ]
    print(f"The changed channel is named in {named.count('b')} of {len(named)} coupling changes\n")


def returns(data, detectors):
    """What the first shift of the third regime is called, when it is the first again and when it is new."""
    rows = {}
    for name, (system, first, second, third) in streams.TRIPLES.items():
        row = rows[name] = dict.fromkeys(product(("old", "new"), ("old", "new", "nothing")), 0)
        for truth, last in (("old", first), ("new", third)):
            for seed in range(1000, 1010):
                found = findings(streams.three_regimes(system, (first, second, last), seed))
                later = (f for index, f in found if f.kind == "regime_shift" and index >= 2 * streams.AFTER)
                called = next(("old" if f.evidence["returned"] else "new" for f in later), "nothing")
                row[truth, called] += 1
    print("What the third regime is, and below that what it was called")
    show(rows | {"all": pd.DataFrame(rows).sum(axis=1)})


def real(data, detectors):
    jena = pd.read_csv(data / "series" / "jena_hourly_temperature.csv", parse_dates=["datetime"])
    monitor = Monitor()
    steps = (monitor.update(y, time=when) for when, y in jena.itertuples(index=False))
    years = Counter((alert.kind, alert.time.year) for step in steps for alert in step.alerts)
    kinds = ("regime_shift", "early_warning", "anomaly")
    show({f"Jena {kind}": {year: years[kind, year] for year in range(2009, 2017)} for kind in kinds})
    monitor = Monitor()
    for fields, flow in datasets.WaterFlow():
        for alert in monitor.update(flow, time=fields["Time"]).alerts:
            print(f"WaterFlow {alert.index:5} {alert.kind}: {alert.message}")
    print()


def warning(data, detectors):
    scored = {False: [], True: []}
    for values, changes in labelled(data / "chick_heart"):
        watch, scores = Watch(), []
        for value in values[: changes[0] if changes else None]:
            watch.update(value)
            scores.append(watch.instability)
        scored[bool(changes)] += [
            scores[int(share * (len(scores) - 1))] for share in np.linspace(0.64, 1, 10)
        ]
    print(f"chick_heart AUC {np.mean(np.greater.outer(scored[True], scored[False])):.3f}\n")
    rows = {}
    for transition in ("fold", "period doubling", "oscillation"):
        for length in (500, 1000, 2000):
            runs = (findings(signals.approach(transition, length, seed)) for seed in range(1000, 1030))
            first = [next((pair for pair in run if pair[1].kind == "early_warning"), None) for run in runs]
            warned = [pair for pair in first if pair]
            rows[f"{transition} over {length}"] = {
                "warned": len(warned) / len(first),
                "with the right type": sum(f.evidence["transition"] == transition for _, f in warned)
                / len(first),
                "median lead": np.median([length - index for index, _ in warned]),
            }
    show(rows)


def cost(data, detectors):
    rows = {}
    values = streams.STATIONARY["Lorenz, 1% noise"](102_000, 0).tolist()
    noise = np.random.default_rng(0).normal(size=(len(values), 19))
    findings(values[:1000])
    for history, others in ((200, 0), (1000, 0), (10_000, 0), (100_000, 0), (10_000, 19)):
        channels = [dict(enumerate(row)) or None for row in noise[: history + 500, :others].tolist()]
        tracemalloc.start()
        watch = Watch()
        for y, x in zip(values[:history], channels, strict=False):
            watch.update(y, x)
        kilobytes = tracemalloc.get_traced_memory()[0] / 1000
        tracemalloc.stop()
        started = time.perf_counter()
        for y, x in zip(values[history:], channels[history:], strict=False):
            watch.update(y, x)
        rows[f"{history} readings, {others + 1} channels"] = {
            "microseconds": (time.perf_counter() - started) / 500 * 1e6,
            "kilobytes": kilobytes,
        }
    show(rows)


PARTS = {
    part.__name__: part
    for part in (tssb, stationary, unfamiliar, changes, calibration, ablation, returns, real, warning, cost)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detectors", default=",".join(DETECTORS), help="separated by commas")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    arguments = parser.parse_args()
    detectors = {name: DETECTORS[name] for name in arguments.detectors.split(",")}
    for part in arguments.parts:
        print(f"== {part}", flush=True)
        PARTS[part](arguments.data, detectors)


if __name__ == "__main__":
    main()
