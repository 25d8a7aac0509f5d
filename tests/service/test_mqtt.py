"""Durability, against a real broker."""

import json
import random
import subprocess
import time
from threading import Thread

from edmstream.service.log import Log
from edmstream.signals import demo_feed, logistic
from tests.service.harness import Broker, by_stream, unbroken, wait_for


def answered(folder):
    return sum(summary.readings for summary in Log(folder / "state").summaries().values())


def test_kills_at_random_moments_change_no_result(serve, broker, device, receiver, tmp_path):
    feeds = [demo_feed(seed)[0].tolist()[1000:] for seed in range(6)]
    sent = [
        {"stream": f"plant/{name}", "value": values[number]}
        | ({"seq": (65_000 + number) % 65_536} if name % 2 else {"time": 1_700_000_000 + 60 * number})
        for number in range(2000)
        for name, values in enumerate(feeds)
    ]
    flags = ["--source", f"{broker.url}/plant/#", "--sink", "out.jsonl", "--sink", receiver.url]
    choose, rounds = random.Random(5), 5
    for turn in range(rounds):
        # Checkpoints come thick and fast, so that kills land among them.
        service = serve(*flags, "--workers", 1 + turn % 2, config='replay_within = "20ms"').ready()
        share = sent[turn * len(sent) // rounds : (turn + 1) * len(sent) // rounds]
        publisher = Thread(target=device.deliver, args=(share,))
        publisher.start()
        goal = (turn + choose.uniform(0.0, 0.8)) * len(share)
        service.wait_for(lambda goal=goal: answered(tmp_path) > goal)
        time.sleep(choose.uniform(0, 0.02))
        service.kill() if turn % 3 else service.popen.kill()  # the second leaves its workers orphaned
        publisher.join()
    service = serve(*flags).ready()
    expected = unbroken(sent)
    service.wait_for(lambda: answered(tmp_path) >= len(sent))
    assert service.stop() == 0
    assert by_stream((tmp_path / "out.jsonl").read_bytes().splitlines()) == expected
    alerts = {alert["id"] for steps in expected.values() for step in steps for alert in step["alerts"]}
    assert len(alerts) >= 4 and {body["id"] for body in receiver.bodies} == alerts


def test_an_outage_and_a_broker_restart_lose_nothing(serve, broker, device, tmp_path):
    values = logistic(3300).tolist()
    sent = [
        {"stream": f"plant/{name}", "value": value, "seq": number}
        for number, value in enumerate(values)
        for name in range(10)
    ]
    flags = ["--source", f"{broker.url}/plant/#", "--sink", "out.jsonl", "--model", "simplex"]
    service = serve(*flags).ready()
    device.deliver(sent[:1000])
    service.kill()
    device.deliver(sent[1000:31_000])
    service = serve(*flags)
    service.wait_for(lambda: service.metric("readings_total") > 0)
    assert broker.process.stop() == 0
    service.wait_for(lambda: "the connection was lost" in service.said)
    assert service.metric("source_connected") == 0
    broker.start()
    wait_for(device.is_connected)
    device.deliver(sent[31_000:])
    service.wait_for(lambda: answered(tmp_path) >= len(sent))
    assert service.metric("sequence_gaps_total") == 0
    assert service.stop() == 0
    found = by_stream((tmp_path / "out.jsonl").read_bytes().splitlines())
    assert {name: [step["value"] for step in steps] for name, steps in found.items()} == {
        f"plant/{name}": values for name in range(10)
    }


def test_plant_topics_in_and_results_out_through_a_restart(serve, broker, device):
    heard = []
    device.on_message = lambda _, __, message: heard.append((message.topic, json.loads(message.payload)))
    device.publish("plant/tank", "99", qos=1, retain=True).wait_for_publish()
    config = '[streams."plant/pump"]\ntarget = "flow"\nchannels = ["rpm"]\n[streams."*/plug"]\nfield = "E.W"'
    flags = [
        "--source",
        f"{broker.url}/plant/#",
        "--sink",
        f"{broker.url}/out/{{stream}}",
        "--model",
        "simplex",
    ]
    service = serve(*flags, config=config).ready()
    service.reaches("retained_skipped_total", 1)
    broker.process.stop()
    wait_for(lambda: not device.is_connected())
    broker.start()
    wait_for(device.is_connected)
    device.subscribe("out/#", qos=1)
    odd = "#+\0\uffff" + "/" * 250
    payloads = [
        ("tank", "1.5"),
        ("pump/rpm", "900"),
        ("pump/flow", "2"),
        ("plug", '{"E": {"W": 3}}'),
        ("x", "hot"),
    ]
    for topic, payload in [*payloads, ("x", json.dumps({"stream": odd, "value": 4}))]:
        device.publish(f"plant/{topic}", payload, qos=1, retain=topic == "tank")
    service.wait_for(lambda: len(heard) == 4)
    assert [(topic, step["value"]) for topic, step in heard[:3]] == [
        ("out/plant/tank", 1.5), ("out/plant/pump", 2), ("out/plant/plug", 3),
    ]  # fmt: skip
    assert heard[3][1]["stream"] == odd and service.metric("rejected_total") == 1


def test_tls_and_password(serve, keep, program, edmstream, monkeypatch, tmp_path):
    program("mosquitto")
    certify = "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=test"
    certify += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *certify.split()], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", "users", "plant", "hunter2"], check=True)
    broker = keep(Broker(tmp_path, "certfile ca\nkeyfile key\npassword_file users"))
    url = broker.url.replace("mqtt", "mqtts")
    right = {
        "EDMSTREAM_MQTT_CA_FILE": "ca",
        "EDMSTREAM_MQTT_USERNAME": "plant",
        "EDMSTREAM_MQTT_PASSWORD": "hunter2",
    }
    for name, words in (("CA_FILE", "CERTIFICATE_VERIFY_FAILED"), ("PASSWORD", "Not authorized")):
        service = serve("--source", f"{url}/#", environment=right | {f"EDMSTREAM_MQTT_{name}": ""})
        service.wait_for(lambda words=words, service=service: words in service.said)
        service.kill()
    service = serve("--source", f"{url}/#", "--model", "simplex", environment=right).ready()
    for name, value in right.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "pump.csv").write_text("1\n2\n3\n")
    assert edmstream("send", "pump.csv", "--to", f"{url}/plant/{{stream}}")[0] == 0
    service.reaches("results_total", 3)
    assert "use mqtts://" in edmstream("send", "pump.csv", "--to", f"{broker.url}/plant")[2]
