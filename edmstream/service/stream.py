"""One stream of the service: a monitor, and what a live feed needs around it.

Its state follows from the logged entries alone, so replaying them after a crash gives the same results.
"""

import hashlib
import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import msgspec

from edmstream.service.records import Entry, Summary
from edmstream.service.repeats import Repeats
from edmstream.service.settings import StreamSettings
from edmstream.state import Stateful
from edmstream.step import Alert, Step
from edmstream.times import Time, as_time, epoch_units, seconds

_CHANNEL_LIFE = 10  # steps for which a grouped topic's value stands, unless values are held
_SKILL_SECONDS, _SKILL_READINGS = 86_400.0, 2000  # the usual skill remembers the longer of these
_REVIEW_EVERY = 16  # readings
_FIRST_HOUR = 3600.0
_QUIET, _QUIET_ON_CHANGE = 900.0, 86_400.0
_EARLIEST_EPOCH = 1e8  # smaller numbers are a device's own count, not a date


class SentAlert(Alert, frozen=True):
    """An alert with an `id` that is the same if it is sent again. `returning` marks a regime seen before."""

    id: str
    returning: bool


class Stream(Stateful):
    """A named monitor that drops repeats, joins grouped topics and places unstamped readings.

    Attributes
    ----------
    position
        The last batch of the log that is part of this state.
    """

    _derived = ("settings", "_silent_after")

    def __init__(self, name: str, settings: StreamSettings, resets: int = 0) -> None:
        self.name, self.resets, self.position = name, resets, 0
        self.monitor = settings.new_monitor()
        self.summary = Summary()
        self._repeats: dict[str | None, Repeats] = {}
        self._channels: dict[str, tuple[float, int]] = {}
        self._like: str | float | None = None  # a time in the form that the clock has
        self._placed = 0.0
        self._first_seen = self._spacing = math.nan
        self._arrivals = self._newest_regime = 0
        self._use(settings)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"summary": msgspec.structs.asdict(self.summary)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"summary": Summary(**state["summary"])})
        self._use(msgspec.json.decode(self._keys, type=StreamSettings))

    def adopt(self, settings: StreamSettings) -> None:
        """Go on under `settings`, keeping the history."""
        before, monitor = self.settings, self.monitor
        if settings == before:
            return
        new = settings.new_monitor()
        monitor.level, monitor.events = new.level, new.events
        monitor.false_alarm_seconds = new.false_alarm_seconds
        if not new.false_alarm_seconds:
            monitor.watch.false_alarm_every = new.watch.false_alarm_every
        if (before.every, before.events, before.fill) != (settings.every, settings.events, settings.fill):
            if before.events == settings.events:
                new.clock.take_over(monitor.clock)
            monitor.clock = new.clock
        if (before.recipe(), before.horizon) != (settings.recipe(), settings.horizon):
            monitor.replace_forecaster(new.forecaster, new.horizon)
        self._use(settings)

    def take(self, entry: Entry, counts: Counter[str], now: float) -> Step | None:
        """Learn a reading, and return its result unless it was a repeat or another channel's."""
        time, summary = None if entry.time is None else as_time(entry.time), self.summary
        if entry.seq is not None or time is not None:
            repeats = self._repeats.get(entry.channel) or self._repeats.setdefault(entry.channel, Repeats())
            if not repeats.is_new(entry.seq, None if time is None else _moment(time), (entry.value, entry.x)):
                summary.repeats += 1
                counts["repeats"] += 1
                return None
            if repeats.missed or repeats.restarted:
                summary.missed += repeats.missed
                summary.restarts += repeats.restarted
                counts.update(missed=repeats.missed, restarts=int(repeats.restarted))
        if entry.channel is not None:
            self._channels[entry.channel] = (entry.value, self.monitor.count)
            return None
        self._note_arrival(entry.arrival)
        if time is None and (self.settings.every or self.settings.events):
            self._placed = max(entry.arrival, self._placed + 1e-5)  # a batch shares one arrival
            time = datetime.fromtimestamp(self._placed, UTC)
        elif time is None and self._arrivals % _REVIEW_EVERY == 1:
            self._pace_false_alarms()
        step = self._update(entry, None if time is None else self._in_form(time))
        if step.alerts:
            step.alerts = [self._identify(step, number, now) for number in range(len(step.alerts))]
        if step.regime > self._newest_regime:
            self._newest_regime = step.regime
        return step

    def backfill(self, entry: Entry) -> None:
        """Learn a past reading, unless the stream has gone beyond it. Its alerts are old news."""
        time = as_time(entry.time)
        time = None if time is None else self._in_form(time)
        if time is not None and self.monitor.clock.has_passed(time):
            return
        if entry.channel is not None:
            self._channels[entry.channel] = (entry.value, self.monitor.count)
        else:
            self._newest_regime = max(self._newest_regime, self._update(entry, time).regime)
            self.summary.backfilled += 1

    def _use(self, settings: StreamSettings) -> None:
        self.settings, self._keys = settings, msgspec.json.encode(settings).decode()
        self._silent_after = settings.silent_after and seconds(settings.silent_after, "silent_after")

    def _update(self, entry: Entry, time: Time | None) -> Step:
        x, summary = entry.x, self.summary
        if self._channels:
            oldest = 0 if self.settings.fill == "hold" else self.monitor.count - _CHANNEL_LIFE
            x = {name: value for name, (value, at) in self._channels.items() if at >= oldest} | (x or {})
        step = self.monitor.update(entry.value, x, time)
        summary.readings, summary.status, summary.regime = step.index + 1, step.status, step.regime
        summary.skill, summary.drift, summary.instability = step.skill, step.jacobian_drift, step.instability
        if step.index % _REVIEW_EVERY == 0 and step.skill == step.skill:
            skill, usual = max(step.skill, 0.0), summary.usual_skill
            memory = max(_SKILL_READINGS, _SKILL_SECONDS / self._spacing if self._spacing > 0 else 0)
            rate = _REVIEW_EVERY / min(summary.readings + _REVIEW_EVERY, memory)
            summary.usual_skill = usual + rate * (skill - usual) if usual == usual else skill
        return step

    def _note_arrival(self, arrival: float) -> None:
        summary, settings = self.summary, self.settings
        self._arrivals += 1
        if self._arrivals == 1:
            self._first_seen = arrival
        elif (wait := arrival - summary.last_seen) > 0:
            usual = self._spacing if self._spacing > 0 else wait
            self._spacing = usual + (min(wait, 10 * usual) - usual) / min(self._arrivals, 20)
        summary.last_seen = arrival
        regular = self._spacing > 0 and settings.fill != "hold" and not settings.events
        least = _QUIET if regular else _QUIET_ON_CHANGE
        summary.silent_after = self._silent_after or max(least, 10 * self._spacing)

    def _pace_false_alarms(self) -> None:
        """Turn a duration into readings where only arrivals tell the rate.

        The first hour counts as a reading a second, so a replay's alerts do not depend on its speed.
        """
        monitor, age = self.monitor, self.summary.last_seen - self._first_seen
        if monitor.false_alarm_seconds and not monitor.clock.step_seconds:
            spacing = 2.0 ** round(math.log2(age / self._arrivals)) if age > _FIRST_HOUR else 1.0
            readings = max(1.0, monitor.false_alarm_seconds / spacing)
            if readings != monitor.watch.false_alarm_every:
                monitor.watch.false_alarm_every = readings

    def _in_form(self, time: Time) -> Time:
        """`time` in the form of the stream's first, since a backfill, a device and arrivals may differ."""
        if self._like is None:
            self._like = time.isoformat() if isinstance(time, datetime) else time
        like = self._like
        if not isinstance(like, str):
            alike = not isinstance(time, datetime) and epoch_units(time) == epoch_units(like)
            if alike or like < _EARLIEST_EPOCH or _moment(time) < _EARLIEST_EPOCH:
                return time
            return _moment(time) * epoch_units(like)
        naive = datetime.fromisoformat(like).tzinfo is None
        if (time.tzinfo is None) == naive if isinstance(time, datetime) else time < _EARLIEST_EPOCH:
            return time
        moment = time.timestamp() if isinstance(time, datetime) else _moment(time)
        return datetime.fromtimestamp(moment, None if naive else UTC)

    def _identify(self, step: Step, number: int, now: float) -> SentAlert:
        alert, summary = step.alerts[number], self.summary
        returning = alert.kind == "regime_shift" and step.regime <= self._newest_regime
        summary.alerts[alert.kind] = summary.alerts.get(alert.kind, 0) + 1
        summary.raised["regime_return" if returning else alert.kind] = now
        facts = (self.name, self.resets, step.index, step.time, step.value, alert.kind, number)
        key = hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:32]
        return SentAlert(**msgspec.structs.asdict(alert), id=key, returning=returning)


def _moment(time: Time) -> float:
    """Seconds since 1970, with a time that has no offset taken as UTC, so that no zone rule can fail."""
    if not isinstance(time, datetime):
        return time / epoch_units(time)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
