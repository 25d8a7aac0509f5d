"""``edmstream serve``: many live feeds from a message bus."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from edmstream.cli import options
from edmstream.cli.options import given, span
from edmstream.cli.terminal import log_to_terminal
from edmstream.service import STATE


@options.grouped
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
    false_alarm_every: Annotated[
        str | None, Option(metavar="SPAN", help="Readings or a duration, for each stream.  [default: 30d]")
    ] = None,
    every: Annotated[
        str | None, Option(metavar="STEP", help="The step; readings without a time are placed by arrival.")
    ] = None,
    field: Annotated[
        str | None, Option(metavar="PATH", help="Where devices' own JSON keeps the value, as in data.flow.")
    ] = None,
    *,
    forecasting: options.ModelFlags,
) -> None:
    """Monitor many live feeds from a message bus, durably.

    A message is {"stream": "pump-7", "value": 3.2}, with time, seq and x if you have them.
    """
    import msgspec

    from edmstream.service.config import Config
    from edmstream.service.server import Service

    defaults = given(
        **vars(forecasting), field=field, false_alarm_every=span(false_alarm_every), every=span(every)
    )
    flags = given(sources=source or None, sinks=sink or None, state=state, metrics=metrics, workers=workers)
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
