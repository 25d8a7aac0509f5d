"""Finds how smooth a feed is, and which cycles it has."""

import numpy as np

from edmstream.jit import Floats

SAMPLE = 32_768
_MOST_PERIODS = 2
_SHORTEST = 3
_MULTIPLES = 128
_SIGNIFICANT = 7.0


def survey(values: Floats) -> tuple[float, list[int]]:
    """The correlation between successive values, and the periods worth trying, in steps."""
    # Extremes are clipped so that no spike decides.
    tail = len(values) // 500 + 1
    ordered = np.sort(values)
    if ordered[tail] == ordered[-1 - tail]:
        return 0.0, []
    values = np.clip(values, ordered[tail], ordered[-1 - tail])
    values = values - values.mean()
    rest = _whiten(values)
    periods: list[int] = []
    while len(periods) < _MOST_PERIODS and (period := _strongest_period(rest)):
        periods.append(period)
        phases = np.arange(len(rest)) % period
        rest = rest - (np.bincount(phases, rest) / np.bincount(phases))[phases]
    return float(values[1:] @ values[:-1] / (values @ values)), sorted(set(periods))


def _whiten(values: Floats) -> Floats:
    """Flatten the broad spectrum, so that trends and slow noise go and only sharp lines stand out."""
    size = 1 << (len(values) - 2).bit_length()
    spectrum = np.fft.rfft(np.diff(values), size)
    amplitudes = np.abs(spectrum)
    edges = np.unique(np.minimum(np.r_[0, 24 * 1.5 ** np.arange(24)], len(spectrum)).astype(int))
    broad = [np.sort(band)[len(band) // 2] for band in np.split(amplitudes, edges[1:-1])]
    background = np.interp(np.arange(len(spectrum)), (edges[1:] + edges[:-1]) / 2, broad)
    return np.fft.irfft(spectrum / (background + 1e-3 * amplitudes.mean()), size)[: len(values) - 1]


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
