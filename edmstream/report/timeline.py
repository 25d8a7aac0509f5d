"""Figures of a monitor's run. Each takes the frame that `Monitor.replay` returns."""

import textwrap
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from edmstream.analysis.tables import on_steps, screened, steps_of
from edmstream.frames import as_times
from edmstream.jit import Floats, Ints
from edmstream.report import style
from edmstream.report.style import BLUE, GREEN, GREY, INK, ORANGE, RED, blank, colour, faint, label, line
from edmstream.step import Alert

_MARKS = {
    "anomaly": ("circle", GREY, 7),
    "early_warning": ("triangle-up", ORANGE, 11),
    "regime_shift": ("diamond", RED, 11),
}
_SIGNALS = {
    "skill": ("skill", GREEN),
    "jacobian_drift": ("drift", "#8a4fd0"),
    "instability": ("instability", ORANGE),
}
_MOST_MARKS = 1000
_MOST_STATES = 8000


def alerts_of(steps: pd.DataFrame) -> list[Alert]:
    """Every alert, in the order raised."""
    return [alert for alerts in steps["alerts"] for alert in alerts]


def timeline(steps: pd.DataFrame, name: object = "value") -> go.Figure:
    """The series with its forecast band, regimes and alerts, above skill, Jacobian drift and instability."""
    run = _Run(steps)
    figure = blank(620, rows=4, shared_xaxes=True, vertical_spacing=0.035, row_heights=[5, 1.3, 1.3, 1.3])
    figure.add_trace(_band(run.x, run.bounds, style.BUCKETS // 3))
    figure.add_trace(line(run.x, run.values, label(name), INK, line_width=0.8 if len(run.x) > 1500 else 1.3))
    for row, (field, (title, shade)) in enumerate(_SIGNALS.items(), 2):
        figure.add_trace(line(run.x, run.steps[field], title, shade, 1500, showlegend=False), row, 1)
        figure.update_yaxes(title_text=title, nticks=4, row=row)
    if (run.steps["skill"] < -1).any():
        figure.update_yaxes(range=[-1.05, 1.05], row=2)

    # Marks sit on an axis of their own along the top, so that they hide no reading.
    alerts = alerts_of(steps)
    for kind, (symbol, shade, size) in _MARKS.items():
        if chosen := [alert for alert in alerts if alert.kind == kind][-_MOST_MARKS:]:
            words = ["<br>".join(map(style.literal, textwrap.wrap(alert.message, 60))) for alert in chosen]
            places = run.x[[run.row(alert.index) for alert in chosen]]
            figure.add_trace(_marks(places, words, kind.replace("_", " "), symbol, shade, size))
    readings = run.steps["value"].to_numpy(float)
    if len(absurd := np.flatnonzero(np.isfinite(readings) & np.isnan(run.values))[-_MOST_MARKS:]):
        words = [f"{reading:g}" for reading in readings[absurd]]
        figure.add_trace(_marks(run.x[absurd], words, "off the scale", "x", RED, 8))

    edges = [0, *np.flatnonzero(np.diff(run.regimes)) + 1, len(run.x) - 1]
    shapes, names = [], []
    for start, stop in pairwise(edges if len(edges) > 2 else ()):
        regime, left, right = int(run.regimes[start]), run.x[start], run.x[stop]
        box = {"x0": left, "x1": right, "y0": 0, "y1": 1, "yref": "paper", "layer": "below", "line_width": 0}
        shapes.append({**box, "fillcolor": faint(colour(regime), 0.08)})
        if stop - start > len(run.x) / 14:
            place = {"x": left, "y": 1, "yref": "paper", "xanchor": "left", "yanchor": "top"}
            names.append(
                {**place, "text": f"regime {regime}", "font_color": colour(regime), "showarrow": False}
            )
    known = run.values[np.isfinite(run.values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    room = (high - low) or abs(high) or 1
    figure.update_xaxes(type=run.axis, range=[run.x.min(), run.x.max()])
    return figure.update_layout(
        shapes=shapes,
        annotations=names,
        yaxis={
            "title_text": label(name),
            "range": [low - 0.05 * room, high + 0.24 * room],
            "zeroline": False,
        },
        yaxis5={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        xaxis4_title_text=run.title,
    )


def close_up(steps: pd.DataFrame, name: object = "value", last: int = 120) -> go.Figure:
    """The `last` readings against their one-step forecasts, and the forecast beyond them."""
    run = _Run(steps)
    figure, latest = blank(280, run.title, label(name)), slice(-last, None)
    x = run.x[latest]
    figure.add_trace(_band(x, run.bounds[:, latest], last))
    figure.add_trace(line(x, run.steps["expected"].to_numpy()[latest], "forecast", BLUE, line_width=1.5))
    figure.add_scatter(
        x=x, y=run.values[latest], name=label(name), mode="markers", marker={"size": 5, "color": INK}
    )
    final = run.steps.iloc[-1]
    forecast, lower, upper = (np.array(final[field]) for field in ("forecast", "lower", "upper"))
    stride = np.median(np.diff(np.unique(x))) if np.ptp(x) else 1.0
    figure.add_scatter(
        x=x[-1] + stride * np.arange(1, len(forecast) + 1),
        y=forecast,
        error_y={"array": upper - forecast, "arrayminus": forecast - lower, "thickness": 1.2, "width": 2},
        name="still to come",
        mode="lines+markers",
        line_color=ORANGE,
    )
    # A new monitor's first intervals can be so wide that they would flatten the readings.
    seen = pd.Series([*run.values[latest], *forecast, lower[0], upper[0]])
    room = 0.2 * (seen.max() - seen.min())
    limits = [seen.min() - room, seen.max() + room] if room > 0 else None
    return figure.update_xaxes(type=run.axis, zeroline=False).update_yaxes(zeroline=False, range=limits)


def attractor(steps: pd.DataFrame, name: object = "value", tau: int = 1) -> go.Figure:
    """The series against two of its lags, coloured by regime. A long regime shows its latest states."""
    run, figure = _Run(steps), blank(480)
    values, regimes = run.values, np.unique(run.regimes)
    smooth = style.is_smooth(values)
    for regime in regimes:
        rows = np.flatnonzero(run.regimes[2 * tau :] == regime)[-_MOST_STATES // len(regimes) :] + 2 * tau
        # A line must not join two visits to a regime.
        states = np.insert(
            values[rows[:, None] - tau * np.arange(3)], np.flatnonzero(np.diff(rows) > 1) + 1, np.nan, 0
        )
        figure.add_scatter3d(
            **dict(zip("xyz", states.T, strict=True)),
            name=f"regime {regime}",
            mode="lines" if smooth else "markers",
            opacity=0.75,
            line={"color": colour(regime), "width": 1.5},
            marker={"color": colour(regime), "size": 1.6 if len(values) > 500 else 3},
        )
    return style.scene(figure, [label(name), f"{tau} before", f"{2 * tau} before"])


class _Run:
    """The readings that were learned, one row a step, with each regime dated back to its onset."""

    def __init__(self, steps: pd.DataFrame) -> None:
        timed = steps["time"].notna().any()
        rows = steps_of(as_times(steps["time"])) if timed else np.arange(len(steps))
        self.steps = on_steps(steps, rows)
        self.x, self.axis = style.positions(self.steps["time" if timed else "index"])
        self.title = None if self.axis == "date" else "time" if timed else "reading"
        self.values = screened(self.steps["value"].to_numpy(float))
        self._indexes = self.steps["index"].ffill().to_numpy()
        self.regimes: Ints = self.steps["regime"].ffill().to_numpy(np.int64, copy=True)
        for alert in alerts_of(steps):
            if alert.kind == "regime_shift":
                self.regimes[self.row(alert.start) : self.row(alert.index)] = steps["regime"][alert.index]
        made = np.array([[bounds[0] for bounds in steps[side]] for side in ("lower", "upper")])
        self.bounds: Floats = np.full((2, len(rows)), np.nan)
        self.bounds[:, 1:] = np.where(rows[:-1] >= 0, made[:, rows[:-1]], np.nan)

    def row(self, index: int) -> int:
        return min(int(np.searchsorted(self._indexes, index)), len(self.x) - 1)


def _band(x: Floats, bounds: Floats, buckets: int) -> go.Scatter:
    """The widest bounds of each stretch, as one closed shape for each unbroken run."""
    lows, highs = (style.in_buckets(side, buckets) for side in bounds)
    x, lower, upper = x[:: lows.shape[1]], np.fmin.reduce(lows, axis=1), np.fmax.reduce(highs, axis=1)
    known = np.flatnonzero(np.isfinite(lower + upper))
    runs = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
    outline = np.hstack(
        [[np.r_[x[at], x[at][::-1], np.nan], np.r_[lower[at], upper[at][::-1], np.nan]] for at in runs]
    )
    shape = {"fill": "toself", "fillcolor": faint(BLUE, 0.25), "line_width": 0, "hoverinfo": "skip"}
    return go.Scatter(x=outline[0], y=outline[1], name="forecast interval", mode="lines", **shape)


def _marks(x: Floats, words: list[str], name: str, symbol: str, shade: str, size: int) -> go.Scatter:
    marker = {"symbol": symbol, "color": shade, "size": size, "line": {"color": "white", "width": 1}}
    return go.Scatter(
        x=x,
        y=[0.87] * len(x),
        yaxis="y5",
        name=name,
        mode="markers",
        marker=marker,
        text=words,
        hoverinfo="x+text",
    )
