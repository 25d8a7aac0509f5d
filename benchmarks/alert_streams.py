"""The generated streams that the alert benchmark runs on. Changes keep mean and variance, with no jump."""

import numpy as np

from edmstream.signals import (
    autoregression,
    duffing,
    henon,
    logistic,
    lorenz,
    mackey_glass,
    rossler,
    splice,
    van_der_pol,
    with_noise,
)

CHANGE, AFTER = 2000, 1000
DRIFT = 2000


def weekly_counts(length, seed):
    hours = np.arange(length)
    rate = 20 * (1 + 0.8 * np.sin(2 * np.pi * hours / 24)) * np.where(hours // 24 % 7 > 4, 0.5, 1)
    return np.random.default_rng(seed).poisson(rate).astype(float)


def daily_load(length, seed):
    """A day of five-minute readings, in coloured noise."""
    return 4 * np.sin(2 * np.pi * np.arange(length) / 288) + autoregression(length, seed, 0.5)


def resonance(length, seed, first):
    """Noise that rings, at a period that `first` sets."""
    return autoregression(length, seed, first, -0.7)


STATIONARY = {
    "Lorenz, 1% noise": lambda n, seed: with_noise(lorenz(n, seed), 0.01, seed),
    "Lorenz, no noise": lambda n, seed: lorenz(n, seed, step=0.08),
    "Lorenz, oversampled": lambda n, seed: with_noise(lorenz(n, seed, step=0.015), 0.02, seed),
    "Lorenz, 7 levels": lambda n, seed: np.round(lorenz(n, seed) / 6),
    "Rössler": lambda n, seed: with_noise(rossler(n, seed), 0.02, seed),
    "Mackey-Glass": lambda n, seed: with_noise(mackey_glass(n, seed), 0.01, seed),
    "forced Duffing": lambda n, seed: with_noise(duffing(n, seed), 0.02, seed),
    "forced van der Pol": lambda n, seed: with_noise(van_der_pol(n, seed), 0.01, seed),
    "logistic map": logistic,
    "Hénon map": lambda n, seed: with_noise(henon(n, seed), 0.05, seed),
    "white noise": lambda n, seed: np.random.default_rng(seed).normal(size=n),
    "AR(1), 0.9": autoregression,
    "AR(2), resonant": lambda n, seed: autoregression(n, seed, 1.6, -0.9),
    "Student's t, 2 d.f.": lambda n, seed: np.random.default_rng(seed).standard_t(2, n),
    "weekly counts": weekly_counts,
    "daily load": daily_load,
    "on/off": lambda n, seed: (autoregression(n, seed, 0.95) > 1).astype(float),
}

# Each change: the system, its parameter before and after, and the observation noise.
CHANGES = {
    "Lorenz rho 28 to 35": (lorenz, 28, 35, 0.01),
    "Lorenz rho 28 to 31 (small)": (lorenz, 28, 31, 0.01),
    "Lorenz rho 28 to 45, 10% noise": (lorenz, 28, 45, 0.1),
    "Lorenz rho 90 to 100 (to a cycle)": (lorenz, 90, 100, 0.01),
    "Rössler c 5.7 to 9": (rossler, 5.7, 9, 0.01),
    "Rössler c 5.7 to 4 (to a cycle)": (rossler, 5.7, 4, 0.01),
    "logistic r 3.9 to 3.8": (logistic, 3.9, 3.8, 0.02),
    "logistic r 3.9 to 3.87 (small)": (logistic, 3.9, 3.87, 0.005),
    "logistic r 3.9 to 3.835 (to a cycle)": (logistic, 3.9, 3.835, 0.0),
    "Hénon a 1.4 to 1.3": (henon, 1.4, 1.3, 0.02),
    "Mackey-Glass delay 17 to 21": (mackey_glass, 17, 21, 0.01),
    "Mackey-Glass delay 23 to 15 (to a cycle)": (mackey_glass, 23, 15, 0.01),
    "van der Pol mu 2 to 2.6": (van_der_pol, 2, 2.6, 0.02),
    "Duffing force 0.5 to 0.7": (duffing, 0.5, 0.7, 0.02),
    "AR(1) 0.9 to 0.6": (autoregression, 0.9, 0.6, 0.0),
    "AR(1) 0.5 to 0.9 (easier)": (autoregression, 0.5, 0.9, 0.0),
    "AR(1) 0.4 to -0.4": (autoregression, 0.4, -0.4, 0.0),
    "AR(2) period 8 to 5": (resonance, 1.2, 0.5, 0.0),
}
DRIFTS = {
    "Lorenz rho 28 to 40": (lorenz, 28, 40, 0.01),
    "Rössler c 5.7 to 9": (rossler, 5.7, 9, 0.01),
    "logistic r 3.9 to 3.7": (logistic, 3.9, 3.7, 0.02),
    "Hénon a 1.4 to 1.2": (henon, 1.4, 1.2, 0.02),
    "AR(1) 0.8 to 0.3": (autoregression, 0.8, 0.3, 0.0),
}
# A system and three settings. The third is nearer the first than the second is, or lies beyond the first.
TRIPLES = {
    "Lorenz": (lorenz, 28, 45, 35),
    "Rössler": (rossler, 5.7, 9, 4),
    "logistic": (logistic, 3.9, 3.7, 3.95),
    "Hénon": (henon, 1.4, 1.2, 1.35),
    "Mackey-Glass": (mackey_glass, 17, 30, 21),
    "van der Pol": (van_der_pol, 2, 3, 1.5),
    "AR(1)": (autoregression, 0.9, -0.4, 0.6),
    "AR(2)": (resonance, 1.2, -0.5, 0.7),
}


def changed(recipe, seed):
    system, before, after, noise = recipe
    parts = system(CHANGE, seed, before), system(AFTER + 1000, seed + 500, after)
    return with_noise(splice(*parts, CHANGE, AFTER), noise, seed)


def drifted(recipe, seed):
    """The parameter moves over `DRIFT` readings, with the running mean and variance taken out."""
    system, before, after, noise = recipe
    ramp = np.concatenate([np.full(CHANGE, before), np.linspace(before, after, DRIFT), np.full(500, after)])
    settings = np.linspace(before, after, 5)
    steady = [system(8000, seed + 500, setting) for setting in settings]
    order = np.argsort(settings)
    mean, spread = (
        np.interp(ramp, settings[order], np.array([measure(part) for part in steady])[order])
        for measure in (np.mean, np.std)
    )
    return with_noise((system(len(ramp), seed, ramp) - mean) / spread, noise, seed)


def three_regimes(system, settings, seed):
    """1,000 readings at each setting, with 1% noise, in units that each setting's long run fixes."""
    parts = []
    for place, setting in enumerate(settings):
        steady = system(8000, 0, setting)
        parts.append((system(AFTER, seed + 500 * place, setting) - steady.mean()) / steady.std())
    return with_noise(np.concatenate(parts), 0.01, seed)


def notched(depth, seed):
    """Cycles that vary in size and timing. From reading 1,600 on, each has a notch about 2 readings wide."""
    rng, phases = np.random.default_rng(seed), np.linspace(0, 1, 40, endpoint=False)
    cycles = []
    for cycle in range(60):
        warped = phases + 0.03 * rng.normal() * np.sin(np.pi * phases)
        notch = depth * (cycle >= 40) * np.exp(-(((warped - 0.3) / 0.03) ** 2))
        cycles.append((1 + 0.15 * rng.normal()) * np.sin(2 * np.pi * warped) - notch)
    return with_noise(np.concatenate(cycles), 0.03, seed)


def coupling_change(seed, channels=4, weights=(0.5, -0.1)):
    """A target driven by two of several inputs. The weight of "b" changes, and the variance is held."""
    rng = np.random.default_rng(seed)
    length = CHANGE + AFTER
    inputs = {chr(ord("a") + place): rng.normal(size=length) for place in range(channels)}
    weight = np.where(np.arange(length) < CHANGE, *weights)
    shocks = 0.5 * inputs["a"] + weight * inputs["b"] + np.sqrt(0.5 - weight**2) * rng.normal(size=length)
    target = np.zeros(length)
    for t in range(1, length):
        target[t] = 0.5 * target[t - 1] + shocks[t - 1]
    return target, inputs
