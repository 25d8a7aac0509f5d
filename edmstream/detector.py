"""The monitor's alerts as a river drift detector."""

import math

from river import base

from edmstream.arguments import require_nonnegative
from edmstream.flatline import Flatline
from edmstream.regime.finding import Finding
from edmstream.regime.watch import Watch
from edmstream.space.history import as_number
from edmstream.state import Stateful

_WARNING_SHARE = 0.6


class RegimeDetector(base.DriftAndWarningDetector, Stateful):
    """Detects changes in a stream's dynamics, including those that leave its mean and variance as they were.

    It raises the same shifts as a `Monitor` given the same readings, and makes no forecasts.

    Parameters
    ----------
    false_alarm_every
        The fewest readings, on average, between false detections on a stationary stream.

    Attributes
    ----------
    drift_detected
        Whether the latest reading raised a regime shift.
    warning_detected
        Whether the evidence for a shift is past 60% of what it takes, or the latest reading raised an early
        warning.
    findings
        What the latest reading raised, anomalies included. Each has a `kind`, an `age` (readings since its
        estimated onset), `evidence` and a `message`.

    Examples
    --------
    >>> from edmstream.signals import demo_feed
    >>> values, change = demo_feed()
    >>> detector = RegimeDetector()
    >>> for index, value in enumerate(values):
    ...     detector.update(value)
    ...     if detector.drift_detected:
    ...         print(change < index < change + 100, detector.regime)
    True 1
    """

    def __init__(self, false_alarm_every: float = 100_000) -> None:
        super().__init__()
        require_nonnegative("false_alarm_every", false_alarm_every)
        if false_alarm_every < 1:
            raise ValueError(f"false_alarm_every must be at least 1 reading; got {false_alarm_every!r}")
        self.false_alarm_every = false_alarm_every
        self._watch = Watch(float(false_alarm_every))
        self._flatline = Flatline()
        self._derive()

    _derived = ("findings",)

    def _derive(self) -> None:
        self.findings: list[Finding] = []

    @property
    def regime(self) -> int:
        """The number of the current regime. One that returns takes its old number."""
        return self._watch.regime

    def update(self, x: float | None) -> None:
        """Take one reading. None, NaN and infinity are missing, as are those of a stuck sensor."""
        value = as_number(x)
        if not math.isfinite(value) or self._flatline.update(value):
            value = math.nan
        self.findings = list(self._watch.update(value))
        kinds = [finding.kind for finding in self.findings]
        self._drift_detected = "regime_shift" in kinds
        self._warning_detected = "early_warning" in kinds or self._watch.suspicion > _WARNING_SHARE
