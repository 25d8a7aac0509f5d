"""Gives a monitor new settings without losing what it has seen."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from edmstream.clock import Clock
from edmstream.service.settings import StreamSettings

if TYPE_CHECKING:
    from edmstream.forecast.base import Forecaster
    from edmstream.monitor import Monitor

_CALIBRATION = 500  # the last steps, on which a new forecaster's intervals are calibrated


def retuned(old: "Monitor", before: StreamSettings, after: StreamSettings) -> "Monitor":
    """A monitor with the settings `after`, made of as many parts of `old` as they leave valid."""
    new = after.new_monitor()
    replaced = {"horizon", "level", "events", "false_alarm_seconds"}
    if (before.every, before.events, before.fill) != (after.every, after.events, after.fill):
        replaced.add("clock")
        if before.events == after.events:
            _carry_time(old.clock, new.clock)
    if (before.recipe(), before.horizon) != (after.recipe(), after.horizon):
        replaced |= {"forecaster", "_intervals", "_forecast", "_lower", "_upper"}
        _teach(new, old.forecaster)
    if not new.false_alarm_seconds:
        old.watch.false_alarm_every = new.watch.false_alarm_every
    vars(new).update({name: part for name, part in vars(old).items() if name not in replaced})
    new._intervals.level = float(new.level)
    return new


def _carry_time(old: Clock, new: Clock) -> None:
    """Keep the rate and the last stamp. An interval still being averaged is of the old length, and goes."""
    own = {"every", "_every_is_number", "_open"}
    vars(new).update({name: vars(old)[name] for name in (vars(new).keys() & vars(old).keys()) - own})
    if new._kind:
        new._follow_cadence()


def _teach(monitor: "Monitor", teacher: "Forecaster") -> None:
    forecaster, lessons = monitor.forecaster, list(_lessons(teacher))
    for number, (skipped, y, x) in enumerate(lessons):
        if skipped:
            forecaster.skip(skipped)
            monitor._intervals.skip(skipped)
        forecaster.learn_one(y, x)
        if number >= len(lessons) - _CALIBRATION:
            monitor._forecast, spreads = forecaster.predict(monitor.horizon)
            bounds = monitor._intervals.update(forecaster.latest, monitor._forecast, spreads)
            monitor._lower, monitor._upper = bounds


def _lessons(forecaster: "Forecaster") -> Iterator[tuple[int, float, dict[Any, float] | None]]:
    """The forecaster's history, oldest first: the steps skipped before each row, its value and channels."""
    from edmstream.forecast.auto import AutoEDM
    from edmstream.forecast.experts.trail import OTHERS

    history = forecaster._history
    rows, others = (forecaster._model.trail, OTHERS) if isinstance(forecaster, AutoEDM) else (history, 1)
    previous = None
    for step, values in zip(rows.steps[: rows.size].tolist(), rows.values.T.tolist(), strict=False):
        x = dict(zip(history.names[1:], values[others:], strict=False))
        if rows is not history and math.isnan(values[0]):
            x = {}  # a trail fills other channels through gaps
        yield 0 if previous is None else step - previous - 1, values[0], x or None
        previous = step
    if previous is not None and previous < history.step:
        yield history.step - previous - 1, math.nan, None
