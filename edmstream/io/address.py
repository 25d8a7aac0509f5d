"""The URLs of sources and sinks, and the credentials that go with them."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import msgspec

LOOPBACK = "127.0.0.1"

_PORTS = {"mqtt": 1883, "mqtts": 8883, "http": 80, "https": 443}
_ZEROMQ = ("zmq-pull", "zmq-sub", "zmq-pub", "zmq-push")
# urlsplit would drop MQTT's # wildcard as a fragment.
_URL = re.compile(
    r"(?:(?P<user>[^:/]*)(?::(?P<password>[^/]*))?@)?(?P<host>\[[0-9a-fA-F:.]+\]|[\w.*-]*)"
    r"(?::(?P<port>\d{1,5}))?(?:/(?P<path>.*))?"
)
_SECRETS = ("curve_secret_key", "mqtt_password", "webhook_token")


class Address(NamedTuple):
    """A URL in parts. A file has the scheme ``file``, and standard input or output the path ``-``.

    Examples
    --------
    >>> str(Address.read("mqtt://operator:secret@broker/plant/#"))
    'mqtt://broker:1883/plant/#'
    """

    scheme: str
    host: str = ""
    port: int = 0
    path: str = ""
    user: str | None = None
    password: str | None = None

    @classmethod
    def read(cls, url: str) -> "Address":
        """The parts of `url`. Errors do not repeat it, since it may hold a secret."""
        scheme, separator, rest = url.partition("://")
        if not separator or scheme == "file":
            path = rest if separator else url
            return cls("file", path=path if path == "-" else os.path.abspath(path))
        if scheme not in (*_PORTS, *_ZEROMQ):
            raise ValueError(f"{scheme[:20]}:// is not one of {', '.join((*_ZEROMQ, *_PORTS))}")
        parts = _URL.fullmatch(rest)
        port = int(parts["port"] or _PORTS.get(scheme, 0)) if parts else 0
        if not parts or not 0 < port < 65536:
            raise ValueError(f"a {scheme} URL has the form {scheme}://host:port")
        user, password = (parts[name] and unquote(parts[name]) for name in ("user", "password"))
        return cls(scheme, parts["host"].strip("[]") or LOOPBACK, port, parts["path"] or "", user, password)

    @property
    def is_webhook(self) -> bool:
        """Whether this is HTTP, which is sent alerts only."""
        return self.scheme.startswith("http")

    @property
    def endpoint(self) -> str:
        """``host:port``."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        """The URL without its password, or a webhook's path, which is often the secret."""
        if self.scheme == "file":
            return self.path
        path = f"/{self.path}" if self.path and not self.is_webhook else ""
        return f"{self.scheme}://{self.endpoint}{path}"


class Security(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Keys, passwords and certificates. Each may be set by ``EDMSTREAM_`` and its name in capitals."""

    curve_secret_key: str | None = None
    curve_server_key: str | None = None
    curve_clients: tuple[str, ...] = ()
    mqtt_username: str | None = None
    mqtt_password: str | None = None
    mqtt_ca_file: str | None = None
    mqtt_cert_file: str | None = None
    mqtt_key_file: str | None = None
    webhook_token: str | None = None

    @classmethod
    def read(cls, keys: Mapping[str, Any]) -> Self:
        """The settings in `keys` and the environment. Secrets are taken from the environment only."""
        merged = dict(keys)
        for name in cls.__struct_fields__:
            variable = f"EDMSTREAM_{name.upper()}"
            if name in keys and name in _SECRETS:
                raise ValueError(f"{name} is a secret: set {variable} in the environment instead")
            if text := os.environ.get(variable):
                merged[name] = text.replace(",", " ").split() if name == "curve_clients" else text
        return msgspec.convert(merged, cls)

    def __repr__(self) -> str:
        return "Security(...)"
