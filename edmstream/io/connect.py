"""Opens the source or sink that an address names. Each transport's library is imported only if needed."""

import socket
from contextlib import suppress

from edmstream.io.address import Address, Security
from edmstream.io.lines import FileSink, StandardInput, StandardOutput
from edmstream.io.transport import Sink, Source


def open_source(address: Address, security: Security, identity: str) -> Source:
    """The source at `address`. A broker keeps messages for `identity` while it is away."""
    if address.scheme in ("zmq-pull", "zmq-sub"):
        from edmstream.io.zeromq import ZeroMQSource

        return ZeroMQSource(address, security)
    if address.scheme in ("mqtt", "mqtts"):
        from edmstream.io.mqtt import MQTTSource

        return MQTTSource(address, security, identity)
    if str(address) == "-":
        return StandardInput()
    hint = "; to replay a file, use `edmstream send`" if address.scheme == "file" else ""
    raise ValueError(f"{address} cannot be a source: give zmq-pull://, zmq-sub://, mqtt:// or -{hint}")


def open_sink(address: Address, security: Security) -> Sink:
    """The sink at `address`."""
    if address.scheme in ("zmq-push", "zmq-pub"):
        from edmstream.io.zeromq import ZeroMQSink

        return ZeroMQSink(address, security)
    if address.scheme in ("mqtt", "mqtts"):
        from edmstream.io.mqtt import MQTTSink

        return MQTTSink(address, security)
    if address.is_webhook:
        from edmstream.io.webhook import Webhook

        return Webhook(address, security)
    if address.scheme == "file":
        return StandardOutput() if address.path == "-" else FileSink(address.path)
    raise ValueError(f"{address} receives: to send, give zmq-push://, zmq-pub:// or mqtt://")


def feeds_itself(source: Address, sink: Address) -> bool:
    """Whether what is sent to `sink` would come back from `source`.

    Examples
    --------
    >>> source = Address.read("mqtt://127.0.0.1/plant/#")
    >>> [feeds_itself(source, Address.read(f"mqtt://127.0.0.1/{topic}")) for topic in ("plant/out", "out")]
    [True, False]
    """
    if source.scheme.startswith("mqtt") and sink.scheme.startswith("mqtt"):
        # One broker often has two ports, for plain and encrypted connections.
        same_port = source.port == sink.port or source.scheme != sink.scheme
        return same_port and _overlap(source.path, sink.path) and _same_host(source, sink)
    paired = (source.scheme, sink.scheme) in (("zmq-pull", "zmq-push"), ("zmq-sub", "zmq-pub"))
    return paired and source.port == sink.port and _same_host(source, sink)


def _overlap(wildcard: str, topic: str) -> bool:
    wanted, levels = wildcard.split("/"), topic.split("/")
    if wanted[0] == "$share":
        wanted = wanted[2:]
    for number, want in enumerate(wanted):
        if want == "#" or (number < len(levels) and "{stream}" in levels[number]):
            return True
        if number == len(levels) or want not in ("+", levels[number]):
            return False
    return len(wanted) == len(levels)


def _same_host(one: Address, other: Address) -> bool:
    def aliases(host: str) -> set[object]:
        with suppress(OSError, UnicodeError):
            local = host in ("*", "0.0.0.0", "::")
            return {host, *(found[4][0] for found in socket.getaddrinfo(None if local else host, 1))}
        return {host}

    return one.host == other.host or bool(aliases(one.host) & aliases(other.host))
