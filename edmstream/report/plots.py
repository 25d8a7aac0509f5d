"""A figure for the result of each analysis. In a notebook, a figure shows itself.

Examples
--------
>>> from edmstream import scan_embedding, signals
>>> figure = scan(scan_embedding(signals.henon(300)))
>>> figure.layout.xaxis.title.text
'E'
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from edmstream.analysis.crossmap import CrossMap
from edmstream.analysis.jacobians import Interactions
from edmstream.analysis.scans import Scan
from edmstream.report.style import (
    BLUE,
    GREY,
    INK,
    RED,
    blank,
    colour,
    faint,
    is_smooth,
    label,
    line,
    positions,
    scene,
)
from edmstream.report.timeline import attractor, close_up, timeline

__all__ = [
    "attractor", "causal_states", "close_up", "convergence", "lags", "links", "network", "rarity", "scan",
    "strength", "strengths", "timeline",
]  # fmt: skip

_DOTTED = {"mode": "lines+markers", "marker_size": 5, "line_width": 1.8}
_RARITY = [[0, "#b9cdf0"], [0.6, BLUE], [0.9, "#8a4fd0"], [1, RED]]
_MOST_POINTS = 6000


def scan(result: Scan) -> go.Figure:
    """Skill by the setting that was scanned, with the best one ringed."""
    table, setting = result.table, next(iter(result.best))
    figure = blank(270, setting, "skill, rho")
    for tau, part in table.groupby("tau") if "tau" in table else [(None, table)]:
        figure.add_scatter(x=part[setting], y=part["rho"], name=f"tau {tau!s}" if tau else "rho", **_DOTTED)
    ring = {"symbol": "circle-open", "size": 14, "color": RED, "line_width": 2}
    figure.add_scatter(
        x=[result.best[setting]], y=[table["rho"].max()], name="best", marker=ring, showlegend=False
    )
    return figure.update_layout(showlegend="tau" in table and table["tau"].nunique() > 1)


def convergence(*results: CrossMap) -> go.Figure:
    """Cross-map skill, at each link's own lag, as the library grows."""
    figure = blank(340, "library size", "skill, rho")
    for number, result in enumerate(results):
        size, rho, spread = (result.curve[name].to_numpy() for name in ("library", "lag_rho", "lag_spread"))
        shape = {"fill": "toself", "fillcolor": faint(colour(number), 0.12), "line_width": 0, "mode": "lines"}
        around = {"x": np.r_[size, size[::-1]], "y": np.r_[rho - spread, (rho + spread)[::-1]]}
        figure.add_scatter(**around, **shape, hoverinfo="skip", showlegend=False, legendgroup=number)
        figure.add_scatter(
            x=size,
            y=rho,
            name=_arrow(result.cause, result.effect),
            line_color=colour(number),
            legendgroup=number,
            **_DOTTED,
        )
    return figure.update_xaxes(
        type="log", dtick="D2", tickformat=",d", minorloglabels="complete"
    ).update_layout(showlegend=True)


def lags(*results: CrossMap) -> go.Figure:
    """Cross-map skill by the steps that the cause leads by."""
    figure = blank(340, "steps by which the cause leads", "skill, rho")
    for result in results:
        figure.add_scatter(
            x=result.lags["lag"], y=result.lags["rho"], name=_arrow(result.cause, result.effect), **_DOTTED
        )
    return figure.update_layout(showlegend=True)


def network(pairs: pd.DataFrame) -> go.Figure:
    """An arrow from cause to effect for each link that `ccm_pairs` found, heavier for more skill."""
    names = list(dict.fromkeys(pairs["cause"]))
    places = {name: -np.exp(-2j * np.pi * number / len(names)) for number, name in enumerate(names)}
    figure = blank(400)
    for link in pairs[pairs["drives"]].to_dict("records"):
        start, end, weight = places[link["cause"]], places[link["effect"]], link["lag_rho"] ** 3
        # Each arrow bows to its own right, so that the two of a pair stay apart.
        along, clear = np.linspace(0, 1, 25), 0.13 / abs(end - start)
        along = clear + along * (1 - 2 * clear)
        path = start + (end - start) * (along - 0.28j * along * (1 - along))
        shade = faint(colour(names.index(link["cause"])), 0.3 + 0.7 * weight)
        heading = 90 - np.degrees(np.angle(path[-1] - path[-2]))
        head = {"symbol": "arrow", "size": [0] * 24 + [10 + 7 * weight], "angle": heading, "color": shade}
        figure.add_scatter(
            x=path.real,
            y=path.imag,
            mode="lines+markers",
            line={"color": shade, "width": 1 + 2.5 * weight},
            marker={**head, "opacity": 1, "line_width": 0},
            text=f"{_arrow(link['cause'], link['effect'])}: rho {link['lag_rho']:.2f}, lag {link['lag']}",
            hoverinfo="text",
        )
    points = np.array(list(places.values()))
    figure.add_scatter(
        x=points.real,
        y=points.imag,
        mode="markers+text",
        marker={"size": 24, "color": [colour(number) for number in range(len(names))]},
        text=[label(name) for name in names],
        textposition=[
            "middle left" if point.real < -0.99 else "top center" if point.imag > -0.01 else "bottom center"
            for point in points
        ],
        textfont={"size": 13, "color": INK},
        hoverinfo="skip",
        cliponaxis=False,
    )
    figure.update_xaxes(visible=False, range=[-1.4, 1.4]).update_yaxes(
        visible=False, scaleanchor="x", range=[-1.25, 1.25]
    )
    return figure.update_layout(showlegend=False, margin={"l": 0, "r": 0, "t": 0, "b": 0})


