"""Seeded test signals, shared by the demo, the tests and the benchmarks.

A system's parameter is one number, or one for each reading, which makes it drift.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Signal: TypeAlias = NDArray[np.float64]
Parameter: TypeAlias = float | Signal
_Field: TypeAlias = Callable[[float, float, float, float], tuple[float, float, float]]

_TRANSIENT = 300  # readings dropped while an orbit settles on its attractor
_SEAM_CHOICES = 1000


def demo_feed(seed: int = 0) -> tuple[Signal, int]:
    """A chaotic sensor whose dynamics change while its mean and variance do not.

    Returns
    -------
    values, change
        The readings, and the index of the first one that follows the new dynamics.

    Examples
    --------
    >>> values, change = demo_feed()
    >>> len(values), change
    (3000, 2000)
    >>> [round(float(part.std()), 1) for part in (values[:change], values[change:])]
    [5.0, 5.0]
    """
    change = 2000
    values = splice(lorenz(4000, seed), lorenz(4000, seed + 1, rho=40.0), change, 1000)
    return 50 + 5 * with_noise(values, 0.01, seed), change


def splice(first: Signal, second: Signal, change: int, after: int) -> Signal:
    """`change` readings of `first`, then `after` of `second`, each at mean 0 and variance 1.

    `second` joins where it best continues `first`, so the seam has no jump. It needs 1,000 spare readings.
    """
    head = _standardise(first[:change])
    starts = range(3, min(_SEAM_CHOICES, len(second) - after))
    tails = ((second[at - 3 : at + after], second[at : at + after]) for at in starts)
    scaled = ((lead_in - tail.mean()) / tail.std() for lead_in, tail in tails)
    best = min(scaled, key=lambda tail: float(np.sum((tail[:3] - head[-3:]) ** 2)))
    return np.concatenate([head, best[3:]])


def with_noise(values: Signal, share: float, seed: int = 0) -> Signal:
    """`values` plus Gaussian noise of `share` times their standard deviation."""
    return values + share * float(values.std()) * np.random.default_rng([seed, 1]).normal(size=len(values))


def lorenz(length: int, seed: int = 0, rho: Parameter = 28.0, step: float = 0.05) -> Signal:
    """The x coordinate of Lorenz's convection model, read every `step` time units."""
    return flow(
        lambda x, y, z, rho: (10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z),
        rho,
        length,
        seed,
        step,
        substeps=math.ceil(step / 0.025),
    )


def rossler(length: int, seed: int = 0, c: Parameter = 5.7, step: float = 0.25) -> Signal:
    """The x coordinate of Rössler's spiral attractor."""
    return flow(
        lambda x, y, z, c: (-y - z, x + 0.2 * y, 0.2 + z * (x - c)),
        c,
        length,
        seed,
        step,
        substeps=math.ceil(step / 0.125),
    )


def duffing(length: int, seed: int = 0, force: Parameter = 0.5, step: float = 0.3) -> Signal:
    """The position of a forced double-well oscillator."""
    return flow(
        lambda x, speed, phase, force: (speed, x - x**3 - 0.3 * speed + force * math.cos(phase), 1.2),
        force,
        length,
        seed,
        step,
        substeps=math.ceil(step / 0.15),
    )


def van_der_pol(length: int, seed: int = 0, mu: Parameter = 2.0, step: float = 0.25) -> Signal:
    """The position of a forced relaxation oscillator."""
    return flow(
        lambda x, speed, phase, mu: (speed, mu * (1 - x * x) * speed - x + 0.5 * math.cos(phase), 1.3),
        mu,
        length,
        seed,
        step,
        substeps=math.ceil(step / 0.07),
    )


def mackey_glass(length: int, seed: int = 0, delay: int = 17) -> Signal:
    """The Mackey-Glass delay equation, read every 2 time units."""
    per_unit = 4
    levels = [1.2 + 0.1 * float(np.random.default_rng(seed).normal())] * (delay * per_unit + 1)
    for _ in range((length + _TRANSIENT) * 2 * per_unit):
        earlier = levels[-delay * per_unit - 1]
        levels.append(levels[-1] + (0.2 * earlier / (1 + earlier**10) - 0.1 * levels[-1]) / per_unit)
    return np.array(levels[:: 2 * per_unit][-length:])


