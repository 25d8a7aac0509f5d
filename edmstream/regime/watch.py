"""Watches one stream for regime shifts, early warnings and anomalies."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from edmstream.regime import verdict
from edmstream.regime.anomaly import LONGEST_BURST, Anomalies
from edmstream.regime.evidence import Evidence
from edmstream.regime.finding import Finding as Finding
from edmstream.regime.instability import Instability
from edmstream.regime.ledger import BLOCK, HORIZON
from edmstream.regime.localmap import LIBRARY, dominant_modulus
from edmstream.regime.memory import RegimeMemory
from edmstream.regime.shift import describe_shift
from edmstream.regime.signs import SIGNALS
from edmstream.regime.warning import CHECK_EVERY, EarlyWarning
from edmstream.space.history import Channels, History, as_number
from edmstream.state import Stateful

MAX_AGE = 4096

_SECOND_LOOK = 2.0  # how much less evidence it takes to move an onset than to raise a shift
_ROLL_CALL = 128  # rows between checks on which other channels are reporting


class Watch(Stateful):
    """Everything the monitor knows about a stream's dynamics. It knows no forecaster and no clock.

    Parameters
    ----------
    false_alarm_every
        The fewest steps, on average, between false shifts on a stationary stream. It may be set later.
    signals
        The kinds of evidence that count towards a shift.

    Attributes
    ----------
    jacobian, jacobian_labels
        The slopes of the next reading on the coordinates of the latest state, and those coordinates' names.
    jacobian_drift
        How strongly the reference map's latest errors follow the state: near 0 while its slopes hold.
    eigenvalue
        The modulus of the Jacobian's dominant eigenvalue.
    instability
        Near 0 on a steady stream, and rising as it loses stability.
    regime
        The number of the current regime, from 0.
    suspicion
        The evidence for a shift, as a share of what an alert takes.
    """

    def __init__(self, false_alarm_every: float = 100_000, signals: Collection[str] = SIGNALS):
        self.false_alarm_every = false_alarm_every
        self.jacobian_drift = self.eigenvalue = self.instability = math.nan
        self.jacobian: list[float] = []
        self.regime = 0
        self.suspicion = 0.0
        self._enabled = [name in signals for name in SIGNALS]
        self._history = History(LIBRARY)
        self._anomalies = Anomalies()
        self._memory = RegimeMemory()
        self._instability = Instability()
        self._warning = EarlyWarning()
        self._read = self._wait_until = 0
        self._scaled_at = self._history.scales
        self._begin(0, [])

    def update(self, y: Any, x: Channels | None = None) -> Sequence[Finding]:
        """Take one step. `y` is the raw reading, NaN or None if it is missing."""
        history, anomalies = self._history, self._anomalies
        now = history.origin + history.size
        value = history.append(y, x)
        findings: list[Finding] = []
        if value == value:
            findings = self._screen(value, now)
        elif math.isfinite(raw := as_number(y)) and (found := anomalies.absurd(raw)):
            findings = [found]
        if anomalies.burst:  # held back until it is known to be a passing burst or a new level
            self.jacobian, self.eigenvalue = [math.nan] * len(self.jacobian), math.nan
            if history.origin + history.size - self._evidence.stop < 4 * LONGEST_BURST:
                return findings
            self._drop_burst(history.size)  # most of it is missing readings
        if len(history.names) > 1 and (history.scales != self._scaled_at or now % _ROLL_CALL == 0):
            self._review_channels()
        self._catch_up(findings)
        return findings

    def skip(self, steps: int) -> None:
        """Take that many missing steps."""
        self._history.skip(steps)

    def _screen(self, value: float, now: int) -> list[Finding]:
        """Judge the reading in the row named `now`, and blank those that are no evidence of a shift."""
        history, anomalies, evidence = self._history, self._anomalies, self._evidence
        held, row = anomalies.burst, history.size - 1
        forecast = evidence.map.fit.item(0) if evidence.stop == now else math.nan
        found = anomalies.judge(value, forecast, history.values[0, : history.size])
        if anomalies.departed:
            evidence.depart()
        elif held and not anomalies.burst:
            self._drop_burst(row)
        if anomalies.excused:
            history.values[0, row] = math.nan
        if found is None:
            return []
        self._warning.disturbed_at = now
        return [found]

    def _drop_burst(self, stop: int) -> None:
        self._history.values[0, self._evidence.stop - self._history.origin : stop] = math.nan
        self._anomalies.burst = 0

    def _catch_up(self, findings: list[Finding]) -> None:
        history = self._history
        while (row := self._evidence.stop - history.origin) < history.size:
            evidence, value = self._evidence, history.values.item(0, row)
            if evidence.stop == self._read:  # after a shift, rows since its onset are read a second time
                self._read += 1
                if value == value:
                    self.instability = self._instability.update(value)
                if self._read % CHECK_EVERY == 0:
                    findings += self._warn(row)
            if evidence.step(value):
                if (drift := evidence.drift()) == drift:
                    self.jacobian_drift = drift
                bar = verdict.threshold(self.false_alarm_every)
                self.suspicion = max(evidence.strength(), 0.0) / bar
                if self.suspicion >= 1 and evidence.stop >= self._wait_until:
                    findings += self._shift(bar)
        jacobian = self._evidence.map.jacobian
        self.jacobian, self.eigenvalue = jacobian.tolist(), dominant_modulus(jacobian)

    def _warn(self, row: int) -> list[Finding]:
        found = self._warning.check(self._history.values[0, : row + 1], self._read, self.false_alarm_every)
        return [found._replace(age=self._age(row - found.age))] if found else []

    def _age(self, row: int) -> int:
        return min(self._history.step - int(self._history.steps[row]), MAX_AGE)

    def _shift(self, bar: float) -> list[Finding]:
        history, ended, memory = self._history, self._evidence, self._memory
        onset, strength = self._onset(bar) - history.origin, self.suspicion * bar
        earlier, needed = memory.recognise(ended, onset, history.scales)
        if needed:
            self._wait_until = history.origin + onset + needed
            return []
        memory.shift(ended, onset, earlier)
        self._begin(history.origin + onset, ended.others.tolist())
        self._anomalies.begin_regime()
        self.jacobian_drift = self.suspicion = 0.0  # from the new regime's map, which is yet to be learned
        if memory.current == self.regime or memory.on_schedule():
            return []
        self.regime = memory.current
        details = {
            "regime": self.regime,
            "returned": earlier is not None,
            "strength": strength,
            "threshold": bar,
        }
        message, findings = describe_shift(ended, history.origin + onset, details, history.names)
        return [Finding("regime_shift", self._age(onset), findings, message)]

    def _onset(self, bar: float) -> int:
        """Where the shift began. If the rows since then hold a shift themselves, that is the one."""
        history, ended = self._history, self._evidence
        onset = ended.onset()
        if ended.stop - onset <= verdict.YOUNGEST * BLOCK:
            return onset
        since = Evidence(history, onset, ended.others.tolist(), history.scales, self._enabled)
        since.read_until(ended.stop)
        return since.onset() if since.strength() > bar - _SECOND_LOOK else onset

    def _begin(self, start: int, others: list[int]) -> None:
        history = self._history
        self._evidence = Evidence(history, start, others, history.scales, self._enabled)
        self.jacobian_labels = self._evidence.map.embedding.labels(history.names)
        self.jacobian = [math.nan] * len(self.jacobian_labels)

    def _review_channels(self) -> None:
        """Embed the channels that report most of the time. One that falls silent must not blind the rest."""
        history, evidence = self._history, self._evidence
        self._scaled_at = history.scales
        recent = history.values[:, max(0, history.size - 2 * _ROLL_CALL) : history.size]
        recent = recent[:, recent[0] == recent[0]]
        counts = np.count_nonzero(recent == recent, axis=1)
        embedded = evidence.others.tolist()
        others = [
            channel
            for channel in range(1, len(counts))
            if counts[channel] >= (0.6 if channel in embedded else 0.8) * counts[0]
        ]
        if others == embedded or not counts[0]:
            evidence.map.rescale(history.scales)
        else:
            self._begin(max(evidence.start, evidence.stop - HORIZON * BLOCK), others)
