"""Fits the network so that a softmax over "no shift" and each onset gives their chances."""

from itertools import pairwise

import numpy as np

from edmstream.regime import verdict
from edmstream.regime.signs import OWNERS, SIGNALS

HIDDEN = (48, 24)
SEED = 0
STEPS, BATCH = 16_000, 128
RATE, DECAY, NOISE = 4e-3, 0.15, 0.2
SILENCED = 0.02  # how often a signal is switched off, so that its share can be measured
SHIFT_WEIGHT = 0.04  # of a moment after a change, against one before it
LATE_WEIGHT = 0.35  # the power of the delay in that weight: a change still unnoticed matters more
DEFAULT_ODDS = 1.5  # the log odds that the default threshold stands for

_ABSENT = np.float32(-60)


def _logits(outputs, present):
    logits = np.full(present.shape, _ABSENT)
    logits[present] = outputs[:, 0]
    return logits


def strengths(layers, samples):
    """The log odds of a shift at each moment."""
    parts = []
    for start in range(0, len(samples.delay), 256):
        present = samples.spans[start : start + 256] > 0
        signs = samples.signs[start : start + 256][present].astype(np.float32)
        logits = _logits(verdict.activations(signs, layers)[-1], present)
        parts.append(np.logaddexp.reduce(logits, axis=1))
    return np.concatenate(parts)


def _weights(samples, chances):
    """How much each moment counts, given the chance of a shift that the network now sees there."""
    after, shapes = samples.delay > 0, samples.family == "shapes"
    # A false alarm is one alarm however long its cause lasts, and worse on chaos or noise than on cycles.
    episode = np.unique(samples.seed * 100 + samples.block // 200, return_inverse=True)[1]
    before = np.where(shapes, 0.8, 3) / (1 + np.bincount(episode, chances * ~after)[episode])
    lateness = (np.maximum(samples.delay, 1) / 16) ** LATE_WEIGHT
    return np.where(after, SHIFT_WEIGHT * np.where(shapes, 1.5, 1) * lateness, before)


def _batches(rng, samples, chances, steps):
    """Moments and their weights. Hard ones are drawn more often, and weigh less to match."""
    weights, after = _weights(samples, chances), samples.delay > 0
    odds = weights * np.where(after, 1.15 - chances, 0.004 + chances**0.8)
    drawn = rng.choice(len(odds), (steps, BATCH), p=odds / odds.sum())
    return zip(drawn, (weights / odds)[drawn] * odds.sum() / weights[after].sum() / BATCH, strict=True)


def _softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def gradients(layers, signs, spans, delays, weights):
    """Of the weighted loss: minus the log of the chance given to no shift, or to onsets near the true one."""
    values, present, delays = verdict.activations(signs, layers), spans > 0, delays[:, None]
    logits = _logits(values[-1], present)
    chances = _softmax(np.pad(logits, ((0, 0), (0, 1))))[:, :-1]
    misplaced = 0.5 * ((spans - delays) / (0.7 + 0.1 * np.abs(delays))) ** 2
    wanted = _softmax(np.where(present, logits - misplaced, -np.inf)) * (delays > 0)
    slope = ((chances - wanted) * weights[:, None])[present][:, None].astype(signs.dtype)
    slope[np.abs(slope) < 1e-12] = 0  # denormal numbers are slow
    found = []
    for value, matrix in zip(values[-2::-1], layers[-2::-2], strict=True):
        found = [value.T @ slope, slope.sum(axis=0), *found]
        if value is not signs:
            slope = slope.dot(matrix.T) * (value > 0)
    return found


def fit(samples, steps=STEPS, seed=SEED):
    """The layers, for signs as the watch reads them."""
    rng = np.random.default_rng(seed)
    some = samples.signs[::37][samples.spans[::37] > 0].astype(np.float32)
    centre, scale = some.mean(axis=0), 0.5 / (some.std(axis=0) + 0.02)
    layers = []
    for inputs, outputs in pairwise((len(OWNERS), *HIDDEN, 1)):
        layers += [
            rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5,
            np.zeros(outputs, np.float32),
        ]
    layers[-1] -= 6

    def unscaled():
        return [layers[0] * scale[:, None], layers[1] - (centre * scale) @ layers[0], *layers[2:]]

    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    noise = NOISE / 2 * rng.standard_normal((8 * BATCH * len(verdict.SPANS), len(OWNERS)), np.float32)
    for start, stop in pairwise((0, steps // 16, steps // 4, steps // 2, 3 * steps // 4, steps)):
        odds = strengths(unscaled(), samples) if start else np.full(len(samples.delay), -3.0)
        batches = _batches(rng, samples, 1 / (1 + np.exp(-odds.clip(-30, 30))), stop - start)
        for step, (drawn, weights) in enumerate(batches, start + 1):
            spans = samples.spans[drawn]
            masks = np.pad(
                rng.random((BATCH, len(SIGNALS))) > SILENCED, ((0, 0), (0, 1)), constant_values=True
            )
            signs = (
                samples.signs[drawn][spans > 0].astype(np.float32) * masks[:, OWNERS][np.nonzero(spans)[0]]
            )
            offset = rng.integers(len(noise) - len(signs))
            signs = (signs - centre) * scale + noise[offset : offset + len(signs)]
            found = gradients(layers, signs, spans, samples.delay[drawn], weights)
            clip = min(1, 5 / sum(float(np.square(part).sum()) for part in found) ** 0.5)
            rate = RATE * min(step / 50, 1) * (1 - step / steps)
            for layer, part, mean, square in zip(layers, found, means, squares, strict=True):  # AdamW
                mean += 0.1 * (clip * part - mean)
                square += max(0.01, 1 / step) * ((clip * part) ** 2 - square)
                layer -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * layer * (layer.ndim == 2))
    layers[-1] += verdict.threshold(100_000) - DEFAULT_ODDS
    return unscaled()
