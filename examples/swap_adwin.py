"""Swap RegimeDetector in for river's ADWIN: the loop stays as it is.

The feed is chaotic throughout. Its dynamics change once, while its mean and variance do not.
"""

from river import drift

from edmstream import RegimeDetector
from edmstream.signals import demo_feed

values, change = demo_feed()
print(f"The dynamics change at reading {change:,} of {len(values):,}.")

for detector in (drift.ADWIN(), RegimeDetector()):
    detections = []
    for index, value in enumerate(values):
        detector.update(value)
        if detector.drift_detected:
            detections.append(index)
    early = sum(index < change for index in detections)
    print(f"{type(detector).__name__}: {early} false alarms before it, then {detections[early:]}")
