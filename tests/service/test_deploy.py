"""The files of deploy/, each checked by its own tool, and the path from a broker to a pager."""

import json
import re
import subprocess
import sys
import textwrap
from urllib.parse import urlencode

import pytest

from edmstream.service.config import Config
from tests.service.harness import DEPLOY, ROOT, Process, free_port, get, wait_for


def passes(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def localised(name, folder, replacements):
    text = (DEPLOY / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return text


@pytest.mark.parametrize(
    "line",
    [
        "promtool test rules rules.test.yml",
        "promtool check config prometheus.yml",
        "amtool check-config alertmanager.yml",
        "check-jsonschema --builtin-schema vendor.compose-spec compose.yaml",
        "kubernetes-validate --strict kubernetes.yaml",
    ],
)
def test_tool_passes(program, line):
    name, *arguments = line.split()
    assert not re.search("ERROR|WARN", passes(program(name), *arguments, cwd=DEPLOY))


def test_the_systemd_unit(program, tmp_path):
    localised("edmstream.service", tmp_path, {"/opt/edmstream/bin/edmstream": sys.executable})
    assert "edmstream.service" not in passes(
        program("systemd-analyze"), "verify", tmp_path / "edmstream.service"
    )


def test_only_what_is_not_a_page_goes_to_nobody(program):
    routes = [program("amtool"), "config", "routes", "test", "--config.file", DEPLOY / "alertmanager.yml"]
    assert [passes(*routes, f"severity={each}").split()[0] for each in ("page", "info")] == [
        "pager",
        "nobody",
    ]


def test_every_shipped_setting_is_read(tmp_path):
    embedded = re.search(r"edmstream.toml: \|\n(.*?)---", (DEPLOY / "kubernetes.yaml").read_text(), re.DOTALL)
    documented = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "service.md").read_text(), re.DOTALL)
    assert documented
    for text in (textwrap.dedent(embedded[1]), (DEPLOY / "edmstream.toml").read_text(), *documented):
        (tmp_path / "settings.toml").write_text(re.sub(r"\$\{\w+\}", "x", text))
        Config.read(tmp_path / "settings.toml", {}, {})
    for mounted in re.findall(r"- \./(\S+?):", (DEPLOY / "compose.yaml").read_text()):
        assert (DEPLOY / mounted).is_file()


def test_a_shift_on_the_broker_reaches_the_pager(
    serve, keep, program, broker, device, receiver, edmstream, tmp_path
):
    prometheus, promtool = program("prometheus"), program("promtool")
    manager = program("prometheus-alertmanager", "alertmanager")
    config = localised("edmstream.toml", tmp_path, {"mqtt://mosquitto:1883": broker.url})
    # The shift happens on streams past the cap on series, which must not hide it.
    service = serve(config="max_metric_streams = 1\n" + config)
    queries, alerts = free_port(), free_port()
    localised("rules.yml", tmp_path, {})
    targets = {"edmstream:9464": f"127.0.0.1:{service.port}", "alertmanager:9093": f"127.0.0.1:{alerts}"}
    localised("prometheus.yml", tmp_path, targets | {"15s": "1s"})
    pager = {"http://host.docker.internal:8080/alerts": receiver.url}
    localised("alertmanager.yml", tmp_path, pager | {"30s": "1s", "5m": "1s"})
    flags = ["--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="]
    keep(Process([manager, *flags, f"--web.listen-address=127.0.0.1:{alerts}"], tmp_path))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", "--rules.alert.resend-delay=1s"]
    keep(Process([prometheus, *flags, f"--web.listen-address=127.0.0.1:{queries}"], tmp_path))
    service.ready()
    odd = 'plant/"odd"\\\r\n\u6cf5'
    device.publish("plant/odd", json.dumps([{"stream": odd, "value": n * n % 97} for n in range(900)]), qos=1)
    service.reaches("results_total", 900)
    for name in ("plant/a", "plant/b"):
        assert edmstream("send", "--demo", "--name", name, "--to", f"{broker.url}/{{stream}}")[0] == 0

    def paged():
        shifts = (
            body for body in receiver.bodies if body["groupLabels"] == {"alertname": "EdmstreamRegimeShift"}
        )
        return [{alert["labels"]["stream"] for alert in body["alerts"]} for body in shifts]

    service.wait_for(lambda: {"plant/a", "plant/b"} in paged())
    exposed = get(service.port, "/metrics")[1]
    assert passes(promtool, "check", "metrics", input=exposed) == ""
    for name in re.findall(r"edmstream_\w+", (DEPLOY / "rules.yml").read_text()):
        assert re.search(rf"^{name}\b", exposed, re.MULTILINE)

    def has_data(query):
        query = query.replace("$stream", dashboard["templating"]["list"][1]["allValue"])
        query = query.replace("$__rate_interval", "5m")
        status, body = get(queries, "/api/v1/query?" + urlencode({"query": query}))
        assert status == 200, body
        return any(series["value"][1] != "NaN" for series in json.loads(body)["data"]["result"])

    dashboard = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
    wanted = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    wanted += re.findall(r"label_values\((\w+)", json.dumps(dashboard["templating"]))
    wanted.append(f"edmstream_skill{{stream={json.dumps(odd)}}}")
    for query in wanted:  # rates need readings between two scrapes
        wait_for(lambda query=query: device.publish("plant/a", "50", qos=1) and has_data(query), query)
