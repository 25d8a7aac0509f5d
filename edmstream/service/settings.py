"""What can be set for each stream, and the monitor that those settings make. No transport is known here."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

import edmstream
from edmstream.hold import HoldingClock
from edmstream.io.messages import MAX_OTHER_CHANNELS
from edmstream.times import seconds

if TYPE_CHECKING:
    from edmstream.forecast.base import Forecaster
    from edmstream.monitor import Monitor

_MODELS = {
    "auto": ("AutoEDM", ("horizon", "capacity")),
    "simplex": ("Simplex", ("E", "tau", "capacity")),
    "smap": ("SMap", ("E", "tau", "theta", "capacity")),
    "multiview": ("Multiview", ("E", "tau", "capacity")),
}


class StreamSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The settings of one stream.

    Parameters
    ----------
    model, E, tau, theta, capacity
        The forecaster. Without `model`, `theta` implies the S-map, and `E` or `tau` simplex.
    horizon, level, false_alarm_every, every, events
        As for `Monitor`.
    fill
        What a step without a reading holds: nothing, or the value before it. ``"hold"`` needs `every`.
    min, max
        The valid range. A value outside it is missing.
    field, time_field
        Where a device's own JSON keeps the value and the time, as in ``"data.flow"``.
    target, channels
        Group topics: ``NAME/target`` and each ``NAME/channel`` feed the one stream NAME. With `field` instead
        of `target`, the channels are further paths in the same JSON.
    silent_after
        How long a feed may be quiet before it counts as silent. None judges by its usual spacing.

    Examples
    --------
    >>> settings = StreamSettings.read({"horizon": 3, "max": 100})
    >>> len(settings.new_monitor().update(settings.screen(20.5)).forecast), settings.screen(999.0)
    (3, nan)
    """

    model: Literal["auto", "simplex", "smap", "multiview"] | None = None
    E: int | None = None
    tau: int | None = None
    theta: float | None = None
    capacity: int | None = None
    horizon: int = 1
    level: float = 0.9
    false_alarm_every: float | str = "30d"
    every: float | str | None = None
    events: bool = False
    fill: Literal["missing", "hold"] = "missing"
    min: float | None = None
    max: float | None = None
    field: str | None = None
    time_field: str | None = None
    target: str | None = None
    channels: tuple[str, ...] = ()
    silent_after: str | None = None

    @classmethod
    def read(cls, keys: Mapping[str, Any]) -> Self:
        """Settings from a table such as TOML's. A wrong key or type raises ValueError, which names it."""
        settings = msgspec.convert(keys, cls)
        for name in ("false_alarm_every", "every", "silent_after"):
            if isinstance(span := getattr(settings, name), str):
                seconds(span, name)
        if settings.fill == "hold" and settings.every is None:
            raise ValueError('fill = "hold" needs every, the step at which to repeat the value')
        if settings.min is not None and settings.max is not None and not settings.min <= settings.max:
            raise ValueError(f"min is {settings.min:g}, which is above max, {settings.max:g}")
        if settings.channels and not (settings.target or settings.field):
            raise ValueError("channels needs target, to group topics, or field, to read them from JSON")
        if len(settings.channels) > MAX_OTHER_CHANNELS:
            raise ValueError(f"channels has over {MAX_OTHER_CHANNELS} names")
        settings.recipe()
        return settings

    def recipe(self) -> tuple[str, dict[str, Any]]:
        """The forecaster's class name and arguments."""
        tuning = [name for name in ("E", "tau", "theta") if getattr(self, name) is not None]
        model = self.model or ("smap" if "theta" in tuning else "simplex" if tuning else "auto")
        kind, accepted = _MODELS[model]
        for name in tuning:
            if name not in accepted:
                raise ValueError(f"{name} does not apply to the model {model}")
        return kind, {name: getattr(self, name) for name in accepted if getattr(self, name) is not None}

    def new_forecaster(self) -> "Forecaster":
        """An untaught forecaster."""
        kind, arguments = self.recipe()
        forecaster: Forecaster = getattr(edmstream, kind)(**arguments)
        return forecaster

    def new_monitor(self) -> "Monitor":
        """An untaught monitor. The valid range is left to `screen`."""
        monitor = edmstream.Monitor(
            self.new_forecaster(),
            self.horizon,
            self.level,
            self.false_alarm_every,
            every=self.every,
            events=self.events,
        )
        if self.fill == "hold":
            monitor.clock = HoldingClock(self.every)
        return monitor

    def screen(self, value: float) -> float:
        """`value`, or NaN if it is outside the valid range."""
        below, above = self.min is not None and value < self.min, self.max is not None and value > self.max
        return math.nan if below or above else value


class Rules:
    """Default settings, and overrides for the streams whose names match a pattern.

    Patterns are the shell's, and every one that matches applies, in order.

    Examples
    --------
    >>> rules = Rules({"horizon": 2}, {"pump-*": {"every": "1min"}, "*-7": {"horizon": 6}})
    >>> rules.settings("pump-7").horizon, rules.settings("pump-7").every, rules.settings("fan").horizon
    (6, '1min', 2)
    """

    def __init__(
        self,
        defaults: Mapping[str, Any] | None = None,
        overrides: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.defaults = dict(defaults or {})
        self.overrides = {pattern: dict(keys) for pattern, keys in (overrides or {}).items()}
        self.each = [StreamSettings.read(self.defaults)]
        self._merged: dict[tuple[str, ...], StreamSettings] = {}
        for pattern in self.overrides:
            try:
                self.each.append(self.settings(pattern))
            except ValueError as error:
                raise ValueError(f"streams {pattern!r}: {error}") from None

    def settings(self, stream: str) -> StreamSettings:
        """The settings of the stream of this name."""
        patterns = tuple(each for each in self.overrides if stream == each or fnmatchcase(stream, each))
        if patterns not in self._merged:
            keys = dict(self.defaults)
            for pattern in patterns:
                keys |= self.overrides[pattern]
            self._merged[patterns] = StreamSettings.read(keys)
        return self._merged[patterns]
