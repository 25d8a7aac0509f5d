"""The service's throughput, latency, restart time and memory, as a user of its sockets sees them. Linux only.

python -m benchmarks.service [rate] [workers] [latency] [memory] [soak]

Large states are made from snapshots of one trained stream, a reading apart, so that their periodic work does
not fall on the same step. Each reading is a ZeroMQ message of its own, with a seq.
"""

import argparse
import gc
import json
import random
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Thread

import numpy as np
import zmq

from edmstream import state, times
from edmstream.service.config import Config
from edmstream.service.folder import STREAMS, checkpoint_path, sync
from edmstream.service.log import Log
from edmstream.service.records import Entry
from edmstream.service.settings import StreamSettings
from edmstream.service.stream import Stream
from edmstream.signals import lorenz, with_noise
from tests.service.harness import Serve, free_port

VALUES = with_noise(lorenz(116_000), 0.02).tolist()


def snapshots(count, history, spread=1000):
    """`count` streams, with `history` readings and up to `spread` more."""
    stream = Stream("", StreamSettings())
    for number in range(history + spread):
        for copy in range(number - history, count, spread) if number >= history else ():
            stream.name = str(copy)
            yield stream
        stream.take(Entry("", time.time(), VALUES[number], seq=number), Counter(), 0.0)


class Bench:
    """A state folder, a service on it, and both ends of its sockets."""

    def __init__(self, folder, streams):
        self.folder, self.next = folder, {}
        home = folder / "state"
        (home / STREAMS).mkdir(parents=True)
        with closing(Log(home, create=True)) as log, log.transaction():
            for stream in streams:
                checkpoint_path(home, stream.name).write_bytes(state.dumps(stream))
                log.store_summaries({stream.name: stream.summary})
                self.next[stream.name] = stream.monitor.count
        # Neighbouring snapshots do much the same work, so they must not be sent their readings in a row.
        self.next = dict(random.Random(0).sample(list(self.next.items()), len(self.next)))
        for path in (home / STREAMS).iterdir():
            sync(path)
        self.context = zmq.Context()
        self.context.linger, self.context.rcvtimeo = 0, 120_000
        self.service = None

    def start(self, *flags, config=""):
        source, sink = free_port(), free_port()
        self.push, self.pull = self.context.socket(zmq.PUSH), self.context.socket(zmq.PULL)
        self.push.reconnect_ivl = 10
        self.push.connect(f"tcp://127.0.0.1:{source}")
        self.pull.bind(f"tcp://127.0.0.1:{sink}")
        urls = ["--source", f"zmq-pull://:{source}", "--sink", f"zmq-push://127.0.0.1:{sink}"]
        self.service = Serve(self.folder, *urls, *flags, config=config)
        return self.service

    def messages(self, rounds):
        made = []
        for _ in range(rounds):
            for name, number in self.next.items():
                made.append(b'{"stream":"%b","value":%r,"seq":%d}' % (name.encode(), VALUES[number], number))
                self.next[name] += 1
        return made

    def exchange(self, rounds, rate=None):
        """Send each stream `rounds` readings. Returns when each was sent, and when each result came."""
        messages, sent, received = self.messages(rounds), [], []

        def send():
            started = time.perf_counter()
            for number, message in enumerate(messages):
                if rate and (pause := started + number / rate - time.perf_counter()) > 0:
                    time.sleep(pause)
                sent.append(time.perf_counter())
                self.push.send(message)

        sender = Thread(target=send, daemon=True)
        sender.start()
        for _ in messages:
            self.pull.recv()
            received.append(time.perf_counter())
        sender.join()
        return np.array(sent), np.array(received)

    def rate(self, seconds):
        """Readings a second, once the streams are loaded and checkpoints have begun."""
        self.exchange(1)
        begun = time.perf_counter() + times.seconds(Config().replay_within, "replay_within")
        while time.perf_counter() < begun:
            sent, received = self.exchange(15)
        rounds = round(seconds * 15 / (received[-1] - sent[0]))
        sent, received = self.exchange(rounds)
        return len(sent) / (received[-1] - sent[0])

    def processes(self):
        pid = self.service.popen.pid
        return [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def total(self, file, key):
        lines = "".join(Path(f"/proc/{pid}/{file}").read_text() for pid in self.processes()).splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith(key))

    def megabytes(self):
        return self.total("status", "VmRSS") * 1024 / 1e6

    def disk(self):
        home = self.folder / "state"
        files = (*home.glob("log.db*"), *home.glob("streams/*.state"))
        return sum(path.stat().st_size for path in files) / 1e6


