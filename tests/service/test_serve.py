"""The commands, as an operator runs them, on ZeroMQ, pipes and files."""

import json
import os
import re
import resource
import signal
import subprocess
from threading import Event

import pandas as pd
import pytest
import zmq

from edmstream import state
from edmstream.io.address import Address, Security
from edmstream.io.zeromq import ZeroMQSource
from edmstream.service.folder import checkpoint_path
from edmstream.service.log import Log
from edmstream.signals import demo_feed, logistic
from tests.service.harness import COMMAND, ROOT, Process, by_stream, free_port, get, unbroken, wait_for

VALUES = logistic(9000).tolist()
CHEAP = ("--model", "simplex")


def feed(names, start, stop):
    return [
        {"stream": name, "value": VALUES[number + offset], "seq": number}
        for number in range(start, stop)
        for offset, name in enumerate(names)
    ]


def results(path):
    return by_stream(path.read_bytes().splitlines())


def test_a_pipe_from_send_to_serve(keep, tmp_path):
    frame = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=50, freq="h"), "flow": VALUES[:50]})
    frame.to_csv(tmp_path / "pump-7.csv", index=False)
    send = keep(Process([*COMMAND, "send", "pump-7.csv", "--to", "-"], tmp_path, stdout=subprocess.PIPE))
    lines = send.popen.stdout.read()
    command = [*COMMAND, "serve", "--source", "-", "--horizon", "2"]
    served = keep(Process(command, tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    output, _ = served.popen.communicate(lines + b"oops\n" * 999 + b"9" * 3_000_000 + b"\n" + lines + b"4.5")
    steps = by_stream(output.splitlines())
    sent = [json.loads(line) for line in lines.splitlines()]
    assert (served.wait(), steps["pump-7"]) == (0, unbroken(sent, horizon=2)["pump-7"])
    assert steps["pump-7"][-1]["forecast_times"] == ["2024-03-03T02:00:00", "2024-03-03T03:00:00"]
    assert [step["value"] for step in steps["stdin"]] == [4.5]
    assert served.said.count("oops") == 1 and "over 1,048,576 bytes" in served.said


def test_the_manuals_first_commands(keep, edmstream, tmp_path):
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / "service.md").read_text("utf-8"), re.DOTALL)[1]
    block = block.replace("5555", str(free_port())).replace("9464", str(free_port())).replace("&", "")
    serve, send, show = (line.split()[1:] for line in block.splitlines())
    service = keep(Process([*COMMAND, *serve], tmp_path))
    assert edmstream(*send)[0] == 0
    service.wait_for(lambda: f"{len(demo_feed()[0]):,}" in edmstream(*show)[1])
    assert service.stop() == 0
    assert '"regime_shift"' in (tmp_path / "results.jsonl").read_text()


