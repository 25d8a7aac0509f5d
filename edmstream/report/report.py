"""The report: what it says and shows, in order."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from edmstream import frames
from edmstream.analysis.projection import scores
from edmstream.report import page, plots
from edmstream.report.findings import findings
from edmstream.report.page import Panel
from edmstream.report.survey import Progress, Survey
from edmstream.report.timeline import alerts_of
from edmstream.times import counted, when

_MOST_ROWS = 60


class Report:
    """Everything that edmstream can say about one feed, as one page that works offline.

    Parameters
    ----------
    data, target, time
        As for `Monitor.replay`: values, a Series, or a frame whose other numeric columns are channels.
    horizon
        Steps ahead to forecast.
    title
        By default the target's name.
    progress
        Called with the task in hand and the share of it that is done.

    Attributes
    ----------
    findings
        The answers in plain words. Each prints as two sentences.
    figures
        The Plotly figures, by name.
    survey
        The results behind them.

    Examples
    --------
    >>> from edmstream.signals import henon
    >>> report = Report(henon(300))
    >>> report.findings[2].headline
    'The dynamics are nonlinear'
    >>> list(report.figures)[:3]
    ['timeline', 'close_up', 'attractor']
    """

    def __init__(
        self,
        data: Any,
        target: Any = None,
        *,
        time: Any = None,
        horizon: int = 1,
        title: str | None = None,
        progress: Progress = lambda task, share: None,
    ) -> None:
        readings = frames.readings(data, None, target, time, False)
        name = _name(data, target, time)
        self.survey = survey = Survey(readings, name, horizon, progress)
        self.title, self.findings = name if title is None else title, findings(survey)
        progress("Drawing", 0)
        self._sections = {
            "The feed": _feed(survey),
            "Its shape": _shape(survey),
            "Scans": _scans(survey),
            "Causes": _causes(survey),
        }
        panels = (panel for section in self._sections.values() for panel in section)
        self.figures: dict[str, go.Figure] = {
            panel.name: panel.body for panel in panels if isinstance(panel.body, go.Figure)
        }

    def html(self) -> str:
        """The page."""
        survey, steps = self.survey, self.survey.steps
        learned = steps[~steps["status"].isin(["late", "held"])]
        facts = [counted(len(steps), "reading")]
        if survey.monitor.clock.step and len(learned):
            ends = [when(learned["time"].iloc[end], 0) for end in (0, -1)]
            facts += [
                " to ".join(ends).replace(" to time", " to"),
                f"a step of {survey.monitor.clock.describe_step()}",
            ]
        facts += [counted(survey.table.shape[1], "channel")] * (survey.table.shape[1] > 1)
        notes = [f"{part} left out: {reason}." for part, reason in survey.omitted.items()]
        return page.render(self.title, facts, self.findings, self._sections, notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to `path`."""
        Path(path).write_text(self.html(), "utf-8", "replace")


def _name(data: Any, target: Any, time: Any) -> str:
    if target is None and isinstance(data, pd.DataFrame | dict):
        frame = pd.DataFrame(data)
        time = frames.time_column(frame) if time is None else time
        values = frame.drop(columns=time) if isinstance(time, str) else frame
        target = next(iter(frames.numbers_of(values)), None)
    target = getattr(data, "name", None) if target is None else target
    return "value" if target is None else str(target)


def _feed(survey: Survey) -> list[Panel]:
    steps, name = survey.steps, survey.name
    panels = [
        Panel(
            "timeline",
            "Readings, regimes and alerts",
            "Drag to zoom; double-click to return. Skill is 1 for perfect forecasts and 0 for repeating the "
            "last value. Drift rises as the dynamics move; instability, as they near a transition.",
            plots.timeline(steps, name),
        ),
        Panel(
            "close_up",
            "The latest forecasts",
            "Each was made one step earlier, from the past alone.",
            plots.close_up(steps, name),
        ),
    ]
    if alerts := alerts_of(steps):
        shown = sorted(alerts, key=lambda alert: (alert.kind == "anomaly", -alert.index))[:_MOST_ROWS]
        rows = [[when(each.time, each.index), each.kind.replace("_", " "), each.message] for each in shown]
        caption = "Shifts and warnings, then anomalies; the latest first."
        caption += f" These are {len(shown)} of {len(alerts):,}." * (len(shown) < len(alerts))
        panels.append(
            Panel("alerts", "Alerts", caption, pd.DataFrame(rows, columns=["Raised", "Kind", "Message"]))
        )
    return panels


def _shape(survey: Survey) -> list[Panel]:
    panels, states = [], survey.states
    if survey.scans:
        caption = "Each reading against two earlier ones. Drag to rotate."
        figure = plots.attractor(survey.steps, survey.name, survey.tau)
        panels.append(Panel("attractor", "The attractor", caption, figure, 6 if states is None else 3))
    if states is not None:
        caption = "Pasts that predict the same futures lie together. A cycle makes a ring."
        panels.append(Panel("causal_states", "Causal states", caption, plots.causal_states(states), 3))
        caption = (
            "If one cycle dominates, ψ3 follows slow change. Rarity is the share of states less isolated."
        )
        panels.append(Panel("rarity", "Causal states over time", caption, plots.rarity(states)))
    return panels


def _scans(survey: Survey) -> list[Panel]:
    titles = {"embedding": "How much past matters", "horizon": "How far ahead", "theta": "How nonlinear"}
    return [
        Panel(name, titles[name], scan.verdict, plots.scan(scan), 2) for name, scan in survey.scans.items()
    ]


def _causes(survey: Survey) -> list[Panel]:
    panels, pairs, found, name = [], survey.pairs, survey.interactions, survey.name
    if pairs is not None:
        caption = "An arrow runs from cause to effect, heavier for more skill. A link may be indirect."
        panels.append(Panel("network", "The causal network", caption, plots.network(pairs), 3))
        caption = (
            "An effect holds a record of its cause, so skill grows with data. These are the strongest pairs."
        )
        figure = plots.convergence(*survey.cross_maps).update_layout(height=400)
        panels.append(Panel("convergence", "Convergence", caption, figure, 3))
        ranked = pairs.sort_values(["drives", "lag_rho"], ascending=False)
        table = ranked[["cause", "effect"]].rename(columns=str.title)
        table["Correlation"], table["Verdict"] = ranked["correlation"].map("{:.2f}".format), ranked["verdict"]
        panels.append(Panel("pairs", "Every pair", "Each p is adjusted for testing them all.", table))
    if found is not None:
        caption = (
            f"The change in the next {name} for one more unit of each channel: a row of the local Jacobian."
        )
        figure = plots.strengths(found, name)
        panels.append(Panel("strengths", "Interaction strengths", caption, figure, 4))
        others = [each for each in found.theta if each != name]
        cause = max(others, key=lambda each: found.strength(each, name).std() * found.data[each].std())
        against = max(
            found.theta, key=lambda each: _dependence(found.strength(cause, name), found.data[each])
        )
        figure = plots.strength(found, cause, name, against).update_layout(height=figure.layout.height)
        caption = "The effect that varies most, against the channel that it follows most closely."
        panels.append(Panel("strength", "What an effect depends on", caption, figure, 2))
    return panels


def _dependence(first: Any, second: Any) -> float:
    return abs(float(scores(first.rank().to_numpy(), second.rank().to_numpy())[0]))
