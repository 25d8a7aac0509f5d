"""``edmstream serve``: many live feeds from a message bus."""

import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from typer import Option

from edmstream.cli import options
from edmstream.cli.options import number_or_duration
from edmstream.cli.terminal import say
from edmstream.service import STATE

_COMPLAIN_EVERY = 10.0


def serve(
    source: Annotated[
        list[str] | None,
        Option(metavar="URL", help="zmq-pull://, zmq-sub://, mqtt://, mqtts:// or -; may be repeated."),
    ] = None,
    sink: Annotated[
        list[str] | None,
        Option(
            metavar="URL|FILE",
            help="zmq-pub://, zmq-push://, mqtt://, a file, -, or an http(s):// webhook for alerts; may be "
            "repeated.  [default: -, unless there are metrics]",
        ),
    ] = None,
    state: Annotated[
        str | None, Option(metavar="DIR", help=f"The folder that keeps the streams.  [default: {STATE}]")
    ] = None,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="TOML settings; flags override them.")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes that share the streams.")
    ] = None,
    horizon: options.Horizon = None,
    level: options.Level = None,
    false_alarm_every: Annotated[
        str | None, Option(metavar="SPAN", help="Readings or a duration, for each stream.  [default: 30d]")
    ] = None,
    every: Annotated[
        str | None, Option(metavar="STEP", help="The step; readings without a time are placed by arrival.")
    ] = None,
    field: Annotated[
        str | None, Option(metavar="PATH", help="Where devices' own JSON keeps the value, as in data.flow.")
    ] = None,
    model: options.Model = None,
    E: options.Dimension = None,
    tau: options.Delay = None,
    theta: options.Theta = None,
) -> None:
    """Monitor many live feeds from a message bus, durably.

    A message is {"stream": "pump-7", "value": 3.2}, with time, seq and x if you have them.
    """
    import msgspec

    from edmstream.service.config import Config
    from edmstream.service.server import Service

    defaults = _given(horizon=horizon, level=level, field=field, model=model, E=E, tau=tau, theta=theta)
    for name, text in _given(false_alarm_every=false_alarm_every, every=every).items():
        defaults[name] = number_or_duration(text)
    flags = _given(sources=source or None, sinks=sink or None, state=state, metrics=metrics, workers=workers)
    settings = Config.read(config, flags, defaults)
    if not settings.sources:
        raise ValueError("name a source, as in --source zmq-pull://127.0.0.1:5555 or --source -")
    if not settings.sinks and not settings.metrics:
        settings = msgspec.structs.replace(settings, sinks=["-"])
    service = Service(settings)

    def drain(*_: object) -> None:
        service.stop()
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # as safe as any other sudden end

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGINT, drain)
    sys.setswitchinterval(0.0005)  # or a scrape would hold up each reading many times over
    log_to_terminal()
    service.run()


def log_to_terminal() -> None:
    """Have the service's and the transports' messages said on standard error."""
    logger = logging.getLogger("edmstream")
    logger.handlers, logger.propagate = [_Complaints()], False
    logger.setLevel(logging.INFO)


class _Complaints(logging.Handler):
    """Says each `kind` of message at most once in ten seconds, so that a flood cannot fill a disk."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[object, tuple[float, int]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        kind, now = getattr(record, "kind", None), monotonic()
        quiet_until, unsaid = self._kinds.get(kind, (0.0, 0))
        if kind and now < quiet_until:
            self._kinds[kind] = (quiet_until, unsaid + 1)
            return
        self._kinds[kind] = (now + _COMPLAIN_EVERY, 0)
        with suppress(OSError):
            say(record.getMessage()[:1000] + f" ({unsaid:,} more like this were not shown)" * bool(unsaid))


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