def test_sinks_are_independent_and_sigterm_drains(serve, pusher, context, receiver, edmstream, tmp_path):
    out, late = free_port(), free_port()
    sinks = ["out.jsonl", f"zmq-pub://:{out}/edm/", f"zmq-push://127.0.0.1:{late}", receiver.url]
    flags = ["--source", pusher.url, *(word for sink in sinks for word in ("--sink", sink))]
    subscriber = context.socket(zmq.SUB)
    subscriber.subscribe("edm/demo")
    subscriber.connect(f"tcp://127.0.0.1:{out}")
    receiver.status = 503
    service = serve(*flags, environment={"EDMSTREAM_WEBHOOK_TOKEN": "sesame"}).ready()
    assert edmstream("serve", "--state", "state", "--source", "-")[::2] == (
        1, "edmstream: state is in use by another edmstream process\n"
    )  # fmt: skip
    assert edmstream("send", "--demo", "--to", pusher.url.replace("pull", "push"))[0] == 0
    expected = unbroken({"stream": "demo", "value": value} for value in demo_feed()[0].tolist())
    assert [json.loads(subscriber.recv_multipart()[1]) for _ in range(3000)] == expected["demo"]
    service.wait_for(lambda: receiver.refused > 1)
    assert service.metric("sink_lag_seconds", sink=sinks[2]) > 0
    assert "hunter2" not in service.said + get(service.port, "/metrics")[1]

    names = ["../../escape", 'a\nb"\\\0', "\u6cf5/7"]
    pusher.push(feed(names, 0, 1500))
    service.reaches("readings_total", 7500)
    assert service.stop() == 0
    expected |= unbroken(feed(names, 0, 1500))
    assert results(tmp_path / "out.jsonl") == expected
    assert len(list((tmp_path / "state" / "streams").iterdir())) == 4
    assert not Log(tmp_path / "state").headers(0)

    receiver.status = 200
    puller = context.socket(zmq.PULL)
    puller.bind(f"tcp://127.0.0.1:{late}")
    service = serve(*flags, environment={"EDMSTREAM_WEBHOOK_TOKEN": "sesame"})
    assert by_stream(puller.recv() for _ in range(7500)) == expected
    alerts = [alert for steps in expected.values() for step in steps for alert in step["alerts"]]
    service.wait_for(lambda: len(receiver.bodies) >= len(alerts))
    assert service.stop() == 0
    assert sorted(body["id"] for body in receiver.bodies) == sorted(alert["id"] for alert in alerts)
    assert receiver.bodies[0]["stream"] == "demo" and receiver.headers[0]["Authorization"] == "Bearer sesame"
    assert results(tmp_path / "out.jsonl") == expected


def test_sub_survives_an_oversize_frame_and_a_dead_sink_stays_within_its_limit(serve, context, tmp_path):
    publisher, port = context.socket(zmq.XPUB), free_port()
    publisher.bind(f"tcp://127.0.0.1:{port}")
    flags = ["--source", f"zmq-sub://127.0.0.1:{port}/plant", "--sink", f"zmq-push://127.0.0.1:{free_port()}"]
    service = serve(*flags, *CHEAP, config='max_results_mb = 1\nidle_after = "200ms"').ready()
    publisher.recv()
    for frames in ([b"plant/a", b"0" * 20_000_000], [b"office/a", b"1"], [b"plant/a", b"2"], [b"plant/b 3"]):
        publisher.send_multipart(frames)
    service.reaches("results_total", 2)
    service.reaches("rejected_total", 1, reason="too_large")
    service.wait_for(lambda: service.metric("streams_in_memory") == 0)
    publisher.send_multipart([b"plant/a", json.dumps(VALUES[:4000]).encode()])
    service.reaches("results_total", 4002)
    service.wait_for(
        lambda: service.metric("results_dropped_total") and service.metric("results_waiting_bytes") <= 1e6
    )
    counts = {name: summary.readings for name, summary in Log(tmp_path / "state").summaries().items()}
    assert counts == {"plant/a": 4001, "plant/b": 1}


def test_what_is_already_in_the_socket_is_drained(pusher):
    source, stopping, taken = ZeroMQSource(Address.read(pusher.url), Security()), Event(), []

    def offer(messages, _):
        taken.extend(messages)
        if not stopping.is_set():
            pusher.socket.send(b"second")
            wait_for(lambda: source._link.socket.poll(0))
            stopping.set()

    pusher.socket.send(b"first")
    source.run(offer, stopping)
    assert [message.payload for message in taken] == [b"first", b"second"]


def test_curve_admits_listed_clients_only(serve, context, edmstream, monkeypatch, tmp_path):
    server, friend, stranger = ([key.decode() for key in zmq.curve_keypair()] for _ in range(3))
    port = free_port()
    config = f'[security]\ncurve_clients = ["{friend[0]}"]'
    secret = {"EDMSTREAM_CURVE_SECRET_KEY": server[1]}
    service = serve("--source", f"zmq-pull://:{port}", *CHEAP, config=config, environment=secret).ready()
    for keys in (stranger, None):
        socket = context.socket(zmq.PUSH)
        if keys:
            socket.curve_publickey, socket.curve_secretkey = (key.encode() for key in keys)
            socket.curve_serverkey = server[0].encode()
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
            socket.connect(f"tcp://127.0.0.1:{port}")
            socket.send_json({"stream": "stranger", "value": 1})
            events.recv_multipart()
            socket.disable_monitor()
    (tmp_path / "friend.csv").write_text("1\n2\n3\n")
    monkeypatch.setenv("EDMSTREAM_CURVE_SECRET_KEY", friend[1])
    monkeypatch.setenv("EDMSTREAM_CURVE_SERVER_KEY", server[0])
    assert edmstream("send", "friend.csv", "--to", f"zmq-push://127.0.0.1:{port}")[0] == 0
    service.reaches("results_total", 3)
    assert list(Log(tmp_path / "state").summaries()) == ["friend"]