def links(tracked: pd.DataFrame, pairs: Sequence[tuple[Any, Any]] | None = None) -> go.Figure:
    """What `CrossMapTracker.replay` returns, for the given (cause, effect) `pairs` or else all."""
    figure, (x, axis) = blank(320, y="skill (solid), correlation (dotted)"), positions(tracked.index)
    for number, (cause, effect) in enumerate(pairs or dict.fromkeys(each[:2] for each in tracked.columns)):
        name, shade = _arrow(cause, effect), colour(number)
        figure.add_trace(
            line(x, tracked[cause, effect, "rho"], name, shade, legendgroup=number, line_width=2)
        )
        plain: dict[str, Any] = {"legendgroup": number, "line_dash": "dot", "showlegend": False}
        figure.add_trace(line(x, tracked[cause, effect, "correlation"], "correlation", shade, **plain))
    return figure.update_xaxes(type=axis)


def strengths(result: Interactions, effect: Any) -> go.Figure:
    """Each channel's effect on the next reading of `effect`, over time."""
    names, (x, axis) = list(result.theta), positions(result.data.index)
    figure = blank(
        70 + 80 * len(names), rows=len(names), shared_xaxes=True, vertical_spacing=0.2 / len(names)
    )
    for row, cause in enumerate(names):
        figure.add_trace(line(x, result.strength(cause, effect), label(cause), colour(row), 1000), row + 1, 1)
    return figure.update_xaxes(type=axis).update_yaxes(nticks=4, rangemode="tozero")


def strength(result: Interactions, cause: Any, effect: Any, against: Any = None) -> go.Figure:
    """One coefficient against another variable: a column's name, by default `cause`, or a named Series."""
    values = result.strength(cause, effect).to_numpy()
    if not isinstance(against, pd.Series):
        name = cause if against is None else against
        if name not in result.theta:
            raise ValueError(f"against must be a Series, or one of {list(result.theta)}")
        against = result.data[name]
    elif len(against) != len(values):
        against = against.reindex(result.data.index)
    figure = blank(340, label(against.name or ""), f"effect of {label(cause)} on {label(effect)}")
    shown = slice(None, None, 1 + len(values) // _MOST_POINTS)
    dots = {"size": 4, "color": colour(list(result.theta).index(cause)), "opacity": 0.5}
    return figure.add_scatter(x=against.to_numpy()[shown], y=values[shown], mode="markers", marker=dots)


def causal_states(states: pd.DataFrame) -> go.Figure:
    """The latest coordinates from `CausalStates.states` or `.replay`, coloured by rarity."""
    states = states.iloc[-_MOST_POINTS:].astype(np.float32)
    x, y, z, rare = (states[name].to_numpy() for name in ("psi1", "psi2", "psi3", "rarity"))
    bar = {
        "title_text": "rarity",
        "thickness": 8,
        "len": 0.45,
        "outlinewidth": 0,
        "tickvals": [0, 0.5, 1],
        "x": 0.93,
    }
    shading = {
        "color": np.nan_to_num(rare, nan=0.5),
        "colorscale": _RARITY,
        "cmin": 0,
        "cmax": 1,
        "colorbar": bar,
    }
    look = (
        {"mode": "lines", "line": {**shading, "width": 2.5}}
        if is_smooth(x)
        else {"mode": "markers", "marker": {**shading, "size": 2}}
    )
    return scene(blank(480).add_scatter3d(x=x, y=y, z=z, hoverinfo="x+y+z", **look), ["ψ1", "ψ2", "ψ3"])


def rarity(states: pd.DataFrame) -> go.Figure:
    """The slow coordinate and the rarity of causal states, over their index."""
    figure, (x, axis) = blank(260, rows=2, shared_xaxes=True, vertical_spacing=0.08), positions(states.index)
    running = states["rarity"].rolling(1 + len(states) // 100, 1, center=True).mean()
    figure.add_trace(line(x, states["psi3"], "ψ3", BLUE, 1500), 1, 1)
    figure.add_trace(line(x, states["rarity"], "rarity", faint(GREY, 0.4), 1500), 2, 1)
    figure.add_trace(line(x, running, "running mean", RED, 1500, line_width=1.8), 2, 1)
    return figure.update_xaxes(type=axis).update_yaxes(nticks=4)


def _arrow(cause: Any, effect: Any) -> str:
    return f"{label(cause)} → {label(effect)}"
