"""Makes a monitor from the command line's settings, or checks a saved one against them."""

from dataclasses import dataclass
from typing import Any

from edmstream.cli.options import number_or_duration
from edmstream.monitor import FALSE_ALARM_EVERY, Monitor
from edmstream.service.settings import StreamSettings


@dataclass
class Settings:
    """The flags that shape a monitor. None is a flag not given."""

    model: str | None = None
    E: int | None = None
    tau: int | None = None
    theta: float | None = None
    horizon: int | None = None
    level: float | None = None
    false_alarm_every: str | None = None
    every: str | None = None
    events: bool = False

    def new_monitor(self) -> Monitor:
        """A monitor with these settings, and the library's defaults for the rest."""
        keys: dict[str, Any] = {"false_alarm_every": FALSE_ALARM_EVERY, **self._given(*vars(self))}
        for name, text in self._given("false_alarm_every", "every").items():
            keys[name] = number_or_duration(text)
        return StreamSettings(**keys).new_monitor()

    def check(self, saved: Monitor, source: str) -> None:
        """Refuse a flag that contradicts `saved`, whose settings are the ones that count."""
        asked, kept = _summary(self.new_monitor()), _summary(saved)
        for flag in self._given(*asked):
            if asked[flag] != kept[flag]:
                raise ValueError(
                    f"{source} was saved with a different --{flag.replace('_', '-')}: "
                    "repeat its settings, or name a new state file"
                )

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def _summary(monitor: Monitor) -> dict[str, Any]:
    return {
        "model": type(monitor.forecaster),
        **{name: getattr(monitor.forecaster, name, None) for name in ("E", "tau", "theta")},
        "horizon": monitor.horizon,
        "level": monitor.level,
        "false_alarm_every": monitor.false_alarm_seconds or -monitor.watch.false_alarm_every,
        "every": monitor.clock.every,
        "events": monitor.events,
    }
