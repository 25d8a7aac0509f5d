"""Runs the monitor and every analysis over one table, at a cost that suits a report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from edmstream import frames
from edmstream.analysis.causal_states import CausalStates, autocorrelation, time_scale
from edmstream.analysis.crossmap import CrossMap, ccm, ccm_pairs
from edmstream.analysis.jacobians import Interactions, interactions
from edmstream.analysis.scans import Scan, scan_embedding, scan_horizon, scan_theta
from edmstream.analysis.tables import TooLittleError, on_steps, require_variation, screened, spread, steps_of
from edmstream.monitor import Monitor

Progress: TypeAlias = Callable[[str, float], object]

MOST_CHANNELS = 8

_STUDIED = 100_000  # latest steps; the monitor sees them all
_STATES = 20_000
_CURVES = 4


class Survey:
    """The results behind a report. One that the data cannot support is None, and `omitted` says why.

    Attributes
    ----------
    monitor, steps
        The monitor after the last reading, and the frame of its answers.
    table
        The target and the other channels, one row a step, as the analyses saw them.
    tau
        A delay that unfolds the attractor.
    """

    def __init__(self, readings: list[tuple[Any, Any, Any]], name: str, horizon: int, progress: Progress):
        if not readings:
            raise ValueError("there are no readings to report on")
        self.name, self.monitor, answers = name, Monitor(horizon=horizon), []
        times = [time for _, _, time in readings]
        rows = np.arange(len(times)) if all(time is None for time in times) else steps_of(times)
        for number, reading in enumerate(readings):
            if number % 500 == 0:
                progress("Forecasting each reading", number / len(readings))
            answers.append(self.monitor.update(*reading))
        self.steps = frames.table(answers)
        raw = pd.DataFrame([x or {} for _, x, _ in readings], dtype=float)
        raw.insert(0, name, self.steps["value"].to_numpy(), allow_duplicates=True)
        placed = on_steps(raw.set_axis(self.steps["time" if times[-1] is not None else "index"]), rows)
        self.index = placed.index[-_STUDIED:]
        self.table = pd.DataFrame({each: screened(placed[each].to_numpy())[-_STUDIED:] for each in placed})
        self.omitted: dict[str, str] = {}
        self.scans: dict[str, Scan] = {}
        self.states: pd.DataFrame | None = None
        self.pairs: pd.DataFrame | None = None
        self.cross_maps: list[CrossMap] = []
        self.interactions: Interactions | None = None
        self.tau = 1
        with self._attempt("Scans"):
            self._scan(progress)
        with self._attempt("Causal states"):
            progress("Finding causal states", 0)
            self._find_states()
        varying = [str(each) for each in self.table if spread(self.table[each].to_numpy())]
        if len(varying) > MOST_CHANNELS:
            self.omitted["Further channels"] = f"links are sought among the first {MOST_CHANNELS} only"
        if self.table.shape[1] > 1:
            self._relate(varying[:MOST_CHANNELS], progress)

    @contextmanager
    def _attempt(self, part: str) -> Iterator[None]:
        try:
            yield
        except TooLittleError as error:
            self.omitted[part] = str(error)

    def _scan(self, progress: Progress) -> None:
        values = self.table[self.name].to_numpy()
        require_variation(values, self.name, 20)
        size, period = int(np.isfinite(values).sum()), time_scale(values)
        period = min(period, size // 10, 400)
        self.tau = max(1, min(period // 7, int(np.argmax(autocorrelation(values) < 0.8))))
        common: dict[str, Any] = {"exclusion": period // 2, "origins": _spaced(size, 2000)}
        progress("Scanning embeddings", 0)
        delays = sorted({1, max(1, self.tau // 2), self.tau})
        best = self.scans["embedding"] = scan_embedding(
            values, range(1, min(10, size // 8) + 1), delays, **common
        )
        horizons = np.unique(np.linspace(1, min(max(10, 3 * period), size // 4), 25).round().astype(int))
        self.scans["horizon"] = scan_horizon(values, **best.best, horizon=horizons.tolist(), **common)
        progress("Testing for nonlinearity", 0)
        common["origins"] = _spaced(size, 400)
        self.scans["theta"] = scan_theta(values, **best.best, surrogates=49, **common)

    def _find_states(self) -> None:
        values = self.table[self.name].to_numpy()[-_STATES:]
        require_variation(values, self.name, 100)
        model = CausalStates(capacity=_STATES, refit_every=2 * _STATES)
        model.learn_many(values)
        model.refit()
        states = model.states()
        if states.empty:
            raise TooLittleError("the series is too short or broken for its own time scale")
        self.states = states.set_axis(self.index[-len(values) :][states.index])

    def _relate(self, names: list[str], progress: Progress) -> None:
        table = self.table[names]
        with self._attempt("Cross mapping"):
            if len(names) < 2:
                raise TooLittleError("fewer than two channels vary")
            pairs = self.pairs = ccm_pairs(
                table, names, progress=lambda share: progress("Cross mapping", share)
            )
            ranked = pairs.dropna().sort_values(["drives", "lag_rho"], ascending=False)[:_CURVES]
            for cause, effect, E in ranked[["cause", "effect", "E"]].to_numpy():
                self.cross_maps.append(ccm(table[[cause, effect]], cause, effect, E, surrogates=0, samples=8))
        with self._attempt("Interaction strengths"):
            if self.name not in names or len(names) < 2:
                raise TooLittleError(f"{self.name} and another channel must both vary")
            progress("Fitting interaction strengths", 0)
            origins = _spaced(len(table), 2000) or slice(None)
            found = self.interactions = interactions(table, names, origins=origins)
            for frame in (found.data, found.coefficients, found.eigenvalues, found.trace):
                frame.index = self.index[origins]


def _spaced(size: int, most: int) -> slice | None:
    """About `most` of `size` rows, at a stride that shares no factor with the usual cycles."""
    stride = -(-size // most)
    while stride > 1 and np.gcd(stride, 2 * 3 * 5 * 7) > 1:
        stride += 1
    return slice(None, None, stride) if stride > 1 else None
