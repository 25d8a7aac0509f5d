"""What every figure shares: colours, layout, safe labels, and thinning that keeps the spikes."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from edmstream.jit import Floats, Ints

INK, GREY, GRID = "#1c2433", "#8a93a3", "#e9ecf1"
BLUE, ORANGE, RED, GREEN = "#2563c9", "#e07b1a", "#cf2f4a", "#14907a"
PALETTE = (BLUE, ORANGE, GREEN, "#8a4fd0", RED, "#1b9ec4", "#a08a12", "#c2559b")
FONT = "Inter, system-ui, -apple-system, 'Segoe UI', sans-serif"
BUCKETS = 6000

_LONGEST_LABEL = 40


def label(text: object) -> str:
    """A user's name as Plotly will show it literally: it reads tags, ``%{templates}`` and ``$LaTeX$``."""
    text = str(text)
    return literal(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def literal(text: str) -> str:
    """`label`, at any length."""
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def colour(number: int) -> str:
    """The colour of a regime or a channel."""
    return PALETTE[number % len(PALETTE)]


def faint(solid: str, opacity: float) -> str:
    """A colour such as ``#2563c9``, made see-through."""
    red, green, blue = bytes.fromhex(solid[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def blank(height: int = 300, x: str | None = None, y: str | None = None, **grid: Any) -> go.Figure:
    """An empty figure in the house style. `grid` goes to `make_subplots`."""
    figure = make_subplots(**grid) if grid else go.Figure()
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 56, "r": 12, "t": 30, "b": 42},
        font={"family": FONT, "size": 12, "color": INK},
        colorway=PALETTE,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"},
        hoverlabel={"bgcolor": "white", "font_color": INK, "align": "left"},
    )
    axis = {"gridcolor": GRID, "zerolinecolor": "#cfd4dd", "tickfont_color": "#5d6778", "title_font_size": 12}
    return figure.update_xaxes(axis, title_text=x, showgrid=False).update_yaxes(
        axis, title_text=y, automargin=True, title_standoff=8
    )


def scene(figure: go.Figure, titles: list[str]) -> go.Figure:
    """Give `figure` three rotatable axes."""
    plain = {"gridcolor": "#dde1e8", "zeroline": False, "showspikes": False, "nticks": 5, "tickfont_size": 10}
    axes = {f"{axis}axis": {"title_text": title, **plain} for axis, title in zip("xyz", titles, strict=True)}
    camera = {"eye": {"x": 1.05, "y": -1.65, "z": 0.7}, "center": {"z": -0.17}}
    return figure.update_layout(
        scene={**axes, "aspectmode": "cube", "camera": camera}, margin={"l": 0, "r": 0, "t": 24, "b": 0}
    )


def positions(index: Any) -> tuple[Floats, str]:
    """Times or row numbers as Plotly's compact numbers, and the type of their axis. Gaps repeat a place."""
    times = pd.Series(index).ffill().bfill()
    if pd.api.types.is_numeric_dtype(times) and len(times):
        return times.to_numpy(float), "linear"
    if pd.api.types.infer_dtype(times) not in ("datetime", "datetime64", "date"):
        return np.arange(len(times), dtype=float), "linear"
    zone = getattr(times.iloc[0], "tzinfo", None)
    clock = pd.to_datetime(times, utc=True).dt.tz_convert(zone).dt.tz_localize(None)
    return clock.to_numpy("datetime64[us]").astype(np.int64) / 1e3, "date"


def is_smooth(values: Floats) -> bool:
    """Whether a path through `values` reads better as a line than as dots."""
    moves = pd.Series(values).diff()
    return bool(moves.diff().std() < moves.std())


def in_buckets(values: Floats, buckets: int) -> Floats:
    """Consecutive values as at most `buckets` rows, the last padded with NaN."""
    width = max(1, -(-len(values) // buckets))
    return np.append(values, np.full(-len(values) % width, np.nan)).reshape(-1, width)


def thinned(values: Floats, buckets: int = BUCKETS) -> Ints:
    """The rows of each stretch's lowest and highest value. A stretch with none keeps a missing row."""
    rows = in_buckets(values, max(buckets, len(values) * (len(values) <= 2 * buckets)))
    lowest = np.where(np.isnan(rows), np.inf, rows).argmin(axis=1)
    highest = np.where(np.isnan(rows), -np.inf, rows).argmax(axis=1)
    return np.unique(np.array([lowest, highest]) + np.arange(len(rows)) * rows.shape[1])


def line(x: Floats, y: Any, name: str, shade: str, buckets: int = BUCKETS, **style: Any) -> go.Scatter:
    """A thinned trace. Readings with a gap on both sides would be invisible, so many of them get dots."""
    y = np.asarray(y, float)
    kept = thinned(y, buckets)
    known = np.pad(np.isfinite(y[kept]), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    if alone.any():
        style |= {"mode": "lines+markers", "marker": {"size": 3 * alone.astype(np.int8), "color": shade}}
    defaults = {"mode": "lines", "line_color": shade, "line_width": 1.2, "line_simplify": False}
    return go.Scatter(x=x[kept], y=y[kept], name=name, **defaults | style)
