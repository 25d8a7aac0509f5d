"""ZeroMQ sources and sinks. PULL and PUB bind; SUB and PUSH connect."""

import json
import socket as sockets
from collections.abc import Callable, Iterable
from threading import Event
from time import monotonic, sleep

import zmq

from edmstream.io.address import Address, Security
from edmstream.io.messages import MAX_BYTES, Message
from edmstream.io.transport import Offer, Sink, Source

# XPUB is PUB to its subscribers, but tells when one has joined, and can wait where PUB would drop.
_TYPES = {"zmq-pull": zmq.PULL, "zmq-sub": zmq.SUB, "zmq-push": zmq.PUSH, "zmq-pub": zmq.XPUB}
_DRAIN_SECONDS = 2.0
_SUBSCRIBER_SECONDS = 2.0


class ZeroMQSource(Source):
    """A message is a payload, a topic frame and a payload, or on SUB a topic, a space and a payload."""

    def __init__(self, address: Address, security: Security) -> None:
        self._link = _Link(address, security)
        self._subscribes = address.scheme == "zmq-sub"

    def run(self, offer: Offer, stopping: Event) -> None:
        socket = self._link.socket
        try:
            while not stopping.is_set():
                if socket.poll(100):
                    offer(messages := self._receive(), None)
                    if len(messages) < 20:
                        sleep(0.001)  # waking for each message of a steady feed costs more than reading it
            # The sender takes whatever has reached this side as delivered.
            deadline = monotonic() + _DRAIN_SECONDS
            while monotonic() < deadline and socket.poll(100):
                offer(self._receive(), None)
        finally:
            self._link.close()

    def _receive(self) -> list[Message]:
        messages: list[Message] = []
        size = 0
        while len(messages) < 500 and size < MAX_BYTES:
            try:
                topic, frame = b"", self._link.socket.recv(zmq.NOBLOCK, copy=False)
            except zmq.Again:
                break
            while frame.more:
                topic, frame = topic or frame.bytes, self._link.socket.recv(copy=False)
            payload = frame.bytes
            if self._subscribes and not topic and not payload.lstrip().startswith((b"{", b"[")):
                topic, _, payload = payload.partition(b" ")
            messages.append(Message(topic.decode(errors="replace") or None, payload))
            size += len(payload)
        return messages


class ZeroMQSink(Sink):
    """Sends each line as one frame. If the URL has a path, a frame of it and the stream's name goes first."""

    def __init__(self, address: Address, security: Security) -> None:
        self._link = _Link(address, security)
        self._prefix = address.path
        self._publishes = address.scheme == "zmq-pub"
        self._opened = monotonic()
        self._last: zmq.MessageTracker | None = None

    def wait_for_receiver(self) -> None:
        self._link.socket.poll(None, zmq.POLLIN if self._publishes else zmq.POLLOUT)

    def send(self, lines: bytes) -> None:
        socket = self._link.socket
        if self._publishes:
            # After a restart, subscribers take a moment to come back.
            patience = max(0, int(1000 * (self._opened + _SUBSCRIBER_SECONDS - monotonic())))
            while socket.poll(patience):
                socket.recv()
                patience, self._opened = 200 if patience else 0, 0.0
        frames = lines.splitlines()
        for number, line in enumerate(frames, 1):
            if self._prefix:
                socket.send_string(self._prefix + json.loads(line)["stream"], zmq.SNDMORE)
            if number < len(frames):
                socket.send(line)
            else:
                self._last = socket.send(zmq.Frame(line, copy=False, track=True), copy=False, track=True)

    def confirm(self) -> int:
        if self._last:
            self._last.wait()  # until the frame has left ZeroMQ's queue, which dies with this process
        return 0

    def close(self) -> None:
        self._link.close(linger=2000)


class _Link:
    """A socket with a context of its own, and with CURVE if keys are set."""

    def __init__(self, address: Address, security: Security) -> None:
        self._context = zmq.Context()
        self._stop_authenticator: Callable[[], None] = lambda: None
        socket = self.socket = self._context.socket(_TYPES[address.scheme])
        socket.linger, socket.tcp_keepalive, socket.tcp_keepalive_idle = 0, 1, 60
        socket.ipv6 = ":" in address.host
        if address.scheme == "zmq-pull":
            # Past this the sender is cut off uncounted. A connecting socket would never recover, so has none.
            socket.maxmsgsize = 16 * MAX_BYTES
        elif address.scheme == "zmq-sub":
            socket.subscribe(address.path)
        elif address.scheme == "zmq-push":
            socket.immediate = 1  # queue nothing in memory for a receiver that is not there
        else:
            socket.setsockopt(zmq.XPUB_NODROP, 1)
        try:
            if address.scheme in ("zmq-pull", "zmq-pub"):
                self._guard(security)
                named = address.host != "*" and ":" not in address.host  # bind takes no host names
                host = sockets.gethostbyname(address.host) if named else address.host
                socket.bind(f"tcp://{address._replace(host=host).endpoint}")
            else:
                self._identify(security)
                socket.connect(f"tcp://{address.endpoint}")
        except (zmq.ZMQError, OSError, ValueError) as error:
            self.close()
            raise ValueError(f"{address}: {error}") from None

    def close(self, linger: int = 0) -> None:
        self.socket.close(linger)
        self._stop_authenticator()
        self._context.term()

    def _guard(self, security: Security) -> None:
        if not security.curve_secret_key and not security.curve_clients:
            return
        if not security.curve_secret_key or not security.curve_clients:
            raise ValueError("CURVE needs both EDMSTREAM_CURVE_SECRET_KEY and curve_clients")
        from zmq.auth.thread import ThreadAuthenticator

        self.socket.curve_secretkey = _key(security.curve_secret_key, "EDMSTREAM_CURVE_SECRET_KEY")
        self.socket.curve_server = True
        clients = _Clients(security.curve_clients)
        # Without an authenticator, CURVE would admit any client key.
        authenticator = ThreadAuthenticator(self._context)
        authenticator.start()
        authenticator.configure_curve_callback("*", clients)
        self._stop_authenticator = authenticator.stop

    def _identify(self, security: Security) -> None:
        if not security.curve_server_key:
            if security.curve_secret_key and not security.curve_clients:
                raise ValueError("CURVE needs curve_server_key, the public key of the other side")
            return
        secret = _key(security.curve_secret_key or "", "EDMSTREAM_CURVE_SECRET_KEY")
        self.socket.curve_secretkey, self.socket.curve_publickey = secret, zmq.curve_public(secret)
        self.socket.curve_serverkey = _key(security.curve_server_key, "curve_server_key")


class _Clients:
    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = {_key(key, "each of curve_clients") for key in keys}

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


def _key(text: str, name: str) -> bytes:
    if len(text) != 40 or not text.isascii():
        raise ValueError(f"{name} must be a key of 40 characters, as zmq.curve_keypair() makes")
    return text.encode()
