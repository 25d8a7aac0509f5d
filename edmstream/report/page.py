"""Lays findings and figures out as one HTML page. All text is escaped here."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from edmstream.report.findings import Finding


class Panel(NamedTuple):
    """A figure or a table, `width` sixths of the page wide."""

    name: str
    title: str
    caption: str
    body: go.Figure | pd.DataFrame
    width: int = 6


def render(
    title: str,
    facts: Iterable[str],
    findings: Iterable[Finding],
    sections: Mapping[str, Sequence[Panel]],
    notes: Iterable[str],
) -> str:
    """The whole page, Plotly included."""
    cards = (
        f'<article class="{each.tone}"><small>{escape(each.question)}</small>'
        f"<h3>{escape(each.headline)}</h3><p>{escape(each.detail)}</p></article>"
        for each in findings
    )
    parts = (
        f"<h2>{escape(heading)}</h2><section>{''.join(map(_panel, panels))}</section>"
        for heading, panels in sections.items()
        if panels
    )
    return Template(files("edmstream.report").joinpath("page.html").read_text("utf-8")).substitute(
        title=escape(title),
        facts=escape(" · ".join(facts)),
        findings="".join(cards),
        sections="\n".join(parts),
        notes="".join(f"<p>{escape(note)}</p>" for note in notes),
        plotly=get_plotlyjs(),
    )


def _panel(panel: Panel) -> str:
    if isinstance(panel.body, pd.DataFrame):
        rows = ("".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in panel.body.to_numpy())
        header = "".join(f"<th>{escape(name)}</th>" for name in panel.body.columns)
        body = f'<div class="table" tabindex="0"><table><tr>{header}<tr>{"<tr>".join(rows)}</table></div>'
    else:
        data = panel.body.to_json().replace("<", "\\u003c")  # or a name could close the script
        body = (
            f'<div class="plot" style="height:{panel.body.layout.height}px"></div>'
            f'<script type="application/json">{data}</script>'
        )
    return (
        f'<figure id="{panel.name}" style="--width:{panel.width}"><figcaption><h3>{escape(panel.title)}</h3>'
        f"<p>{escape(panel.caption)}</p></figcaption>{body}</figure>"
    )
