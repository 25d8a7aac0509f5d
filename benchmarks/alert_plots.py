"""Draws the figures of docs/alerts.md: python -m benchmarks.alert_plots"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import alert_streams as streams
from benchmarks.alert_peers import findings
from edmstream import signals

COLOURS = {"regime_shift": "#c0392b", "early_warning": "#d68910", "anomaly": "#7d3c98"}


def draw(name, panels):
    figure = Figure(figsize=(10, 1.55 * len(panels)), layout="constrained")
    for axes, (title, values, change, first, stop) in zip(figure.subplots(len(panels)), panels, strict=True):
        axes.plot(np.arange(first, stop), values[first:stop], color="#34495e", linewidth=0.6)
        axes.set(xlim=(first, stop), yticks=[])
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right", "left"]].set_visible(False)
        if change:
            axes.axvline(change, color="black", linestyle="--", linewidth=1)
        for index, finding in findings(values[:stop]):
            colour = COLOURS[finding.kind]
            axes.axvspan(index - finding.age, index, color=colour, alpha=0.13, linewidth=0)
            axes.axvline(index, color=colour, label=f"{finding.kind} at {index}")
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper left", fontsize=8, framealpha=0.95)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / name, dpi=90)


def change(title, name, seed=0):
    return title, streams.changed(streams.CHANGES[name], seed), streams.CHANGE, 1500, 2500


def main():
    disturbed = streams.STATIONARY["Lorenz, 1% noise"](2500, 0)
    disturbed[1800] += 60
    disturbed[2100:2200] = np.nan
    caught = [
        change("Lorenz, rho 28 to 35, with mean and variance held", "Lorenz rho 28 to 35"),
        change("Rössler, from chaos to a cycle", "Rössler c 5.7 to 4 (to a cycle)"),
        change("Coloured noise whose resonance moves", "AR(2) period 8 to 5"),
        ("A population on its way to an oscillation", signals.approach("oscillation", 1000), None, 0, 1000),
        ("Lobe switching, a spike and a gap: no shift", disturbed, None, 1500, 2500),
    ]
    draw("alerts-caught.png", caught)

    wandering = signals.autoregression(2500, 0, 0.97)
    wandering[2000:] += 1.5 * wandering.std()
    brief = [streams.resonance(n, 0, first) for n, first in ((120, 1.2), (880, 0.5))]
    missed = [
        (
            "Lorenz, rho 28 to 29, in 20% noise",
            streams.changed((signals.lorenz, 28, 29, 0.2), 0),
            2000,
            1500,
            2500,
        ),
        ("A step of 1.5 standard deviations in a level that wanders", wandering, 2000, 1500, 2500),
        ("A change in the first 160 readings", np.concatenate(brief), 120, 0, 1000),
        ("A shallow notch in cycles that vary", streams.notched(0.2, 0), 1600, 1400, 2400),
        ("A fold reached in 200 readings", signals.approach("fold", 200), None, 0, 200),
    ]
    draw("alerts-missed.png", missed)


if __name__ == "__main__":
    main()
