"""What chance alone would give: random series with a given spectrum, and a series without its seasons."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.special import ndtri

from edmstream.arguments import require_integer
from edmstream.jit import Floats, Ints

MAX_SURROGATES = 100_000

_PADDING = 4
_AROUND = 12  # frequencies on each side against which a line must stand out
_FEWEST_CYCLES = 1.9
_NEGLIGIBLE = 1e-4
_FEWEST_FOR_SPREAD = 40
_MOST_LINES = 32


class Surrogates:
    """Draws from the null hypothesis that `series` is linear noise.

    Each keeps the mean and the size of every cosine component, and gives the component a random sign. That is
    phase randomisation without its seam: a Fourier series joins the last reading to the first, which makes
    the surrogates of a wandering series rougher than it is.

    Examples
    --------
    >>> series = np.random.default_rng(0).normal(size=101).cumsum()
    >>> drawn = Surrogates(series).draw(3)
    >>> np.allclose(drawn.mean(axis=1), series.mean()), np.allclose(drawn.std(axis=1), series.std())
    (True, True)
    """

    def __init__(self, series: Floats, seed: int = 0) -> None:
        require_integer("seed", seed, 0)
        self._missing = np.isnan(series)
        self._random = np.random.default_rng(seed)
        whole = _bridged(series)
        self._mean = whole.mean()
        self._cosines = fft.dct(whole - self._mean)

    def draw(self, count: int) -> Floats:
        """The next `count` surrogates, as rows, missing wherever the series is."""
        noise = self._random.random((count, len(self._cosines)))
        noise -= 0.5
        drawn: Floats = fft.idct(np.copysign(self._cosines, noise, out=noise), overwrite_x=True)
        drawn += self._mean
        drawn[:, self._missing] = np.nan
        return drawn


class Shifts:
    """Draws `series` itself from other starting points, joined end to start where the two match best.

    These keep what `Surrogates` lose, such as the steady phase of a nonlinear oscillator, but not a trend.
    """

    def __init__(self, series: Floats, seed: int = 0) -> None:
        self._missing = np.isnan(series)
        self._random = np.random.default_rng(seed)
        whole, choices = _bridged(series), min(1 + len(series) // 6, 200)
        windows = sliding_window_view(whole, max(3, min(16, len(whole) // 20)))
        mismatch = ((windows[:choices, None] - windows[-choices:]) ** 2).sum(axis=2)
        self._start, end = divmod(int(mismatch.argmin()), choices)
        self._loop = whole[self._start : len(windows) - choices + end]

    def draw(self, count: int) -> Floats:
        """The next `count` shifts, as rows, missing wherever the series is."""
        size, loop = len(self._missing), self._loop
        least = min(len(loop) // 4, 20 + size // 20)  # a smaller shift would keep a real link
        starts = (self._random.integers(least, len(loop) - least, count) - self._start) % len(loop)
        drawn: Floats = sliding_window_view(np.resize(loop, len(loop) + size), size)[starts]
        drawn[:, self._missing] = np.nan
        return drawn


def seasons_of(series: Floats, season: int | None = None) -> tuple[Floats, float]:
    """The mean plus the cycles that repeat strictly, and the main cycle's period or 0.

    A `season` is a period in steps. None finds the cycles that show as lines in the spectrum, and 0 assumes
    that there are none.

    Examples
    --------
    >>> cycle = 3 * np.sin(2 * np.pi * np.arange(241) / 12)
    >>> seasons, period = seasons_of(cycle + np.random.default_rng(0).normal(size=241))
    >>> round(period), bool(np.abs(seasons - cycle).max() < 0.5)
    (12, True)
    """
    if season is None:
        cycles, period = _cycles(series - np.nanmean(series))
        return np.nanmean(series) + cycles, period
    require_integer("season", season, 0, len(series) // 2)
    return _mean_by(np.arange(len(series)) % max(season, 1), series), float(season)


def anomalies(series: Floats, seasons: Floats, period: float) -> Floats:
    """What the seasons leave, as normal scores, so that a few large readings cannot decide a test."""
    rest, count = series - seasons, int(np.isfinite(series).sum())
    if np.nanvar(rest) < _NEGLIGIBLE * np.nanvar(series):
        return 0 * rest  # no more than the error of the fit, which has the seasons' own rhythm
    if period:  # seasons often differ in their spread as well
        parts = min(round(period), 12, count // _FEWEST_FOR_SPREAD)
        phases = (np.arange(len(series)) + 0.25) / period % 1
        rest /= _mean_by((phases * parts).astype(int), np.abs(rest)) + 1e-300
    scores: Floats = ndtri(pd.Series(rest).rank().to_numpy() / (count + 1))
    return scores


def p_value(observed: Floats | float, null: Floats) -> float:
    """The chance of a score as high as `observed`, counting it among the draws; NaN if there are none.

    Given a row of draws, and a score, for each of several null hypotheses, it is the largest chance.
    """
    as_high = np.count_nonzero(~(null < np.asarray(observed)[..., None]), axis=-1)
    return float(1 + np.max(as_high)) / (1 + null.shape[-1]) if null.size else np.nan


def _mean_by(groups: Ints, series: Floats) -> Floats:
    return pd.Series(series).groupby(groups).transform("mean").to_numpy()


def _bridged(series: Floats) -> Floats:
    known = np.flatnonzero(series == series)
    return np.interp(np.arange(len(series)), known, series[known])


def _cycles(centred: Floats) -> tuple[Floats, float]:
    """The sum of the sinusoids that stand far above the spectrum around them, and the main period."""
    size, known = len(centred), np.isfinite(centred)
    padded = fft.next_fast_len(_PADDING * size, real=True)
    power = np.abs(fft.rfft(_bridged(centred) * np.hanning(size), padded)) ** 2
    around = sliding_window_view(np.pad(power[::_PADDING], _AROUND, "reflect"), 2 * _AROUND + 1)
    tallest = sliding_window_view(np.pad(power, 2 * _PADDING), 4 * _PADDING + 1).max(axis=1)
    peaks = np.flatnonzero(power == tallest)
    peaks = peaks[(peaks * size >= _FEWEST_CYCLES * padded) & (power[peaks] > 1e-9 * power.max())]
    peaks = peaks[power[peaks] > 3.5 * np.log(10 * size) * np.median(around[peaks // _PADDING], axis=1)]
    peaks = peaks[np.argsort(-power[peaks])][:_MOST_LINES]
    seasons, period, steps = np.zeros(size), 0.0, np.arange(size)
    for peak in peaks:
        below, top, above = np.log(np.pad(power, 1, "reflect")[peak : peak + 3])
        frequency = (peak + 0.5 * (below - above) / (below - 2 * top + above)) / padded
        waves = np.array([np.cos(2 * np.pi * frequency * steps), np.sin(2 * np.pi * frequency * steps)])
        # The same waves, growing with time, take up a small error in the frequency.
        basis = np.vstack([waves, waves * (steps / size - 0.5)]).T
        seasons += basis @ np.linalg.lstsq(basis[known], (centred - seasons)[known], rcond=1e-3)[0]
        period = period or float(1 / frequency)
    return seasons, period
