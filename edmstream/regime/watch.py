"""Watches one stream for regime shifts, early warnings and anomalies."""

import math
from collections.abc import Mapping, Sequence

from edmstream.regime.finding import Finding as Finding
from edmstream.state import Stateful

MAX_AGE = 4096


class Watch(Stateful):
    """The interface of the watch. It raises no findings yet."""

    def __init__(self, false_alarm_every: float = 100_000) -> None:
        self.false_alarm_every = false_alarm_every
        self.jacobian: list[float] = []
        self.jacobian_labels: list[str] = []
        self.jacobian_drift = self.eigenvalue = self.instability = math.nan
        self.regime = 0

    def update(self, y: float | None, x: Mapping[str, float | None] | None = None) -> Sequence[Finding]:
        """Take one step."""
        return ()

    def skip(self, steps: int) -> None:
        """Take `steps` missing steps."""
