"""One stream, end to end: a reading in; forecast, skill, Jacobian and alerts out."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from edmstream import frames, state
from edmstream.arguments import require_integer
from edmstream.clock import Channels, Clock
from edmstream.events import EventClock
from edmstream.flatline import Flatline
from edmstream.forecast.auto import MAX_TUNED_HORIZON, AutoEDM
from edmstream.forecast.base import Forecaster
from edmstream.forecast.intervals import Intervals, checked_level
from edmstream.regime.skill import WindowedSkill
from edmstream.regime.watch import MAX_AGE, Finding, Watch
from edmstream.space.history import as_number, check_names
from edmstream.step import Alert, Status, Step
from edmstream.timeline import Timeline
from edmstream.times import Duration, Time, TimeLike, as_time, seconds, when

FALSE_ALARM_EVERY = 100_000
_CALIBRATION = 500  # the last steps, on which a new forecaster's intervals are calibrated
_MAX_WINDOW = 100_000
_SHORT_GAP = 8  # up to here a gap is walked step by step, so the reading after it has a forecast to meet


class Monitor(state.Stateful):
    """Forecasts one stream, scores the forecasts, and raises alerts when its dynamics change.

    Parameters
    ----------
    forecaster
        One of edmstream's forecasters, which the monitor then teaches. None means ``AutoEDM(horizon)``.
    horizon
        How many steps ahead to forecast.
    level
        The share of outcomes that the intervals should cover.
    false_alarm_every
        The mean spacing of false alerts on a healthy feed: a count of readings, or a duration such as
        ``"30d"``. A duration needs timestamps or `every`.
    every
        The length of a step, such as ``"1min"``; faster readings are averaged. None infers it.
    events
        Whether the stream is a feed of events. The waits between them are then what is forecast.
    window
        How many recent forecasts rho, MAE, RMSE and skill cover.

    Attributes
    ----------
    count, late, gaps
        How many readings were given, how many of them were late, and how many gaps lay between them.

    Examples
    --------
    >>> from edmstream.signals import logistic
    >>> monitor = Monitor(horizon=2)
    >>> for value in logistic(500):
    ...     step = monitor.update(value)
    >>> step.index, step.status, len(step.forecast), step.skill > 0.99
    (499, 'ok', 2, True)
    """

    def __init__(
        self,
        forecaster: Forecaster | None = None,
        horizon: int = 1,
        level: float = 0.9,
        false_alarm_every: float | Duration = FALSE_ALARM_EVERY,
        *,
        every: Duration | float | None = None,
        events: bool = False,
        window: int = 200,
    ) -> None:
        if not isinstance(forecaster, Forecaster | None):
            raise TypeError(f"forecaster must be one of edmstream's, not {forecaster!r}")
        require_integer("horizon", horizon, 1, MAX_TUNED_HORIZON)
        require_integer("window", window, 1, _MAX_WINDOW)
        if events and every is not None:
            raise ValueError("every does not apply to events: each event is one step")
        self.forecaster = AutoEDM(horizon) if forecaster is None else forecaster
        self.horizon, self.events = int(horizon), events
        self.count = self.late = self.gaps = 0
        self.clock = EventClock() if events else Clock(every)
        self.false_alarm_seconds = 0.0
        if isinstance(false_alarm_every, int | float | np.number) and false_alarm_every >= 1:
            self.watch = Watch(float(false_alarm_every))
        else:
            self.false_alarm_seconds = seconds(false_alarm_every, "false_alarm_every")
            self.watch = Watch()
        self._intervals = Intervals(self.horizon, level)
        self._skill = WindowedSkill(int(window))
        self._flatline = Flatline()
        self._channel_names: list[Any] = []
        self._timeline = Timeline(MAX_AGE + 1)

    @property
    def level(self) -> float:
        """The share of outcomes that the intervals should cover. It may be set at any time."""
        return self._intervals.level

    @level.setter
    def level(self, level: float) -> None:
        self._intervals.level = checked_level(level)

    @property
    def jacobian_labels(self) -> list[str]:
        """The channel and lag of each entry of `Step.jacobian`."""
        return list(self.watch.jacobian_labels)

    def update(self, y: Any = None, x: Mapping[str, Any] | None = None, time: TimeLike = None) -> Step:
        """Take one reading. Input that raises an error changes nothing.

        Parameters
        ----------
        y
            The value; None, NaN and infinity are missing. An event feed has none, so here it may give
            the event's time instead.
        x
            Other channels, read at the same time.
        time
            A datetime, ISO 8601 text or a number. Without it the reading is simply the next step.
        """
        if self.events:
            y, time = None, y if time is None else time
        value = y if type(y) is float else as_number(y, "y")
        channels = None if x is None else self._read_channels(x)
        stamp = None if time is None else as_time(time)
        clock, index, watch, intervals = self.clock, self.count, self.watch, self._intervals
        status: Status | None = clock.place(index, stamp, value, channels)
        self.count += 1
        if self.false_alarm_seconds:
            self._convert_false_alarms()
        alerts: list[Alert] = []
        expected = learned = math.nan
        gap, note = 0, clock.note
        if index == 0 and self.false_alarm_seconds and stamp is None and not clock.every:
            note = "false_alarm_every is a duration, so its default applies until readings carry times"
        for item in clock.due:
            if isinstance(item, int):
                gap += item
                self._pass_gap(item, alerts, stamp)
                continue
            source, tick, learned, channels = item
            self._timeline.add(source, tick)
            expected = intervals.forecasts[0]
            stuck = math.isfinite(learned) and self._flatline.update(learned)
            self._learn(math.nan if stuck else learned, channels, alerts, stamp)
            if stuck:
                status = "flatline"
            elif math.isnan(self.forecaster.latest):
                status = "warming_up" if self.events and index == 0 else "missing"
                if math.isfinite(learned):
                    note = "far outside the range seen so far, so taken as missing"
            else:
                status = "ok" if math.isfinite(sum(intervals.lower)) else "warming_up"
        assert status is not None
        self.late += status == "late"
        forecast, lower, upper = intervals.forecasts[:], intervals.lower[:], intervals.upper[:]
        if self.events:
            value = learned
            forecast, lower, upper = ([max(wait, 0.0) for wait in each] for each in (forecast, lower, upper))
        rho, mae, rmse, skill = self._skill.scores
        return Step(
            index,
            stamp,
            value,
            status,
            expected,
            forecast,
            lower,
            upper,
            clock.targets(stamp, forecast),
            rho,
            mae,
            rmse,
            skill,
            list(watch.jacobian),
            watch.jacobian_drift,
            watch.eigenvalue,
            watch.instability,
            watch.regime,
            alerts,
            gap,
            learned if clock.averaging else math.nan,
            note,
        )

    def replay(self, data: Any, X: Any = None, *, target: Any = None, time: Any = None) -> pd.DataFrame:
        """Take many readings, exactly as `update` would, and return a row for each.

        Parameters
        ----------
        data
            Values, a Series, or a DataFrame whose numeric columns other than the target are channels.
        X
            Other channels, in any form that a forecaster's `learn_many` takes.
        target
            The DataFrame's column to forecast, where it has several.
        time
            The times, or the name of their column. By default a datetime index or a time column is used
            if there is one; False makes every row one step.

        Returns
        -------
        DataFrame
            The fields of `Step` as columns.
        """
        readings = frames.readings(data, X, target, time, self.events)
        return frames.table([self.update(*reading) for reading in readings])

    def replace_forecaster(self, forecaster: Forecaster, horizon: int) -> None:
        """Go on with a new forecaster and horizon. It first learns all that the old one remembers."""
        require_integer("horizon", horizon, 1, MAX_TUNED_HORIZON)
        intervals, lessons = Intervals(int(horizon), self.level), list(self.forecaster.recall())
        for left, (skipped, y, x) in zip(range(len(lessons), 0, -1), lessons, strict=True):
            if skipped:
                forecaster.skip(skipped)
                intervals.skip(skipped)
            forecaster.learn_one(y, x)
            if left <= _CALIBRATION:
                intervals.update(forecaster.latest, *forecaster.predict(horizon))
        self.forecaster, self.horizon, self._intervals = forecaster, int(horizon), intervals

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that the monitor remembers to `path`, atomically."""
        state.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        """Read a saved monitor, which continues exactly as the original would have.

        Raises
        ------
        StateError
            If the file is damaged, comes from a newer release, or holds no monitor.
        """
        return state.load(path, cls)

    def _read_channels(self, x: Mapping[Any, Any]) -> Channels:
        """Refuse now what the forecaster would refuse later, when the clock has already moved."""
        if not hasattr(x, "items"):
            raise ValueError(f"x must map channel names to values; got {x!r:.60}")
        channels = {name: each if type(each) is float else as_number(each, name) for name, each in x.items()}
        if list(channels) != self._channel_names:
            names = list(dict.fromkeys([*self._channel_names, *channels]))
            check_names(names)
            self._channel_names = names
        return channels or None

    def _learn(self, value: float, channels: Channels, alerts: list[Alert], now: Time | None) -> None:
        """Take one step."""
        forecaster = self.forecaster
        forecaster.learn_one(value, channels)
        outcome = forecaster.latest
        self._skill.update(outcome, self._intervals.forecasts[0])
        for finding in self.watch.update(value if math.isfinite(value) else math.nan, channels):
            alerts.append(self._alert(finding, now))
            if finding.kind == "regime_shift":
                forecaster.begin_regime(self.watch.regime, finding.age)
                self._intervals.begin_regime()
        self._intervals.update(outcome, *forecaster.predict(self.horizon))

    def _pass_gap(self, steps: int, alerts: list[Alert], now: Time | None) -> None:
        self.gaps += 1
        if steps > _SHORT_GAP:
            for part in (self._timeline, self.forecaster, self.watch, self._intervals):
                part.skip(steps - 1)
            steps = 1
        for _ in range(steps):
            self._timeline.skip(1)
            self._learn(math.nan, None, alerts, now)

    def _alert(self, finding: Finding, now: Time | None) -> Alert:
        start, tick = self._timeline.find(finding.age)
        began = None if now is None or math.isnan(tick) else self.clock.time_of(tick, now)
        message = finding.message
        if start != self.count - 1:
            message += f" It began around {when(began, start)}."
        return Alert(finding.kind, self.count - 1, now, start, began, finding.evidence, message)

    def _convert_false_alarms(self) -> None:
        if step := self.clock.step_seconds:
            steps = max(1.0, self.false_alarm_seconds / step)
            if steps != self.watch.false_alarm_every:
                self.watch.false_alarm_every = steps