def test_a_full_disk_stops_intake_and_damages_nothing(serve, pusher, tmp_path):
    def cramped():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    flags = ["--source", pusher.url, "--sink", "out.jsonl", *CHEAP]
    service = serve(*flags, preexec_fn=cramped).ready()
    sent = feed("ab", 0, 3000)
    pusher.push(sent)
    assert service.wait() == 1
    assert "disk is full" in service.said.splitlines()[-1] and "Traceback" not in service.said
    service = serve(*flags).ready()
    pusher.push([*sent, {"stream": "end", "value": 0}])
    service.wait_for(lambda: "end" in Log(tmp_path / "state").summaries())
    assert service.stop() == 0
    found = results(tmp_path / "out.jsonl")
    assert {name: found[name] for name in "ab"} == unbroken(sent, model="simplex")


def test_looking_after_streams(serve, pusher, edmstream, tmp_path):
    def streams(*arguments, state="state"):
        code, out, said = edmstream("streams", *arguments, "--state", state)
        assert code == 0, said
        return out + said

    def counts(state="state"):
        return {
            row["stream"]: row["readings"]
            for row in map(json.loads, streams("list", "--json", state=state).splitlines())
        }

    times = pd.date_range("2024-03-01", periods=300, freq="min")
    table = pd.DataFrame({"time": times.repeat(2), "sensor": ["old-1", "old-2"] * 300, "value": VALUES[:600]})
    table[:400].to_csv(tmp_path / "past.csv", index=False)
    (tmp_path / "first.toml").write_text("[defaults]\nhorizon = 3")
    assert "400 readings" in streams("backfill", "past.csv", "--config", "first.toml")
    service = serve("--source", pusher.url, "--sink", "out.jsonl", "--workers", 2, "--horizon", 2).ready()
    table.to_csv(tmp_path / "past.csv", index=False)
    assert "400 rows skipped" in streams("backfill", "past.csv")
    pusher.push(
        [*feed(["a", "b\x1b[2J"], 0, 100), {"stream": "old-1", "value": 0.5, "time": "2024-03-01T05:00:00"}]
    )
    service.reaches("results_total", 201)
    assert "b\\x1b[2J" in streams("list")
    streams("backup", "copy")
    streams("reset", "a")
    streams("retire", "old-*", "b\x1b[2J")
    assert counts() == {"a": 0} and service.metric("streams") == 1
    assert edmstream("streams", "reset", "typo", "--state", "state")[::2] == (
        1,
        "edmstream: state has no stream 'typo'\n",
    )
    assert edmstream("streams", "backup", "copy", "--state", "state")[0] == 1
    pusher.push(feed("a", 100, 101))
    service.reaches("results_total", 202)
    assert service.stop() == 0
    found = results(tmp_path / "out.jsonl")
    assert [(step["index"], step["status"], len(step["forecast"])) for step in found["old-1"]] == [
        (300, "ok", 2)
    ]
    assert found["a"][-1]["index"] == 0 and len(list((tmp_path / "state" / "streams").iterdir())) == 1

    assert counts("copy") == {"a": 100, "b\x1b[2J": 100, "old-1": 301, "old-2": 300}
    restored = serve(
        "--state", "copy", "--source", "-", "--sink", "new.jsonl", "--horizon", 2, stdin=subprocess.PIPE
    )
    restored.popen.communicate(json.dumps(feed("a", 90, 110)).encode())
    assert results(tmp_path / "new.jsonl")["a"][-10:] == unbroken(feed("a", 0, 110), horizon=2)["a"][100:]


