import json
import os
import sys

import pytest
import zmq
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edmstream.cli import main
from tests.service.harness import Broker, Receiver, Serve, find_program, free_port, wait_for


@pytest.fixture
def program():
    """Finds an installed program. Without it a test is skipped by name, or under .ci/run fails."""

    def find(*names):
        if path := find_program(*names):
            return path
        return (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(
            f"{names[0]} is not installed"
        )

    return find


@pytest.fixture
def keep(request):
    """Ends a process or a server with the test."""

    def register(thing):
        request.addfinalizer(thing.kill)
        return thing

    return register


@pytest.fixture
def serve(keep, tmp_path):
    return lambda *flags, **options: keep(Serve(tmp_path, *flags, **options))


@pytest.fixture
def receiver(keep):
    return keep(Receiver())


@pytest.fixture
def broker(keep, program, tmp_path):
    program("mosquitto")
    return keep(Broker(tmp_path))


@pytest.fixture
def device(broker):
    """An MQTT client that can `deliver` messages, which waits until the broker has them all."""
    client = Client(CallbackAPIVersion.VERSION2)
    confirmed, published = [], []
    client.on_publish = lambda *_: confirmed.append(None)
    client.reconnect_delay_set(1, 1)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", broker.port)
    client.loop_start()

    def deliver(messages):
        for message in messages:
            wait_for(lambda: len(published) - len(confirmed) < 500)
            body = {key: value for key, value in message.items() if key != "stream"}
            published.append(client.publish(message["stream"], json.dumps(body), qos=1))
        wait_for(lambda: len(confirmed) >= len(published))

    client.deliver = deliver
    yield client
    client.disconnect()
    client.loop_stop()


@pytest.fixture
def context():
    context = zmq.Context()
    context.linger, context.rcvtimeo, context.sndtimeo = 0, 120_000, 120_000
    yield context
    context.destroy(linger=0)


@pytest.fixture
def pusher(context):
    """A PUSH socket, and the `url` at which a service would receive from it."""

    class Pusher:
        socket, port = context.socket(zmq.PUSH), free_port()
        socket.connect(f"tcp://127.0.0.1:{port}")
        url = f"zmq-pull://127.0.0.1:{port}"

        def push(self, messages):
            for start in range(0, len(messages), 100):
                self.socket.send_json(messages[start : start + 100])

    return Pusher()


@pytest.fixture
def edmstream(capfd, monkeypatch, tmp_path):
    """Runs a command that ends by itself, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["edmstream", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return (ending.value.code or 0, *capfd.readouterr())

    return run
