"""MQTT 3.1.1 sources and sinks, at QoS 1."""

import hashlib
import json
import logging
import re
import socket
import sys
from functools import partial
from threading import Condition, Event
from typing import Any
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edmstream.io.address import Address, Security
from edmstream.io.messages import Message
from edmstream.io.transport import Offer, Sink, Source

_WILDCARD = re.compile(r"((\+|[^/+#]*)/)*(#|\+|[^/+#]*)")
# Wildcards, and the code points for which a broker may drop the connection.
_UNSAFE = re.compile(
    r"[%+#\x00-\x1f\x7f-\x9f\ufdd0-\ufdef"
    + "".join(chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
    + "]"
)
_MOST_LEVELS = 64
_UNCONFIRMED = 500

_log = logging.getLogger(__name__)


class _Connection:
    """A client that keeps reconnecting, and says when it cannot."""

    def __init__(self, address: Address, security: Security, name: str = "") -> None:
        self.address, self.connected = address, False
        self.number = 0  # rises whenever the connection ends
        self._troubled = self._closing = False
        client = self.client = Client(
            CallbackAPIVersion.VERSION2, name, clean_session=not name, manual_ack=True
        )
        user, password = address.user or security.mqtt_username, address.password or security.mqtt_password
        if password and not user:
            raise ValueError(f"{address}: a password needs mqtt_username")
        if user:
            client.username_pw_set(user, password)
        files = (security.mqtt_ca_file, security.mqtt_cert_file, security.mqtt_key_file)
        if address.scheme == "mqtts":
            try:
                client.tls_set(*files)
            except OSError as error:
                raise ValueError(f"cannot load {', '.join(filter(None, files))}: {error}") from None
        elif any(files):
            raise ValueError(f"{address} is not encrypted, though certificates are set: use mqtts://")
        client.reconnect_delay_set(1, 4)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_connect_fail = lambda *_: self._complain(f"cannot connect ({sys.exception()})")

    def start(self) -> None:
        self.client.connect_async(self.address.host, self.address.port)
        self.client.loop_start()

    def close(self) -> None:
        self._closing = True
        self.client.disconnect()
        if self.connected:
            self.client.loop_stop()

    def _joined(self) -> None:
        self.connected = True

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"the broker refused the connection ({reason})")
            return
        if self._troubled:
            _log.info("%s: connected", self.address)
        self._troubled = False
        # Acknowledgements are tiny, and the broker sends nothing more until it has them.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._joined()

    def _on_disconnect(self, *_: Any) -> None:
        self.number += 1
        self.connected = False
        if not self._closing and not self._troubled:
            self._complain("the connection was lost")

    def _complain(self, text: str) -> None:
        self._troubled = True
        _log.warning("%s: %s; retrying", self.address, text, extra={"kind": self.address})


class MQTTSource(_Connection, Source):
    """A persistent session, so the broker sends again whatever was not acknowledged."""

    def __init__(self, address: Address, security: Security, identity: str) -> None:
        if not address.path or not _WILDCARD.fullmatch(address.path):
            raise ValueError(f"{address} needs a topic, in which + and # are whole levels, as in plant/#")
        # 23 characters is the most that every broker must accept.
        name = "edmstream" + hashlib.sha256(f"{identity} {address.path}".encode()).hexdigest()[:14]
        super().__init__(address, security, name)
        self._failure: Exception | None = None

    def run(self, offer: Offer, stopping: Event) -> None:
        def on_message(client: Client, _: Any, message: MQTTMessage) -> None:
            if stopping.is_set() or self._failure:
                return
            try:  # an exception would end paho's thread silently
                acknowledge = partial(self._acknowledge, self.number, message.mid) if message.qos else None
                offer([Message(message.topic, bytes(message.payload), message.retain)], acknowledge)
            except Exception as error:
                self._failure = error

        self.client.on_message, self.client.on_subscribe = on_message, self._on_subscribe
        self.start()
        while not stopping.wait(0.2):
            if self._failure:
                raise self._failure

    def _joined(self) -> None:
        self.client.subscribe(self.address.path, qos=1)

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: Any, properties: Any) -> None:
        if reasons[0].is_failure:
            self._failure = ValueError(f"{self.address}: the broker refused the subscription")
        else:
            self.connected = True

    def _acknowledge(self, connection: int, mid: int) -> None:
        if connection == self.number:  # on a later connection, the same id may be another message's
            self.client.ack(mid, 1)


class MQTTSink(_Connection, Sink):
    """Publishes each line to the URL's topic, in which ``{stream}`` stands for the stream's name."""

    def __init__(self, address: Address, security: Security) -> None:
        if not address.path or "+" in address.path or "#" in address.path:
            raise ValueError(f"{address} needs a topic to publish to, without wildcards")
        super().__init__(address, security)
        self._unconfirmed = 0
        self._changed = Condition()
        self.client.max_inflight_messages_set(0)  # send bounds them
        self.client.on_publish = self._on_publish
        self.start()

    def wait_for_receiver(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.connected)

    def send(self, lines: bytes) -> None:
        for line in lines.splitlines():
            topic = self.address.path
            if "{stream}" in topic:
                name = _UNSAFE.sub(lambda unsafe: quote(unsafe[0]), json.loads(line)["stream"])
                topic = topic.replace("{stream}", "%2F".join(name.rsplit("/", _excess_levels(name))))
            with self._changed:
                self._changed.wait_for(lambda: self.connected and self._unconfirmed < _UNCONFIRMED)
                self._unconfirmed += 1
            self.client.publish(topic, line, qos=1)  # paho sends it again after a reconnection

    def confirm(self) -> int:
        with self._changed:
            self._changed.wait_for(lambda: not self._unconfirmed)
        return 0

    def _joined(self) -> None:
        with self._changed:
            self.connected = True
            self._changed.notify()

    def _on_publish(self, *_: Any) -> None:
        with self._changed:
            self._unconfirmed -= 1
            self._changed.notify()


def _excess_levels(name: str) -> int:
    """Brokers drop a client whose topic is too deep, which would stop every stream's results."""
    return max(0, name.count("/") - _MOST_LEVELS)