def test_a_rollback_is_refused_and_loses_nothing(serve, edmstream, monkeypatch, tmp_path):
    def answer(messages):
        service = serve("--source", "-", "--sink", "out.jsonl", *CHEAP, stdin=subprocess.PIPE)
        service.popen.communicate(json.dumps(messages).encode())
        return service.wait(), service.said

    def files():
        return {path: path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()}

    assert answer(feed("ab", 0, 50))[0] == 0
    path = checkpoint_path(tmp_path / "state", "b")
    readable = path.read_bytes()
    with monkeypatch.context() as newer:
        newer.setattr(state, "VERSION", state.VERSION + 1)
        path.write_bytes(state.seal(b"a later format"))
    before = files()
    (tmp_path / "past.csv").write_text("1\n2\n3\n")
    refusals = [answer(feed("a", 50, 60))]
    for order in (["reset", "a"], ["backfill", "past.csv"]):
        refusals.append(edmstream("streams", *order, "--state", "state")[::2])
    for code, said in refusals:
        assert code == 1 and path.name in said and "upgrade edmstream" in said and said.count("\n") == 1
    assert files() == before
    path.write_bytes(readable)
    assert answer(feed("ab", 50, 60))[0] == 0
    assert results(tmp_path / "out.jsonl") == unbroken(feed("ab", 0, 60), model="simplex")


def test_the_service_ends_with_its_worker(serve, pusher):
    service = serve("--source", pusher.url, *CHEAP).ready()
    children = subprocess.run(["ps", "-A", "-o", "ppid=,pid="], capture_output=True, text=True).stdout
    (worker,) = (row.split()[1] for row in children.splitlines() if int(row.split()[0]) == service.popen.pid)
    os.kill(int(worker), signal.SIGKILL)
    assert service.wait() == 1 and "a worker ended with status -9" in service.said


def test_a_setting_that_only_the_model_can_judge_stops_the_start(serve, pusher):
    service = serve("--source", pusher.url, config='[streams."a*"]\nE = 0')
    wait_for(lambda: service.popen.poll() is not None)
    assert service.wait() == 1 and "E must be" in service.said


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        ("wrokers = 2", [], "`wrokers`"),
        ('[streams."a*"]\nevry = "1s"', [], "streams 'a*': Object contains unknown field `evry`"),
        ('[defaults]\nfill = "hold"', [], "needs every"),
        ('[security]\nmqtt_password = "hunter2"', [], "EDMSTREAM_MQTT_PASSWORD"),
        ('sinks = ["http://127.0.0.1/${UNSET_HOOK}"]', [], "UNSET_HOOK is not set"),
        ("workers = ", [], "settings.toml"),
        ("", ["--every", "soon"], "every must be"),
        ("", ["--metrics", "high"], "HOST:PORT"),
        ("", ["--source", "kafka://me:hunter2@127.0.0.1"], "kafka:// is not one of"),
        ("", ["--source", "feed.csv"], "edmstream send"),
        ("", ["--sink", "nowhere/out.jsonl"], "No such file"),
        (
            "",
            ["--source", "mqtt://127.0.0.1:1/plant/#", "--sink", "mqtt://localhost:1/plant/out"],
            "is under",
        ),
        ("", ["--source", "mqtt://127.0.0.1:1/+/b", "--sink", "mqtt://127.0.0.1:1/a/{stream}"], "is under"),
        ("", ["--source", "mqtt://127.0.0.1:1/plant#"], "whole levels"),
        ('[security]\ncurve_clients = ["x"]', ["--source", "zmq-pull://:1"], "CURVE needs both"),
    ],
)
def test_mistakes_are_refused_by_name(edmstream, tmp_path, config, flags, words):
    (tmp_path / "settings.toml").write_text(config)
    code, _, said = edmstream("serve", "--config", "settings.toml", "--source", "-", *flags)
    assert code == 1 and words in said and said.count("\n") == 1 and "hunter2" not in said
