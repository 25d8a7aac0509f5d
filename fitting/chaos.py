"""Chaotic flows drawn at random, so that the alert rule does not learn a short list of attractors.

Each is ``dx/dt = (push + linear x + gains sigmoid(x) + quadratic terms) * speeds``, in 3 to 7 dimensions. The
quadratic terms keep the energy, as a fluid's do. Most draws settle or run away, and are drawn again.
"""

from typing import NamedTuple

import numba
import numpy as np

_STEP = 0.04
_TRIAL = 6000  # steps


class Flow(NamedTuple):
    push: np.ndarray
    linear: np.ndarray
    gains: np.ndarray
    triads: np.ndarray  # three coordinates each, which trade energy
    trades: np.ndarray
    speeds: np.ndarray


@numba.njit(cache=True, inline="always")
def _field(flow, scale, x, bent, out):
    for i in range(len(x)):
        bent[i] = x[i] / np.sqrt(1 + x[i] * x[i])
    for i in range(len(x)):
        out[i] = flow.push[i]
        for j in range(len(x)):
            out[i] += flow.linear[i, j] * x[j] * (scale if i == 0 else 1.0) + flow.gains[i, j] * bent[j]
    for triad in range(len(flow.triads)):
        a, b, c = flow.triads[triad]
        out[a] += flow.trades[triad, 0] * x[b] * x[c]
        out[b] += flow.trades[triad, 1] * x[a] * x[c]
        out[c] += flow.trades[triad, 2] * x[a] * x[b]
    for i in range(len(x)):
        out[i] *= flow.speeds[i]


@numba.njit(cache=True)
def orbit(flow, start, scales, step):
    """A state for each of `scales`, which multiply the first row of `linear`. NaN once it runs away."""
    states, x = np.full((len(scales), len(start)), np.nan), start.copy()
    slope, total, trial, bent = np.zeros((4, len(x)))
    substeps = int(np.ceil(step / _STEP))
    for row, scale in enumerate(scales):
        for _ in range(substeps):
            total[:] = 0
            for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):  # Runge-Kutta
                for i in range(len(x)):
                    trial[i] = x[i] + reach * step / substeps * slope[i]
                _field(flow, scale, trial, bent, slope)
                for i in range(len(x)):
                    total[i] += weight * slope[i]
            for i in range(len(x)):
                x[i] += step / substeps * total[i] / 6
        if not abs(x[0]) < 1e3:
            break
        states[row] = x
    return states


def _candidate(rng):
    size = rng.integers(3, 8)
    linked = rng.random((size, size)) < rng.uniform(0.4, 1)
    mixing = rng.normal(size=(size, size)) * linked
    linear = (mixing - mixing.T) * rng.uniform(0, 0.7) - np.diag(np.exp(rng.uniform(-3, 0, size)))
    count = rng.integers(1, size) * (rng.random() < 0.65)
    triads = np.array([rng.permutation(size)[:3] for _ in range(count)], np.int64).reshape(-1, 3)
    trades = rng.normal(size=(count, 3))
    gains = rng.normal(size=(size, size)) * linked * (0 if count else rng.uniform(1, 4))
    if count:
        linear += rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.35)
    push = rng.normal(size=size) * rng.choice([0, 0, 0.3, 1])
    speeds = np.where(rng.random(size) < 0.08, np.exp(rng.uniform(-4, -1, size)), 1.0)
    return Flow(push, linear, gains, triads, trades - trades.mean(axis=1, keepdims=True), speeds)


def draw(rng):
    """A flow, a state on its attractor, and the time that one cycle takes."""
    steady = np.ones(_TRIAL)
    while True:
        flow = _candidate(rng)
        start = orbit(flow, rng.normal(size=len(flow.push)), steady, _STEP)[-1]
        if np.isnan(start).any():
            continue
        one = orbit(flow, start, steady, _STEP)
        spread, thirds = one.std(axis=0), one.reshape(3, _TRIAL // 3, -1).std(axis=1)
        if not (spread.min() > 0.02 and (thirds > 0.7 * spread).all()):
            continue
        apart = np.abs(one - orbit(flow, start + 1e-4 * spread, steady, _STEP))[-_TRIAL // 8 :]
        if (apart.mean(axis=0) / spread).max() > 0.3:
            speed = np.diff(one, axis=0).std(axis=0) / spread / _STEP
            return flow, one[-1], 2 * np.pi / np.median(speed)