def logistic(length: int, seed: int = 0, r: Parameter = 3.9) -> Signal:
    """The logistic map."""
    return iterate(lambda x, _, r: r * x * (1 - x), r, length, seed)


def henon(length: int, seed: int = 0, a: Parameter = 1.4) -> Signal:
    """The x coordinate of the Hénon map."""
    return iterate(lambda x, previous, a: 1 - a * x * x + 0.3 * previous, a, length, seed)


def autoregression(length: int, seed: int = 0, first: Parameter = 0.9, second: float = 0.0) -> Signal:
    """Coloured noise: `first` times the last value, `second` times the one before, and a Gaussian shock."""
    shocks = iter(np.random.default_rng([seed, 2]).normal(size=length + _TRANSIENT).tolist())
    return iterate(
        lambda x, previous, first: first * x + second * previous + next(shocks), first, length, seed
    )


def approach(transition: str, length: int, seed: int = 0, steady: int = 0) -> Signal:
    """A noisy population that drifts to a "fold", "period doubling" or "oscillation" at its last reading.

    Its parameter holds still for the first `steady` readings. The models are harvested logistic growth, the
    Ricker map and the delayed logistic map.
    """
    shocks = iter(np.random.default_rng([seed, 3]).normal(size=length + _TRANSIENT).tolist())
    rules: dict[str, tuple[Callable[[float, float, float], float], float, float, float]] = {
        "fold": (lambda x, _, h: x + 0.75 * x * (1 - x / 10) - h * x * x / (x * x + 0.56), 0.5, 1.92, 9.0),
        "period doubling": (lambda x, _, r: x * math.exp(r * (1 - x)), 1.2, 2.0, 1.0),
        "oscillation": (lambda x, previous, r: r * x * (1 - previous), 1.4, 2.0, 0.3),
    }
    rule, first, critical, level = rules[transition]
    drift = np.concatenate([np.full(steady, first), np.linspace(first, critical, length - steady)])
    values = [level, level]
    for setting in _schedule(drift, length):
        values.append(rule(values[-1], values[-2], setting) + 0.005 * level * next(shocks))
    return np.array(values[-length:])


def _standardise(values: Signal) -> Signal:
    return (values - float(values.mean())) / float(values.std())


def _schedule(parameter: Parameter, length: int) -> list[float]:
    """The parameter at each reading, the transient included."""
    return [float(value) for value in np.pad(np.broadcast_to(parameter, length), (_TRANSIENT, 0), "edge")]


def iterate(
    rule: Callable[[float, float, float], float], parameter: Parameter, length: int, seed: int
) -> Signal:
    values = [0.1, float(np.random.default_rng(seed).uniform(0.1, 0.4))]
    for setting in _schedule(parameter, length):
        values.append(rule(values[-1], values[-2], setting))
    return np.array(values[-length:])


def flow(field: _Field, parameter: Parameter, length: int, seed: int, step: float, substeps: int) -> Signal:
    """The first coordinate of a three-dimensional flow, by fourth-order Runge-Kutta."""
    x, y, z = np.random.default_rng(seed).uniform(0.5, 1.5, 3).tolist()
    full = step / substeps
    half = full / 2
    values = []
    for setting in _schedule(parameter, length):
        for _ in range(substeps):
            x1, y1, z1 = field(x, y, z, setting)
            x2, y2, z2 = field(x + half * x1, y + half * y1, z + half * z1, setting)
            x3, y3, z3 = field(x + half * x2, y + half * y2, z + half * z2, setting)
            x4, y4, z4 = field(x + full * x3, y + full * y3, z + full * z3, setting)
            x += full * (x1 + 2 * x2 + 2 * x3 + x4) / 6
            y += full * (y1 + 2 * y2 + 2 * y3 + y4) / 6
            z += full * (z1 + 2 * z2 + 2 * z3 + z4) / 6
        values.append(x)
    return np.array(values[-length:])
