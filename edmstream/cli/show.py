"""The demo's live picture and closing words."""

import math
import time
from collections.abc import Sequence

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table as Grid
from rich.text import Text

from edmstream.cli.display import alert_row
from edmstream.monitor import Monitor
from edmstream.signals import Signal, demo_feed
from edmstream.step import Step

_FRAMES_A_SECOND = 20
_HEIGHT = 8
_LABEL = 15
_BARS = "▁▂▃▄▅▆▇█"
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # a Braille cell's bits, by column and row


def play(seed: int, rate: float) -> None:
    """Feed the demo signal to a default monitor; at `rate` readings a second if someone is watching."""
    console, monitor, steps = Console(highlight=False), Monitor(), list[Step]()
    values, change = demo_feed(seed)
    console.print(
        f"[bold]A chaotic sensor.[/] At reading {change:,} its dynamics change, while its mean and variance "
        "stay the same. The monitor is told nothing.\n"
    )
    animated = console.is_terminal and console.encoding.startswith("utf")
    per_frame = math.ceil(min(rate / _FRAMES_A_SECOND, len(values)))
    with Live(console=console, auto_refresh=False) as live:
        for start in range(0, len(values), per_frame):
            frame_ends = time.monotonic() + per_frame / rate
            for value in values[start : start + per_frame]:
                steps.append(monitor.update(value))
                for alert in steps[-1].alerts:
                    console.print(alert_row(alert))
            if animated:
                live.update(_picture(steps, values, console.width - _LABEL - 9), refresh=True)
                time.sleep(max(0.0, frame_ends - time.monotonic()))
    console.print(_verdict(steps, values, change))


def _picture(steps: list[Step], values: Signal, width: int) -> RenderableType:
    """The latest readings close up, above the whole run's error, drift and regime."""
    width, last = max(10, min(width, 110)), steps[-1]
    per_cell = math.ceil(len(values) / width)
    cells = [steps[start : start + per_cell] for start in range(0, len(steps), per_cell)]
    regimes = Text()
    for cell in cells:
        regimes.append("━", ("green", "red", "blue", "magenta")[cell[-1].regime % 4])
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(style="dim", width=_LABEL)
    grid.add_column(width=width, no_wrap=True)
    grid.add_column(justify="right", width=7)
    trace = _trace([step.value for step in steps[-2 * width :]], values.min(), values.max(), width)
    grid.add_row("latest readings", Text(trace, "cyan"), f"{last.value:.2f}")
    grid.add_row("", Text(f"the whole run, to reading {last.index + 1:,}", "dim"), "")
    errors = [float(np.mean([abs(step.value - step.expected) for step in cell])) for cell in cells]
    grid.add_row("forecast error", Text(_bars(errors), "yellow"), _shown(last.mae))
    grid.add_row(
        "Jacobian drift", _bars([cell[-1].jacobian_drift for cell in cells]), _shown(last.jacobian_drift)
    )
    grid.add_row("regime", regimes, str(last.regime))
    return Group("", grid)


def _shown(number: float) -> str:
    return f"{number:.2f}" if math.isfinite(number) else ""


def _trace(values: Sequence[float], low: float, high: float, width: int) -> str:
    """A line chart in Braille dots, two readings to a character."""
    canvas = [[0x2800] * width for _ in range(_HEIGHT)]
    levels = [round((high - value) / (high - low) * (4 * _HEIGHT - 1)) for value in values]
    for at, (before, level) in enumerate(zip(levels[:1] + levels, levels, strict=False)):
        for dot in range(min(before + 1, level), max(before - 1, level) + 1):
            canvas[dot // 4][at // 2] |= _DOTS[at % 2][dot % 4]
    return "\n".join("".join(map(chr, row)) for row in canvas)


def _bars(heights: list[float]) -> str:
    top = max((height for height in heights if math.isfinite(height)), default=0.0) or 1.0
    return "".join(_BARS[max(0, round(7 * each / top))] if math.isfinite(each) else " " for each in heights)


def _verdict(steps: list[Step], values: Signal, change: int) -> str:
    shifts = [alert for step in steps for alert in step.alerts if alert.kind == "regime_shift"]
    caught = next((alert for alert in shifts if alert.index >= change), None)
    before, after = values[:change], values[change:]
    outcome = "[bold]The change was missed.[/]"
    if caught:
        outcome = (
            f"[bold]The regime shift was caught {caught.index - change:,} readings after the change[/], "
            f"and dated to reading {caught.start:,}."
        )
    return (
        f"\n{outcome} Other shift alerts: {len(shifts) - bool(caught)}.\n"
        f"Mean {before.mean():.1f} before and {after.mean():.1f} after; "
        f"standard deviation {before.std():.1f} and {after.std():.1f}.\n\n"
        "Now try your own feed: [bold]edmstream run FILE.csv[/]"
    )
