"""Detectors behind one interface: each takes a series, and returns (raised at, estimated onset) pairs."""

import numpy as np
from river import drift

from edmstream.regime.watch import Watch


def findings(values, inputs=None, **settings):
    """Every (index, finding) of a default watch, which is what a `Monitor` reports as alerts."""
    watch = Watch(**settings)
    channels = [None] * len(values)
    if inputs:
        channels = [dict(zip(inputs, row, strict=True)) for row in np.transpose([*inputs.values()]).tolist()]
    readings = enumerate(zip(np.asarray(values, float).tolist(), channels, strict=True))
    return [(index, finding) for index, (y, x) in readings for finding in watch.update(y, x)]


def shifts(values, inputs=None, **settings):
    found = findings(values, inputs, **settings)
    return [(index, index - finding.age) for index, finding in found if finding.kind == "regime_shift"]


def clasp(values):
    from claspy.streaming.segmentation import StreamingClaSPSegmentation

    segmenter, alerts = StreamingClaSPSegmentation(n_warmup=500, log_cps=True), []
    for index, value in enumerate(values):
        segmenter.update(value)
        alerts += [(index, int(onset)) for onset in segmenter.change_points[len(alerts) :]]
    return alerts


def from_river(make):
    def detect(values):
        detector, alerts = make(), []
        for index, value in enumerate(values.tolist()):
            detector.update(value)
            if detector.drift_detected:
                alerts.append((index, index))
        return alerts

    return detect


DETECTORS = {
    "edmstream": shifts,
    "ClaSS": clasp,
    "ADWIN": from_river(drift.ADWIN),
    "PageHinkley": from_river(drift.PageHinkley),
    "KSWIN": from_river(lambda: drift.KSWIN(seed=0)),
}
SLOW = ("ClaSS", "KSWIN")
