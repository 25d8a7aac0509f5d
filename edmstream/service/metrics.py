"""Prometheus metrics and health checks. Everything is read at scrape time, off the path of a reading."""

import math
import socket
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from threading import Thread
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from edmstream.service.records import Summary

if TYPE_CHECKING:
    from edmstream.service.server import Service

KINDS = ("regime_shift", "early_warning", "anomaly")

_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0)
_REASONS = (
    "malformed",
    "too_large",
    "batch_too_long",
    "name_too_long",
    "too_many_channels",
    "too_many_streams",
    "settings",
)
_RECENT = 86_400.0
_TOTALS = {
    "logged": ("readings", "Readings written to the log."),
    "answered": ("results", "Readings answered."),
    "repeats": ("duplicates", "Readings dropped as a second delivery."),
    "missed": ("sequence_gaps", "Readings that never came, by their senders' seq."),
    "restarts": ("sequence_restarts", "Times that a sender's seq started again."),
    "retained": ("retained_skipped", "Retained MQTT messages skipped."),
    "out_of_range": ("out_of_range", "Values outside their stream's valid range."),
    "dropped": ("results_dropped", "Results without alerts dropped for a sink at the disk limit."),
}
_GAUGES = {
    "skill": ("skill", "1 - MSE / MSE of persistence, over recent forecasts."),
    "usual_skill": ("usual_skill", "The skill's long-run mean."),
    "drift": ("jacobian_drift", "How far the local dynamics have moved."),
    "instability": ("instability", "The early-warning score."),
    "regime": ("regime", "The number of the current regime."),
    "last_seen": ("last_seen_timestamp_seconds", "When the last reading arrived."),
    "silent_after": ("silent_after_seconds", "How long the feed may be quiet."),
}


class Latency:
    """A histogram that takes a batch's readings at once."""

    def __init__(self) -> None:
        self._counts, self._total = [0] * (len(_BUCKETS) + 1), 0.0

    def add(self, seconds: float, readings: int) -> None:
        """Count that many readings as having taken `seconds`."""
        self._counts[bisect_left(_BUCKETS, seconds)] += readings
        self._total += max(seconds, 0.0) * readings

    def family(self) -> Metric:
        """The histogram as it stands."""
        buckets = list(zip([*map(str, _BUCKETS), "+Inf"], accumulate(self._counts), strict=True))
        about = "From a reading's arrival to its stored result."
        return HistogramMetricFamily("edmstream_latency_seconds", about, buckets, self._total)


class ServiceCollector(Collector):
    """The metrics of `service`."""

    def __init__(self, service: "Service") -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        """Totals, then the series of single streams."""
        service, now = self._service, time.time()
        counts = Counter(dict(service.counts) | dict(service.intake.counts))
        for key, (name, about) in _TOTALS.items():
            yield CounterMetricFamily(f"edmstream_{name}", about, counts[key])
        rejected = dict.fromkeys(_REASONS, 0) | dict(service.intake.rejected) | {"failed": counts["failed"]}
        raised = {kind: counts[f"alert {kind}"] for kind in KINDS}
        errors = {outlet.name: outlet.errors for outlet in service.outlets}
        lags = {each.name: each.waiting_since and now - each.waiting_since for each in service.outlets}
        connected = {name: source.connected for name, source in service.sources.items()}
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        yield _family(counter, "rejected", "Messages or readings refused.", "reason", rejected)
        yield _family(counter, "alerts_raised", "Alerts of all streams.", "kind", raised)
        yield _family(counter, "sink_errors", "Failed deliveries.", "sink", errors)
        yield _family(gauge, "sink_lag_seconds", "The age of the oldest undelivered result.", "sink", lags)
        yield _family(gauge, "source_connected", "Whether the source can receive.", "source", connected)
        yield service.latency.family()
        summaries = list(service.summaries.items())
        resident = sum(member.resident for member in service.crew)
        yield gauge("edmstream_streams", "Streams known.", len(summaries))
        yield gauge("edmstream_streams_in_memory", "Streams loaded.", resident)
        yield gauge("edmstream_backlog_readings", "Readings logged and not yet answered.", service.backlog)
        yield gauge("edmstream_results_waiting_bytes", "Results kept for sinks.", service.results_size)
        yield from stream_families(summaries, service.config.max_metric_streams, now)


def stream_families(summaries: list[tuple[str, Summary]], most: int, now: float) -> Iterator[Metric]:
    """All series of the first `most` streams, and of the others those that would fire an alert rule."""
    gauges = {
        key: GaugeMetricFamily(f"edmstream_{name}", about, labels=["stream"])
        for key, (name, about) in _GAUGES.items()
    }
    labels = ["stream", "kind"]
    alerts = CounterMetricFamily("edmstream_alerts", "Alerts since the stream began.", labels=labels)
    raised = GaugeMetricFamily(
        "edmstream_last_alert_timestamp_seconds", "The last such alert.", labels=labels
    )
    for number, (name, summary) in enumerate(summaries):
        shown = number < most
        for key in _GAUGES if shown else _troubles(summary, now):
            if not math.isnan(value := getattr(summary, key)):
                gauges[key].add_metric([name], value)
        recent = {kind: at for kind, at in summary.raised.items() if shown or now - at < _RECENT}
        for kind, at in recent.items():
            raised.add_metric([name, kind], at)
        for kind in KINDS if shown else summary.alerts if recent else ():
            alerts.add_metric([name, kind], summary.alerts.get(kind, 0))
    yield from (*gauges.values(), alerts, raised)


def _troubles(summary: Summary, now: float) -> Iterator[str]:
    if now - summary.last_seen > summary.silent_after:
        yield from ("last_seen", "silent_after")
    if summary.usual_skill > 0.3 and summary.skill < summary.usual_skill / 2:
        yield from ("skill", "usual_skill")


def _family(kind: Any, name: str, about: str, label: str, values: dict[str, Any]) -> Metric:
    family = kind(f"edmstream_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family  # type: ignore[no-any-return]


def serve(
    address: tuple[str, int], collector: Collector, checks: Mapping[str, Callable[[], Iterable[str]]]
) -> ThreadingHTTPServer:
    """Serve /metrics, and each of `checks`, which gives the reasons why it fails, at its path."""
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(namespace="edmstream", registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, kind = self.path.partition("?")[0], "text/plain"
            if path == "/metrics":
                status, body, kind = 200, generate_latest(registry), "text/plain; version=0.0.4"
            elif path in checks:
                reasons = "; ".join(checks[path]())
                status, body = 503 if reasons else 200, f"{reasons or 'ok'}\n".encode()
            else:
                status, body = 404, f"try /metrics, {', '.join(checks)}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise ValueError(f"cannot serve metrics on {address[0]}:{address[1]}: {error.strerror}") from None
    Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    return server