@contextmanager
def bench(streams=()):
    with tempfile.TemporaryDirectory() as folder:
        made = Bench(Path(folder), streams)
        try:
            yield made
        finally:
            if made.service:
                made.service.kill()
            made.context.destroy()


def in_process(folder, seconds):
    """Readings a second from the same monitors, in turn, with no service around them."""
    monitors = [state.load(path, Stream).monitor for path in (folder / "state" / STREAMS).iterdir()]
    gc.collect()
    for limit in (1, seconds):
        started, count = time.perf_counter(), 0
        while time.perf_counter() - started < limit:
            for monitor in monitors:
                monitor.update(VALUES[monitor.count])
            count += len(monitors)
    return count / (time.perf_counter() - started)


def rate():
    with bench(snapshots(1000, 10_000)) as run:
        alone = in_process(run.folder, 10)
        run.start().ready()
        empty = run.megabytes()
        served = run.rate(20)
        print(f"{alone:,.0f} a second in process, {served:,.0f} served ({served / alone:.0%})")
        print(f"memory: {(run.megabytes() - empty) / 1000:.2f} MB a stream + {empty:.0f} MB")
        print(f"disk: {run.disk() / 1000:.2f} MB a stream")
        for ending in ("kill", "stop"):
            started = time.perf_counter()
            getattr(run.service, ending)()
            ended = time.perf_counter()
            run.start()
            wanted = {(name, number) for name, number in run.next.items()}
            for message in run.messages(1):
                run.push.send(message)
            while wanted:
                step = json.loads(run.pull.recv())
                wanted.discard((step["stream"], step["index"]))
            after = "kill -9 at full load" if ending == "kill" else f"SIGTERM ({ended - started:.1f} s)"
            print(f"after {after}, every stream has answered again in {time.perf_counter() - ended:.1f} s")


def workers():
    rates = []
    with bench(snapshots(1000, 10_000)) as run:
        for count in (1, 2):
            run.start("--workers", count).ready()
            rates.append(run.rate(12))
            run.service.stop()
    print(f"one worker {rates[0]:,.0f} readings/s, two {rates[1]:,.0f} ({rates[1] / rates[0]:.2f}x)")


def latency():
    with bench(snapshots(1000, 10_000)) as run:
        run.start().ready()
        half = run.rate(8) / 2
        written = run.total("io", "write_bytes")
        sent, received = run.exchange(round(20 * half / 1000), half)
        written = (run.total("io", "write_bytes") - written) / len(sent)
    median, p99, worst = 1000 * np.percentile(received - sent, [50, 99, 100])
    print(f"at {half:,.0f} readings/s: median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms")
    print(f"written to disk: {written / 1000:.0f} kB a reading")


def memory():
    with bench(snapshots(10_000, 100, spread=50)) as run:
        run.start().ready()
        run.exchange(2)
        print(f"10,000 streams of 100 to 150 readings: {run.megabytes():,.0f} MB in all")
    with bench(snapshots(50, 112_000, spread=50)) as run:
        run.start().ready()
        empty = run.megabytes()
        run.exchange(100)
        each = (run.megabytes() - empty) / 50
        print(f"at full capacity: {each:.1f} MB a stream in memory, {run.disk() / 50:.1f} MB on disk")


def soak():
    """Five million readings, with a cheap model whose capacity is soon reached."""
    with bench() as run:
        run.next = dict.fromkeys(map(str, range(50)), 0)
        run.start(config='[defaults]\nmodel = "simplex"\ncapacity = 2000').ready()
        for tenth in range(1, 11):
            disk = []
            for _ in range(20):
                run.exchange(500)
                disk.append(run.disk())
            print(
                f"{tenth / 2:.1f} million: memory {run.megabytes():.0f} MB, disk up to {max(disk):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "workers", "latency", "memory"])
    parser.add_argument("--data", help="not used: the feeds are generated")
    measures = {measure.__name__: measure for measure in (rate, workers, latency, memory, soak)}
    for part in parser.parse_args().parts:
        measures[part]()
