"""Makes a monitor from the command line's settings, or checks a saved one against them."""

from collections.abc import Mapping
from typing import Any

from edmstream.monitor import FALSE_ALARM_EVERY, Monitor
from edmstream.service.settings import StreamSettings


def new_monitor(settings: Mapping[str, Any]) -> Monitor:
    """A monitor with the settings given, and the library's defaults for the rest."""
    keys: dict[str, Any] = {"false_alarm_every": FALSE_ALARM_EVERY, **settings}
    return StreamSettings(**keys).new_monitor()


def check_saved(saved: Monitor, settings: Mapping[str, Any], source: str) -> None:
    """Refuse a flag that contradicts `saved`, whose settings are the ones that count."""
    asked, kept = _summary(new_monitor(settings)), _summary(saved)
    for flag in settings:
        if asked[flag] != kept[flag]:
            raise ValueError(
                f"{source} was saved with a different --{flag.replace('_', '-')}: "
                "repeat its settings, or name a new state file"
            )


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
