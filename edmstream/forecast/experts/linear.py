"""The linear expert: one regression on recent lags, slow averages, earlier cycles and other channels."""

import math

import numpy as np

from edmstream.forecast.experts.trail import FILLED, OBSERVED, OTHERS, Trail
from edmstream.forecast.solver import absorb, penalise
from edmstream.jit import Floats, Ints, fast_kernel, kernel
from edmstream.lanes import LANES, load, padded, store
from edmstream.space.history import outcome
from edmstream.state import Stateful

_LAGS = 30
_WINDOWS = (6, 24, 48, 96, 192, 384, 768, 1536)
_CYCLES = 12  # averaged at each phase
_PER_PERIOD = 7
_PER_CHANNEL = 6
_OWN = 2 + _LAGS + len(_WINDOWS)
_MEMORY = 16_384.0  # rows over which the fit forgets
_REFIT = 8192
_BLOCK = 64
_SCEPTICISM = 1.5  # an input is dropped unless its squared t statistic exceeds this
_OUTLIER = 20.0  # root mean square changes beyond which a row's weight is cut


class Linear(Stateful):
    """Regressions of the change over 1 to `horizon` steps, in which each input must earn its coefficient.

    Every input has its own ridge, raised for as long as the input adds no more than chance would (automatic
    relevance determination, MacKay 1992).
    """

    def __init__(self, trail: Trail, horizon: int, periods: list[int]) -> None:
        self.trail = trail
        self.periods = periods
        self._periods: Ints = np.array(periods, np.int64)
        self.channels = len(trail.values)
        inputs = _OWN + _PER_PERIOD * len(periods) + _PER_CHANNEL * (self.channels - OTHERS)
        self.coefficients = np.zeros((horizon, inputs))
        self.due = 0
        self._done = trail.origin + max(0, trail.size - max(_REFIT, 3 * max(periods, default=0)))
        self._centres = np.full(self.channels, np.nan)
        self._triangle = np.zeros((inputs, inputs + horizon))
        self._residuals = np.zeros(horizon)
        self._ridges = np.full(inputs, 0.1)
        self._totals = np.zeros(2)  # rows learned, and their mean square change

    def learn(self) -> None:
        """Take in the rows whose outcomes are now known, and solve again."""
        trail = self.trail
        stop = trail.size - len(self.coefficients)
        self.due = trail.origin + trail.size + min(_BLOCK, 1 + trail.size // 16)
        first = max(self._done - trail.origin, 0)
        if stop <= first:
            return
        self._done = trail.origin + stop
        # Inputs are taken about a value that the channel really had, so that an offset costs no precision.
        np.copyto(self._centres, trail.values[: self.channels, stop], where=np.isnan(self._centres))
        _take_in(
            trail.values, trail.steps, self._periods, self._centres, first, stop, self._triangle,
            self._residuals, self._totals,
        )  # fmt: skip
        for _ in range(1 if stop - first <= 2 * _BLOCK else 8):
            _solve(self._triangle, self._residuals, self._totals[0], self._ridges, self.coefficients)

    def forecast(self, now: int, out: Floats) -> None:
        """Forecast directly from row `now`, as many steps ahead as `out` holds."""
        trail = self.trail
        _forecast(
            trail.values, trail.steps, trail.size, self._periods, self._centres, now, self.coefficients, out
        )

    def iterate(self, now: int, out: Floats) -> None:
        """Fill `out` by forecasting one step at a time, through the trail's scratch rows."""
        trail = self.trail
        values = trail.reserve(len(out))
        _iterate(values, trail.steps, trail.size, self._periods, self._centres, now, self.coefficients, out)

    def influences(self) -> Floats:
        """For each other channel, the share of the change's spread that its inputs account for."""
        start = _OWN + _PER_PERIOD * len(self.periods)
        inputs = len(self._triangle)
        effects = (self._triangle[1:, start:inputs] * self.coefficients[0, start:]).reshape(
            inputs - 1, -1, _PER_CHANNEL
        )
        total = (self._triangle[1:, inputs] ** 2).sum() + self._residuals[0]
        shares: Floats = np.sqrt((effects.sum(axis=2) ** 2).sum(axis=0) / (total or math.inf))
        return shares


@fast_kernel
def _sum_known(series: Floats, level: float) -> tuple[float, int]:
    total, count = 0.0, 0
    for i in range(len(series)):
        known = series[i] == series[i]
        total += series[i] - level if known else 0.0
        count += known
    return total, count


@kernel
def _row_before(steps: Ints, size: int, now: int, back: int) -> int:
    """The row `back` steps before row `now`, which may be a scratch row; -1 if there is none."""
    latest = min(now, size - 1)
    if now - back >= latest:
        return now - back
    step = steps[latest] + now - latest - back
    low, high = max(now - back, 0), latest
    while steps[low] < step and low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if steps[middle] < step else (low, middle)
    return low if steps[low] == step else -1


@kernel
def _inputs(
    values: Floats, steps: Ints, size: int, periods: Ints, centres: Floats, now: int, out: Floats
) -> None:
    """The regression's inputs at row `now`, with 0 for any that is unknown."""
    series = values[FILLED]
    level = series[now]
    out[0], out[1] = 1.0, level - centres[FILLED]
    for lag in range(1, _LAGS + 1):
        out[1 + lag] = series[max(now - lag, 0)] - level
    place, total, count, stop = 2 + _LAGS, 0.0, 0, now + 1
    for window in _WINDOWS:
        start = max(now + 1 - window, 0)
        more, known = _sum_known(series[start:stop], level)
        total, count, stop = total + more, count + known, start
        out[place] = total / count
        place += 1
    for period in periods:
        # This phase of the last cycle; then over many cycles, the phases about it and the level before it.
        cycles = 0
        for j in range(_PER_PERIOD):
            out[place + j] = 0.0
        for cycle in range(1, _CYCLES + 1):
            row = _row_before(steps, size, now, cycle * period)
            if row < 1:
                continue
            total, count = _sum_known(series[max(row + 1 - _WINDOWS[1], 0) : row + 1], level)
            if cycles == 0:
                out[place], out[place + 1] = series[row] - level, series[row + 1] - level
            for phase in range(4):
                out[place + 2 + phase] += series[min(row + phase - 1, now)] - level
            out[place + 6] += total / count
            cycles += 1
        for j in range(2, _PER_PERIOD):
            out[place + j] /= cycles
        place += _PER_PERIOD
    for channel in range(OTHERS, len(centres)):
        for lag in range(_PER_CHANNEL):
            out[place] = values[channel, max(now - lag, 0)] - centres[channel]
            place += 1
    for j in range(len(out)):
        out[j] = out[j] if out[j] == out[j] else 0.0


@kernel
def _forecast(
    values: Floats,
    steps: Ints,
    size: int,
    periods: Ints,
    centres: Floats,
    now: int,
    coefficients: Floats,
    out: Floats,
) -> None:
    inputs = np.empty(coefficients.shape[1])
    _inputs(values, steps, size, periods, centres, now, inputs)
    for ahead in range(len(out)):
        change = 0.0
        for j in range(len(inputs)):
            change += coefficients[ahead, j] * inputs[j]
        out[ahead] = values[FILLED, now] + change


@kernel
def _iterate(
    values: Floats,
    steps: Ints,
    size: int,
    periods: Ints,
    centres: Floats,
    now: int,
    coefficients: Floats,
    out: Floats,
) -> None:
    for ahead in range(len(out)):
        _forecast(values, steps, size, periods, centres, now + ahead, coefficients, out[ahead : ahead + 1])
        values[FILLED, now + ahead + 1] = out[ahead]


@kernel
def _take_in(
    values: Floats,
    steps: Ints,
    periods: Ints,
    centres: Floats,
    first: int,
    stop: int,
    triangle: Floats,
    residuals: Floats,
    totals: Floats,
) -> None:
    inputs, horizon = len(triangle), len(residuals)
    block, line = np.empty((inputs + horizon, _BLOCK)), np.empty(inputs + horizon)
    for start in range(first, stop, _BLOCK):
        count = 0
        for row in range(start, min(start + _BLOCK, stop)):
            _inputs(values, steps, stop, periods, centres, row, line[:inputs])
            for ahead in range(horizon):
                later = outcome(values[OBSERVED], steps, stop + horizon, row, ahead + 1)
                line[inputs + ahead] = later - values[FILLED, row]
            # A row that holds a spike, or straddles a jump, would outweigh thousands of others.
            largest = 0.0
            for j in range(len(line)):
                if j >= inputs or 2 <= j < 2 + _LAGS:
                    largest = (
                        max(largest, line[j] ** 2) if line[j] == line[j] and largest == largest else np.nan
                    )
            if largest != largest:
                continue
            limit = _OUTLIER**2 * totals[1] if totals[1] > 0 else np.inf
            weight = min(1.0, limit / largest) if largest > 0 else 1.0
            totals[0] += 1
            totals[1] += (min(largest, limit / 100) - totals[1]) / min(totals[0], 256)
            for j in range(len(line)):
                block[j, count] = weight * line[j]
            count += 1
        kept = math.exp(-count / _MEMORY)
        totals[0] *= kept
        for i in range(inputs):
            for j in range(i, len(line)):
                triangle[i, j] *= math.sqrt(kept)
        absorb(triangle, block, count)
        for ahead in range(horizon):
            residuals[ahead] *= kept
            for i in range(count):
                residuals[ahead] += block[inputs + ahead, i] ** 2


@fast_kernel
def _solve(triangle: Floats, residuals: Floats, rows: float, ridges: Floats, coefficients: Floats) -> None:
    """Solve under the present `ridges`, each relative to its input's energy, and then revise them."""
    inputs, horizon, width = len(triangle), len(residuals), padded(len(triangle))
    energies, penalties = np.zeros(inputs), np.empty(inputs)
    penalised, inverse = np.empty((inputs, inputs + horizon)), np.zeros((inputs, width))
    for i in range(inputs):
        for j in range(inputs + horizon):
            penalised[i, j] = triangle[i, j]
        for j in range(inputs):
            energies[j] += triangle[i, j] ** 2
    for j in range(inputs):
        energies[j] = energies[j] if energies[j] > 0 else 1.0
        penalties[j] = math.sqrt(ridges[j] * energies[j])
    penalty = penalise(penalised, penalties)
    for i in range(inputs - 1, -1, -1):
        inverse[i, i] = 1.0
        for j in range(i + 1, inputs):
            factor = penalised[i, j]
            for other in range(j - j % LANES, width, LANES):
                at = i * width + other
                store(inverse, at, load(inverse, at) - factor * load(inverse, j * width + other))
        for other in range(inputs):
            inverse[i, other] /= penalised[i, i]
    evidence = np.zeros(inputs)
    for ahead in range(horizon):
        noise = residuals[ahead]
        for j in range(inputs):
            noise += penalty[inputs + ahead, j] ** 2
        for j in range(inputs):
            coefficient = 0.0
            for other in range(j, inputs):
                coefficient += inverse[j, other] * penalised[other, inputs + ahead]
            coefficients[ahead, j] = coefficient
            evidence[j] += coefficient**2 * energies[j] * rows / (noise * horizon) if noise > 0 else 0.0
    for j in range(inputs):
        variance = 0.0
        for other in range(inputs):
            variance += inverse[j, other] ** 2
        determined = max(1 - ridges[j] * energies[j] * variance, 1e-12)
        ridges[j] = min(max(_SCEPTICISM * determined / evidence[j], 1e-12), 30.0) if evidence[j] > 0 else 1.0
