"""Real processes on loopback, for the service's tests and benchmarks."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from prometheus_client.parser import text_string_to_metric_families

from edmstream.io.writers import json_line
from edmstream.service.records import Entry
from edmstream.service.settings import StreamSettings
from edmstream.service.stream import Stream

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
COMMAND = [sys.executable, "-m", "edmstream"]
PATIENCE = 120  # seconds; the first start on a machine compiles the kernels

_ports_given = set()
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_program(*names):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(Path(sys.executable).parent)])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def free_port():
    """A port below the range that outgoing connections take, so it stays free through a restart."""
    for port in range(10_000 + os.getpid() % 200 * 100, 32_000):
        with socket.socket() as probe, suppress(OSError):
            if port not in _ports_given:
                probe.bind(("127.0.0.1", port))
                _ports_given.add(port)
                return port
    raise OSError("no free port")


def wait_for(condition, about=None):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {about or condition}"
        time.sleep(0.02)
    return result


def get(port, path):
    """The status and body; 0 if nothing listens."""
    try:
        with _direct.open(f"http://127.0.0.1:{port}{path}", timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return 0, ""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def by_stream(lines):
    streams = defaultdict(list)
    for step in map(json.loads, lines):
        streams[step["stream"]].append(step)
    return dict(streams)


def unbroken(messages, **settings):
    """What each stream answers when nothing goes wrong, by name."""
    streams, lines = {}, []
    for message in messages:
        name = message["stream"]
        if name not in streams:
            streams[name] = Stream(name, StreamSettings.read(settings))
        step = streams[name].take(Entry(arrival=0.0, **message), Counter(), 0.0)
        lines.append(json_line(step, name))
    return by_stream(lines)


class Process:
    """A program whose standard error is kept in a file."""

    def __init__(self, command, folder, environment=None, **options):
        self.log = folder / f"{time.monotonic_ns()}.log"
        with self.log.open("wb") as log:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                stderr=log,
                env=os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {}),
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL} | options,
            )

    @property
    def said(self):
        return self.log.read_text()

    def wait(self):
        return self.popen.wait(PATIENCE)

    def stop(self):
        """SIGTERM to the whole group, as systemd sends it."""
        os.killpg(self.popen.pid, signal.SIGTERM)
        return self.wait()

    def kill(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()

    def wait_for(self, condition):
        def met():
            running, result = self.popen.poll() is None, condition()
            assert result or running, self.said
            return result

        try:
            return wait_for(met)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.said}") from None


class Serve(Process):
    """``edmstream serve``, with its state in ``folder/state``."""

    def __init__(self, folder, *flags, config="", port=None, **options):
        self.port = port or free_port()
        (folder / "settings.toml").write_text(config)
        standard = ["--state", "state", "--config", "settings.toml", "--metrics", self.port]
        super().__init__([*COMMAND, "serve", *standard, *flags], folder, **options)

    def ready(self):
        self.wait_for(lambda: get(self.port, "/readyz")[0] == 200 and "ready on" in self.said)
        return self

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(get(self.port, "/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        wanted = labels.items()
        return sum(s.value for s in samples if s.name == f"edmstream_{name}" and wanted <= s.labels.items())

    def reaches(self, name, value, **labels):
        self.wait_for(lambda: self.metric(name, **labels) >= value or time.sleep(0.05))
        assert self.metric(name, **labels) == value


class Broker:
    """mosquitto, with the shipped settings but on a free loopback port."""

    def __init__(self, folder, extra=""):
        self.folder, self.port = folder, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        settings = (DEPLOY / "mosquitto.conf").read_text().replace("/mosquitto/data", str(folder))
        settings = settings.replace("listener 1883", f"listener {self.port} 127.0.0.1")
        if "password_file" in extra:
            settings = settings.replace("allow_anonymous true", "allow_anonymous false")
        (folder / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{settings}\n{extra}\n")
        self.start()

    def start(self):
        self.process = Process([find_program("mosquitto"), "-c", "mosquitto.conf"], self.folder)
        self.process.wait_for(lambda: listens(self.port))

    def kill(self):
        self.process.kill()


class Receiver:
    """A webhook that records what it accepts, and refuses while `status` is not 200."""

    def __init__(self):
        self.bodies, self.headers, self.status, self.refused = [], [], 200, 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), receiver.status
                if status != 200:
                    receiver.refused += 1
                elif body:  # none if the sender was killed after its headers
                    receiver.headers.append(self.headers)
                    receiver.bodies.append(json.loads(body))
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hooks/hunter2"
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def kill(self):
        self._server.shutdown()
        self._server.server_close()
