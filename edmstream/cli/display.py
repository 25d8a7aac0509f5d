"""What a person at a terminal sees of a run: progress, alerts as they come, and a summary."""

import math
import os
import stat
import sys
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from time import monotonic
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table as Grid
from rich.text import Text

from edmstream.cli.terminal import printable
from edmstream.io.feed import Feed
from edmstream.io.table import Table
from edmstream.monitor import Monitor
from edmstream.step import Alert, Step
from edmstream.times import Time, counted, when

_COLOURS = {"regime_shift": "bold red", "early_warning": "bold yellow", "anomaly": "yellow"}
_NOTES_SHOWN = 10
_STREAMS_SHOWN = 20


def alert_row(alert: Alert, stream: str | None = None) -> RenderableType:
    """An alert, with its message wrapped beside its place and kind."""
    label = Text(alert.kind.replace("_", " "), _COLOURS.get(alert.kind, ""))
    return _row(alert.time, alert.index, label, alert.message, stream)


def _row(time: Time | None, index: int, label: Text, message: str, stream: str | None) -> RenderableType:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(no_wrap=True, min_width=13)
    grid.add_column(no_wrap=True, min_width=13)
    grid.add_column(overflow="fold")
    words = printable(message if stream is None else f"{stream}: {message}")
    grid.add_row(Text(when(time, index), "dim"), label, Text(words))
    return grid


def _figure(number: float, digits: str = ".5g") -> str:
    return format(number, digits) if math.isfinite(number) else "unknown"


def _outlook(step: Step, ahead: int = 0) -> str:
    """A forecast and its interval, with enough digits to tell them apart."""
    forecast, lower, upper = step.forecast[ahead], step.lower[ahead], step.upper[ahead]
    if not upper - lower > 0 or not math.isfinite(upper - lower):
        return _figure(forecast)
    digits = f".{min(15, 3 + max(0, round(math.log10(max(abs(lower), abs(upper)) / (upper - lower)))))}g"
    return "{:.15g} ({:.15g} to {:.15g})".format(
        *(float(format(each, digits)) for each in (forecast, lower, upper))
    )


def _in_brief(step: Step) -> str:
    return f"next {_outlook(step)}, skill {_figure(step.skill, '.2f')}"


class Display:
    """Writes to standard error, and only if that is a terminal. Use it in a ``with`` block."""

    def __init__(self, table: Table, feed: Feed, lines_on_stdout: bool) -> None:
        self._table, self._feed = table, feed
        self._console = Console(stderr=True, highlight=False)
        # Lines bound for the same terminal, directly or through a pipe, would tear a progress bar.
        shared = lines_on_stdout and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
        self._on = sys.stderr.isatty()
        self._animated = self._on and not shared
        self._latest: dict[str | None, Step] = {}
        self._step: Step | None = None
        self._alerts: Counter[str] = Counter()
        self._readings = self._notes = self._missing = self._gaps = 0
        self._share = None if table.live else 0.0
        self._started = monotonic()
        self._live = Live(
            console=self._console, get_renderable=self._progress, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if self._on:
            feed = self._feed
            subject = "the wait to the next event" if feed.target is None else feed.target
            if feed.target is not None and not self._table.has_header:
                subject = f"column {subject}"
            parts = [
                f"Forecasting {subject}",
                feed.stream and f"for each {feed.stream}",
                f"in {self._table.name}",
            ]
            timing = f", timed by {feed.time}" if feed.time else ", a row a step"
            self._console.print(Text(printable(" ".join(filter(None, parts)) + timing), "bold"))
        if self._animated:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, step: Step, stream: str | None) -> None:
        """Take the answer to one reading."""
        if not self._on:
            return
        before = self._latest.get(stream, step)
        self._step = self._latest[stream] = step
        self._readings += 1
        self._missing += step.status == "missing"
        self._gaps += step.gap > 0
        if not self._readings % 256:
            self._share = self._table.share_read()
        for alert in step.alerts:
            self._alerts[alert.kind] += 1
            self._console.print(alert_row(alert, stream))
        note = "the sensor seems stuck" if step.status == "flatline" else step.note
        continued = step.status == before.status and step.status in ("late", "held", "flatline", "missing")
        if note and not continued and (self._notes < _NOTES_SHOWN or not (step.gap or step.status == "late")):
            self._notes += 1
            self._console.print(_row(step.time, step.index, Text("note", "dim"), note, stream))

    def summarise(self, monitors: Mapping[str | None, Monitor], hint: bool) -> None:
        """Close the run. With `hint`, say how to get the lines that were not written."""
        if not self._on or not self._readings:
            return
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True, max_width=30)
        grid.add_column(overflow="fold")
        first = monitors[next(iter(self._latest))]
        read = [f"{self._readings:,} in {monotonic() - self._started:.1f} s"]
        read += [f"a step of {first.clock.describe_step()}"] if first.clock.step and not first.events else []
        read += [f"{self._missing:,} missing"] if self._missing else []
        read += [counted(self._gaps, "gap")] if self._gaps else []
        alerts = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in self._alerts.items())
        rows = [("Readings", ", ".join(read)), ("Alerts", alerts or "none")]
        for stream, step in list(self._latest.items())[:_STREAMS_SHOWN]:
            if stream is None:
                rows += self._details(step, first)
            else:
                rows.append((stream, _in_brief(step)))
        if len(self._latest) > _STREAMS_SHOWN:
            rows.append(("", f"and {counted(len(self._latest) - _STREAMS_SHOWN, 'more stream')}"))
        for label, text in rows:
            grid.add_row(Text(printable(label)), Text(text))
        self._console.print("", grid, sep="\n")
        if hint:
            self._console.print("Add --out FILE to keep the forecast at every reading.", style="dim")

    def _details(self, step: Step, monitor: Monitor) -> list[tuple[str, str]]:
        scores = f"rho {_figure(step.rho, '.3f')}, MAE {_figure(step.mae, '.3g')}"
        rows = [("Recent skill", f"{_figure(step.skill, '.2f')} over persistence; {scores}")]
        for ahead in dict.fromkeys((0, monitor.horizon - 1)):
            label = "Next wait" if monitor.events else "Forecast"
            times = step.forecast_times
            due = when(times[ahead], 0) if times else f"{counted(ahead + 1, 'step')} ahead"
            unit = " seconds," if monitor.events and isinstance(step.time, datetime) else ""
            rows.append((label if not ahead else "", f"{_outlook(step, ahead)}{unit} for {due}"))
        return rows

    def _progress(self) -> RenderableType:
        step, grid = self._step, Grid.grid(padding=(0, 2))
        words = "starting"
        if step:
            words = f"{counted(self._readings, 'reading')}, {_in_brief(step)}"
        bar = [] if self._share is None else [ProgressBar(1, self._share, width=20)]
        grid.add_row(*bar, Text(words, no_wrap=True))
        return grid
