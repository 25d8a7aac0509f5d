"""The settings of the service, from a TOML file and flags."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from edmstream.io.address import LOOPBACK, Address, Security
from edmstream.io.connect import feeds_itself
from edmstream.service import STATE
from edmstream.service.settings import Rules
from edmstream.times import seconds


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What ``docs/service.md`` lists under Settings."""

    state: str = STATE
    sources: list[str] = []
    sinks: list[str] = []
    metrics: str | None = None
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    max_streams: Annotated[int, Meta(ge=1)] = 20_000
    max_metric_streams: Annotated[int, Meta(ge=0)] = 1000
    max_results_mb: Annotated[float, Meta(ge=1, le=1e9)] = 1000.0
    idle_after: str = "1h"
    replay_within: str = "4s"
    defaults: dict[str, Any] = {}
    streams: dict[str, dict[str, Any]] = {}
    security: dict[str, Any] = {}

    @classmethod
    def read(cls, path: Path | None, flags: Mapping[str, Any], defaults: Mapping[str, Any]) -> Self:
        """The file's settings, overridden by `flags` and the per-stream `defaults` that were given."""
        try:
            keys = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
            config = msgspec.convert(_expand(keys), cls)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        merged = msgspec.structs.asdict(config) | dict(flags) | {"defaults": config.defaults | dict(defaults)}
        config = msgspec.convert(merged, cls)
        config.rules()
        Security.read(config.security)
        seconds(config.idle_after, "idle_after")
        seconds(config.replay_within, "replay_within")
        return config

    @property
    def folder(self) -> Path:
        """The state folder."""
        return Path(self.state)

    def rules(self) -> Rules:
        """The streams' settings."""
        return Rules(self.defaults, self.streams)

    def without_transports(self) -> Self:
        """The part that workers need, which is safe to store."""
        return msgspec.structs.replace(self, sources=[], sinks=[], metrics=None, security={})

    def addresses(self) -> tuple[list[Address], list[Address]]:
        """The sources and the sinks, checked against each other."""
        sources, sinks = ([*dict.fromkeys(map(Address.read, urls))] for urls in (self.sources, self.sinks))
        for source in sources:
            for sink in sinks:
                if feeds_itself(source, sink):
                    raise ValueError(
                        f"the sink {sink} is under the source {source}, so results would be read again"
                    )
        return sources, sinks

    def metrics_address(self) -> tuple[str, int] | None:
        """Where metrics are served: on loopback, unless a host is named."""
        if self.metrics is None:
            return None
        host, _, port = self.metrics.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"metrics must be HOST:PORT or a port, not {self.metrics!r}")
        return host.strip("[]") or LOOPBACK, int(port)


def _expand(keys: dict[str, Any]) -> dict[str, Any]:
    """Put the environment's values for ``${NAME}`` in the URLs."""

    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise ValueError(f"{found[1]} is not set in the environment")
        return os.environ[found[1]]

    for name in ("sources", "sinks"):
        if isinstance(urls := keys.get(name), list):
            keys[name] = [re.sub(r"\$\{(\w+)\}", value, url) if isinstance(url, str) else url for url in urls]
    return keys
