"""Finds how smooth a feed is, and which cycles it has."""

import numpy as np

from edmstream.jit import Floats

_FEWEST = 24
_MOST_PERIODS = 2
_SHORTEST = 3
_MULTIPLES = 128
_SIGNIFICANT = 7.0


def smoothness(values: Floats) -> float:
    """The correlation between successive values, or 0 if that is negative."""
    values = _centred(values)
    return max(0.0, float(values[1:] @ values[:-1] / (values @ values))) if values.any() else 0.0


def periods(values: Floats) -> list[int]:
    """The periods worth trying, in steps."""
    changes = _centred(np.diff(values))
    if not changes.any():
        return []
    rest = _whiten(changes)
    found: list[int] = []
    while len(found) < _MOST_PERIODS and (period := _strongest_period(rest)):
        found.append(period)
        phases = np.arange(len(rest)) % period
        rest = rest - (np.bincount(phases, rest) / np.bincount(phases))[phases]
    return sorted(set(found))


def _centred(values: Floats) -> Floats:
    """The known values about their mean, clipped so that no spike decides. Empty if few or equal."""
    values = np.extract(values == values, values)
    ordered, tail = np.sort(values), len(values) // 1000 + 1
    if len(values) < _FEWEST or ordered[tail] == ordered[-1 - tail]:
        return values[:0]
    values = np.clip(values, ordered[tail], ordered[-1 - tail])
    values -= values.mean()
    return values


def _whiten(values: Floats) -> Floats:
    """Flatten the broad spectrum, so that trends and slow noise go and only sharp lines stand out."""
    size = 1 << (len(values) - 1).bit_length()
    spectrum = np.fft.rfft(values, size)
    amplitudes = np.abs(spectrum)
    edges = np.unique(np.minimum(np.r_[0, 24 * 1.5 ** np.arange(24)], len(spectrum)).astype(int))
    broad = [np.sort(band)[len(band) // 2] for band in np.split(amplitudes, edges[1:-1])]
    background = np.interp(np.arange(len(spectrum)), (edges[1:] + edges[:-1]) / 2, broad)
    return np.fft.irfft(spectrum / (background + 1e-3 * amplitudes.mean()), size)[: len(values)]


def _strongest_period(values: Floats) -> int:
    """The period whose multiples are most correlated with the present, in standard errors; 0 if none is."""
    count = len(values)
    size = 2 << (count - 1).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(values, size)) ** 2, size)[:count]
    overlaps = count - np.arange(count)
    totals, pairs = np.zeros((2, int(count / 2.2)))
    for multiple in range(1, min(_MULTIPLES, count // _SHORTEST)):
        at_multiples = products[::multiple][: len(totals)]
        totals[: len(at_multiples)] += at_multiples
        pairs[: len(at_multiples)] += overlaps[::multiple][: len(totals)]
    scores = totals[_SHORTEST:] / np.sqrt(pairs[_SHORTEST:])
    return _SHORTEST + int(scores.argmax()) if scores.max() > _SIGNIFICANT * products[0] / count else 0
