"""Random streams for fitting the alert rule: a steady stretch and, in most, one change.

A family draws a system and returns ``make(amounts)``. That gives one reading for each amount, which says how
far the system has moved from its first setting (0) to its second (1).
"""

import math

import numpy as np
from scipy.signal import lfilter

from edmstream import signals
from fitting import chaos

AFTER = 1024  # readings that follow a change


def between(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def unit(values):
    return (values - values.mean(axis=-1, keepdims=True)) / (values.std(axis=-1, keepdims=True) + 1e-12)


def red(rng, length, memory):
    """Noise of unit variance that forgets over `memory` steps."""
    keep = math.exp(-1 / memory)
    return lfilter([math.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=length), zi=[keep * rng.normal()])[0]


def moved(rng, low, high):
    """A parameter's value, and a second one some way off."""
    first = rng.uniform(low, high)
    return first, first + pick(rng, (-1, 1)) * between(rng, 0.12, 1.0) * (high - low)


def _lorenz(x, y, z, rho):
    return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z


# Each flow: its field, its parameter's range, the time one cycle takes, and the longest safe step.
FLOWS = (
    (_lorenz, 26, 45, 0.75, 0.03),
    (_lorenz, 27, 30, 0.75, 0.03),
    (_lorenz, 27, 36, 0.75, 0.03),
    (lambda z, x, y, p: (x * y - 8 / 3 * z, 10 * (y - x), x * (p - z) - y), 26, 60, 0.7, 0.025),
    (_lorenz, 60, 110, 0.45, 0.02),
    (lambda x, y, z, p: (-y - z, x + 0.2 * y, 0.2 + z * (x - p)), 4, 9, 6, 0.13),
    (lambda z, x, y, p: (0.2 + z * (x - p), -y - z, x + 0.2 * y), 4, 8, 6, 0.13),
    (lambda x, v, t, p: (v, x - x**3 - 0.3 * v + p * math.cos(t), 1.2), 0.36, 0.62, 5.2, 0.25),
    (lambda x, v, t, p: (v, p * (1 - x * x) * v - x + 0.5 * math.cos(t), 1.3), 1, 3, 7, 0.1),
    (lambda x, v, t, p: (v, -0.05 * v - x**3 + p * math.cos(t), 1.0), 6, 9, 4, 0.1),
    (lambda x, y, z, p: (p * (y - x**3 / 16 + x / 6), x - y + z, -16 * y), 9.5, 11, 2, 0.08),
    (lambda x, y, z, p: (y * z, x - y, p - x * y), 0.6, 1.6, 6, 0.2),
    (lambda x, y, z, p: (y, x - p * y - x * z, x * x - 0.45 * z), 0.7, 0.95, 10, 0.3),
    (
        lambda x, y, z, p: (-y * y - z * z + (p - x) / 4, x * y - 4 * x * z - y + 1, 4 * x * y + x * z - z),
        7, 9, 4, 0.08,
    ),
    (
        lambda x, y, z, p: (y - x**3 + 3 * x * x - z + p, 1 - 5 * x * x - y, 0.02 * (4 * x + 6.4 - z)),
        2.6, 3.6, 25, 0.15,
    ),
)  # fmt: skip
MAPS = (
    (lambda x, _, p: p * x * (1 - x), 3.7, 4.0),
    (lambda x, _, p: p * x * (1 - x), 3.86, 3.97),
    (lambda x, before, p: 1 - p * x * x + 0.3 * before, 1.15, 1.41),
    (lambda x, before, p: 1 - p * abs(x) + 0.4 * before, 1.5, 1.75),
    (lambda x, _, p: x * math.exp(p * (1 - x)), 2.7, 3.5),
    (lambda x, _, p: p * min(x, 1 - x), 1.5, 1.99),
    (lambda x, _, p: p * x * (1 - x * x), 2.3, 2.95),
    (lambda x, before, p: p * x * (1 - before), 2.02, 2.26),
)


def flow(rng):
    field, low, high, cycle, longest = pick(rng, FLOWS)
    first, second = moved(rng, low, high)
    step = cycle / (between(rng, 6, 40) if rng.random() < 0.68 else between(rng, 40, 150))
    substeps = math.ceil(step / longest)
    settle = int(pick(rng, (30, between(rng, 0.1, 10))) * cycle / step)  # Lorenz's first spiral is no regime

    def make(amounts):
        settings = np.pad(first + (second - first) * amounts, (settle, 0), "edge")
        return signals.flow(field, settings, len(settings), rng.integers(1 << 30), step, substeps)[settle:]

    return make


def random_flow(rng):
    field, start, cycle = chaos.draw(rng)
    step, moved_by = cycle / between(rng, 8, 60), pick(rng, (-1, 1)) * between(rng, 0.3, 1.2)

    def make(amounts):
        scales = np.exp(moved_by * np.pad(amounts, (300, 0), "edge"))
        return chaos.orbit(field, start * rng.uniform(0.99, 1.01), scales, step)[300:, 0]

    return make


def delay_equation(rng):
    delays = rng.choice(np.arange(14, 32), 2, replace=False).tolist()
    every = pick(rng, (1, 1, 2, 3))
    return switching(
        lambda length, which: signals.mackey_glass(every * length, rng.integers(1 << 30), delays[which])[
            ::every
        ]
    )


def iterated(rng):
    rule, low, high = pick(rng, MAPS)
    first, second = moved(rng, low, high)
    return lambda amounts: signals.iterate(
        rule, first + (second - first) * amounts, len(amounts), rng.integers(1 << 30)
    )


def switching(make_one):
    """For systems with no setting between their two."""

    def make(amounts):
        later = int(np.count_nonzero(amounts > 0.5))
        sizes = enumerate((len(amounts) - later, later))
        return np.concatenate([make_one(size, which) for which, size in sizes if size])

    return make


def shocks(rng):
    freedom = between(rng, 1.5, 6)
    return pick(
        rng,
        (
            *[lambda length: rng.normal(size=length)] * 5,
            lambda length: rng.standard_t(freedom, length),
            lambda length: rng.exponential(size=length) - 1,
            lambda length: rng.uniform(-1, 1, length),
        ),
    )


def coloured(rng):
    """An autoregression of one or two lags, which may carry a slow wander or come in gusts."""
    draw, resonant = shocks(rng), rng.random() < 0.4
    radius = pick(rng, (0.0, rng.uniform(-0.6, 0.9), rng.uniform(0.5, 0.95), 1 - between(rng, 0.0005, 0.1)))
    radii = np.array([radius, math.tanh(math.atanh(radius) + pick(rng, (-1, 1)) * between(rng, 0.3, 1.3))])
    angles = between(rng, 0.1, 2.5) * np.exp([0, rng.normal() * 0.4])
    first, second = (2 * radii * np.cos(angles), -(radii**2)) if resonant else (radii, 0 * radii)
    wander, gusts = rng.random() < 0.12, rng.random() < 0.08
    memory, size = between(rng, 10, 300), rng.uniform(0.2, 1)

    def make(amounts):
        length = len(amounts)
        noise = draw(length) * (np.exp(0.4 * size * red(rng, length, memory / 10)) if gusts else 1)
        values = [0.0, 0.0]
        slopes = (np.interp(amounts, (0, 1), ends).tolist() for ends in (first, second))
        for one, two, shock in zip(*slopes, noise.tolist(), strict=True):
            values.append(one * values[-1] + two * values[-2] + shock)
        return np.array(values[2:]) + wander * size * red(rng, length, memory)

    return make


def curves(rng, count, length, smoothness, closed=True):
    """Random curves of unit variance, whose spectrum falls as the `smoothness` power of frequency."""
    points = length if closed else 2 * length
    frequencies = np.arange(points // 2 + 1) * length / points
    amplitudes = (1 + (frequencies / between(rng, 0.7, 4)) ** 2) ** (-smoothness / 2)
    spectra = rng.normal(size=(count, len(frequencies), 2)) @ [1, 1j] * amplitudes
    return unit(np.fft.irfft(spectra, points)[:, :length])


def seasonal(rng):
    """A daily cycle, perhaps with weekends or weather, measured or counted."""
    period = pick(rng, (7, 12, 24, 24, 24, 48, 96, 144, 288, int(between(rng, 5, 800))))
    first, other = curves(rng, 2, period, rng.uniform(2, 6))
    second = unit(first + between(rng, 0.15, 1.5) * other)
    weekend = rng.uniform(0.4, 0.9) if period <= 48 and rng.random() < 0.4 else 1.0
    weather, counted = rng.random() < 0.3, rng.random() < 0.35
    noise, memory, rate = between(rng, 0.03, 1), between(rng, 0.2, 8), between(rng, 0.1, 200)
    spells, swing = period * between(rng, 1, 6), between(rng, 0.5, 3)

    def make(amounts):
        length = len(amounts)
        steps = np.arange(length) + rng.integers(7 * period)
        cycle = first[steps % period] * (1 - amounts) + second[steps % period] * amounts
        level = np.exp(0.5 * cycle) * np.where(steps // period % 7 > 4, weekend, 1)
        if weather:
            slow = lfilter([3 / period], [1, 3 / period - 1], red(rng, length, spells)) if period > 6 else 0
            year = np.sin(2 * np.pi * steps / (365 * period) + rng.uniform(0, 7))
            strength = np.exp(0.4 * red(rng, length, spells) + 0.5 * year)
            return (cycle + noise / 3 * red(rng, length, 2 * memory)) * strength + swing * (slow + 2 * year)
        return 1.0 * rng.poisson(rate * level) if counted else 2 * level + noise * red(rng, length, memory)

    return make


def tones(rng):
    """A few sines of unrelated periods, or a square or sawtooth wave."""
    count = pick(rng, (1, 1, 2, 2, 3))
    periods = np.array([between(rng, 3, 600) for _ in range(count)])
    speeds = 2 * np.pi / (periods.round() if rng.random() < 0.4 else periods)
    sizes, faster = rng.uniform(0.2, 1, count), np.exp(rng.normal(size=count) * between(rng, 0.05, 0.5))
    wave = pick(rng, (np.sin, np.sin, np.sin, lambda a: np.sign(np.sin(a)), lambda a: a / np.pi % 2))
    slip = pick(rng, (0, 0, between(rng, 0.02, 0.5)))

    def make(amounts):
        advance = speeds * faster ** amounts[:, None] * (1 + slip * rng.normal(size=(len(amounts), count)))
        return wave(np.cumsum(advance, axis=0) + rng.uniform(0, 7, count)) @ sizes

    return make


_FINE = 256  # points on which a shape is drawn before it is warped and sampled


def _feature(rng, period):
    """A peak, a step or a wiggle somewhere in a cycle."""
    edge = (np.arange(_FINE) / _FINE - rng.random()) / between(rng, max(0.01, 0.6 / period), 0.15)
    peak = np.exp(-(edge**2))
    return unit(pick(rng, (peak, peak, peak, np.tanh(edge), peak * np.sin(2.5 * edge))))


def _two_shapes(rng, period):
    """Each is a template, the modes in which cycles vary, some variants, the warp in time, and the noise."""
    smoothness, closed, peaks = rng.uniform(1.2, 3.5), rng.random() < 0.6, pick(rng, (0, 0, 1, 2, 4))

    def deformations(count):
        smooth = curves(rng, count, _FINE, max(smoothness - rng.uniform(0, 1.2), 0.7), closed)
        return np.array([_feature(rng, period) if peaks and rng.random() < 0.4 else one for one in smooth])

    template = curves(rng, 1, _FINE, smoothness, closed)[0]
    template += sum(rng.normal() * _feature(rng, period) for _ in range(peaks))
    if rng.random() < 0.2:
        template = 0.2 * template + np.sin(2 * np.pi * pick(rng, (1, 2, 2, 3)) * np.arange(_FINE) / _FINE)
    template = unit(np.tanh(3 * unit(template)) if rng.random() < 0.12 else template)
    spread, rank = between(rng, 0.02, 0.8), pick(rng, (2, 4, 8, 16))
    modes, variants = deformations(rank) / math.sqrt(rank), deformations(pick(rng, (1, 1, 2, 3, 6)))
    variants = (variants - variants.mean(axis=0)) * between(rng, 0.5, 2)
    warp = spread * between(rng, 0.01, 0.2) if rng.random() < 0.6 else between(rng, 0.01, 0.12)
    noise, fresh = spread * between(rng, 0.02, 0.7), rng.random() < 0.5
    difference = _feature(rng, period) if rng.random() < 0.2 else deformations(1)[0]
    first = (template, modes * spread, variants * spread, warp, noise)
    second = (
        unit(template + spread * between(rng, 0.4, 4) * difference),
        (deformations(rank) / math.sqrt(rank) if fresh else modes) * spread * math.exp(0.3 * rng.normal()),
        (deformations(len(variants)) * variants.std() if fresh else variants) * spread,
        warp * math.exp(0.3 * rng.normal()),
        noise * math.exp(0.25 * rng.normal()),
    )
    return pick(rng, ((first, second), (second, first)))


def shapes(rng):
    """One shape repeated, as beats, strides or machine cycles are, and never twice quite alike."""
    period = between(rng, 8, 150)
    period = round(period) if rng.random() < 0.5 else period
    two, freedom = _two_shapes(rng, period), pick(rng, (3, 5, 30))
    turned, levelled = rng.random() < 0.15, rng.random() < 0.75
    jitter, sticky = pick(rng, (0, 0, 0, 0.03, 0.1)), pick(rng, (0, 0, 0, 0, 0, 0, 0.2, 0.4))
    odd = pick(rng, (0, 0, 0.02, 0.06))  # the share of cycles that take the other shape

    def make_one(length, which):
        template, modes, variants, warp, noise = two[which]
        count = int(1.3 * length / period) + 4
        weights = rng.normal(size=(count, len(modes)))
        weights = lfilter([math.sqrt(1 - sticky**2)], [1, -sticky], weights, axis=0)
        weights /= np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
        kept = np.maximum.accumulate(np.arange(count) * (rng.random(count) >= sticky))
        drawn = np.where(rng.random((count, 1))[kept] < odd, two[1 - which][0], template)
        drawn += weights @ modes + variants[rng.integers(len(variants), size=count)[kept]]
        drawn = unit(drawn) if levelled else drawn
        ends = np.cumsum(period * np.exp(jitter * rng.normal(size=count - 1)))
        cycle, phase = np.divmod(np.interp(np.arange(length), [0, *ends], np.arange(count)), 1)
        cycle = cycle.astype(int)
        bends = rng.normal(size=(3, count)) * warp
        phase += sum(bends[j, cycle] * np.sin(np.pi * (j + 1) * phase) / (j + 1) for j in range(3))
        phase = (phase + rng.random(count)[cycle]) % 1 if turned else phase.clip(0, 1)
        values = np.interp(cycle * _FINE + phase * (_FINE - 1), np.arange(drawn.size), drawn.ravel())
        return values + noise * np.exp(0.2 * rng.normal(size=count))[cycle] * rng.normal(size=length)

    return switching(make_one)


FAMILIES = {
    shapes: 0.39,
    random_flow: 0.08,
    flow: 0.15,
    delay_equation: 0.02,
    iterated: 0.08,
    coloured: 0.15,
    seasonal: 0.09,
    tones: 0.04,
}


def _changing(rng, family, change):
    """Readings that change at `change`: at a stroke, gradually, or only in their level or size."""
    make, steps = family(rng), np.arange(change + AFTER)
    how = "stroke" if family is shapes else pick(rng, ("stroke", "level", "drift", *["held"] * 5))
    if how == "held":
        return signals.splice(make(np.zeros(change)), make(np.ones(AFTER + 200)), change, AFTER)
    if how != "level":
        return make(np.clip((steps - change + 1) / (AFTER if how == "drift" else 1), 0, 1))
    values, sign = unit(make(0.0 * steps)), pick(rng, (-1, 1))
    if rng.random() < 0.5:
        return values + sign * between(rng, 0.5, 6) * (steps >= change)
    return values * between(rng, 1.4, 5) ** (sign * (steps >= change))


def _disturb(rng, values):
    """Lose readings, or add one of the passing faults that are no shift."""
    fault, start = rng.random(), rng.integers(130, len(values) - AFTER)
    rest = values[start:]
    if fault < 0.03:
        values[rng.random(len(values)) < between(rng, 0.005, 0.12)] = np.nan
    elif fault < 0.06:
        pick(rng, (values, rest))[:: rng.integers(7, 20)] = np.nan
    elif fault < 0.17:
        rest[: int(rng.random() * min(len(rest) - AFTER, between(rng, 10, 2000)))] = np.nan
    elif fault < 0.2:  # a stuck sensor's readings count as missing only once it is known to be stuck
        stuck = pick(rng, (12, 12, 20, 60))
        rest[:stuck] = values[start - 1]
        rest[stuck : int(rng.random() * min(len(rest) - AFTER, 500))] = np.nan
    elif fault < 0.24:
        burst = rest[: int(between(rng, 1, 20))]
        burst += between(rng, 0.5, 8) * pick(rng, (1, -1, rng.normal(size=len(burst))))


def _measured(rng, values, family):
    """As sensors give them: noisy, perhaps coarse, skewed or trending, or beside unrelated channels."""
    length = len(values)
    values = (values - values[:-AFTER].mean()) / values[:-AFTER].std()
    if rng.random() < 0.2:  # a regime's estimated onset can lie in the one before
        stray = rng.integers(8, 100)
        values[:stray] = values[-stray:]
    if rng.random() < {shapes: 0, seasonal: 0, coloured: 0.3, tones: 0.6}.get(family, 0.8):
        values = values + between(rng, 0.003, 0.2) * shocks(rng)(length)
    fault = rng.random() * (3 if family is shapes else 1)
    if fault < 0.08:
        values = np.round(values / between(rng, 0.1, 1.2) + rng.random())
    elif fault < 0.11:
        values = 1.0 * (values > rng.uniform(0, 1.3))
    elif fault < 0.14:
        values = np.exp(values.clip(-6, 6) * rng.uniform(0.3, 1))
    elif fault < 0.16:
        values = values + np.arange(length) / between(rng, 30, 3000)
    _disturb(rng, values)
    bystanders = rng.integers(1, 4) if rng.random() < 0.08 else 0
    return np.vstack([values, *(red(rng, length, between(rng, 0.2, 100)) for _ in range(bystanders))])


def _coupled(rng, change):
    """A target driven by other channels, one of whose weights changes."""
    length, count = change + AFTER, pick(rng, (1, 2, 4, 8))
    inputs = np.array([red(rng, length, between(rng, 0.2, 10)) for _ in range(count)])
    weights = np.repeat(rng.normal(size=(count, 1)) / math.sqrt(count), length, axis=1)
    weights[0, change:] += pick(rng, (-1, 1)) * between(rng, 0.3, 1.5)
    drive = (weights * inputs).sum(axis=0) + between(rng, 0.3, 1.5) * rng.normal(size=length)
    drive[change:] *= drive[:change].std() / drive[change:].std()
    return np.vstack([lfilter([0, 1], [1, -rng.uniform(0, 0.9)], drive), inputs])


def draw(seed):
    """The family's name, ``values[channel, reading]``, and the index of the change, `AFTER` from the end."""
    rng = np.random.default_rng([seed, 4])
    change = int(between(rng, 220, 3000) if rng.random() < 0.93 else between(rng, 3000, 9000))
    if rng.random() < 0.03:
        return "coupled", _coupled(rng, change), change
    family = rng.choice(list(FAMILIES), p=list(FAMILIES.values()))
    while True:  # a drawn parameter can send an orbit to a fixed point or to infinity
        try:
            with np.errstate(all="raise", under="ignore"):
                values = _changing(rng, family, change)
        except (OverflowError, FloatingPointError):
            continue
        tails = values[change - 150 : change], values[-150:]
        if np.abs(values).max() < 1e6 and min(tail.std() for tail in tails) > 0.02 * values.std() > 1e-4:
            return family.__name__, _measured(rng, values, family), change
