"""Early warning: a noise-driven stream recovers ever more slowly from disturbances as it nears a transition.

Windows of several lengths are each fitted with a linear map of two lags, and compared with the older
windows of the same length.
"""

import cmath
import math

import numpy as np

from edmstream.jit import Floats, kernel
from edmstream.regime.finding import Finding
from edmstream.regime.instability import modulus
from edmstream.regime.localmap import LIBRARY
from edmstream.state import Stateful

CHECK_EVERY = 8

_WINDOWS = (64, 128, 256, 512, 1024)
_KEPT = 32  # earlier windows of each length
_LEAST_GROWTH = 1.5
_LEAST_MODULUS = 0.6
_DETERMINISTIC = 20.0  # a stream this many times wider than its shocks is not resting at an equilibrium
_REARM = 1024
_CYCLES = 3
_BAND = 10  # frequencies on either side
_LINE = 20.0  # a sustained cycle has this many times the median power of its band
_SIGNS = {
    "fold": "the level may soon jump to another state",
    "period doubling": "readings may soon alternate between high and low",
    "oscillation": "a sustained oscillation may soon begin",
}


class EarlyWarning(Stateful):
    """Raises one finding for each approach to a transition.

    Windows that hold the row `disturbed_at`, that of the latest anomaly, raise none.
    """

    def __init__(self) -> None:
        self._earlier: list[Floats] = [np.zeros((0, 6)) for _ in _WINDOWS]
        self._quiet_until = 0
        self.disturbed_at = -1

    def check(self, series: Floats, count: int, false_alarm_every: float) -> Finding | None:
        """Look at the latest of `count` rows, every `CHECK_EVERY` rows. The finding's age is in rows."""
        finding, bar = None, 9.5 + math.log(max(false_alarm_every, 1000) / 100_000)
        for place, window in enumerate(_WINDOWS):
            if count < window or count % (window // 8):
                break
            recent, earlier = series[-window:], self._earlier[place]
            moments = _moments(recent)
            strength, growth, before, now = _compare(moments, earlier, window)
            if strength > bar and count - window > self.disturbed_at:
                past = series[-LIBRARY:-window]
                cycles = _sustained_cycles(past[: 2 * len(past) // 3])  # a swing that grows blurs its line
                if _unexplained_variance(recent, cycles) > _LEAST_GROWTH * moments[0] / growth:
                    if count >= self._quiet_until:
                        finding = _describe(recent, cycles, strength, growth, before, now)
                    self._quiet_until = count + max(_REARM, 2 * window)
            if count % window == 0 and moments[0] > 0:
                self._earlier[place] = np.vstack([earlier[1 - _KEPT :], moments])
        return finding


def _sustained_cycles(series: Floats) -> Floats:
    """The frequencies of the spectrum's clearest lines. The resonance before an oscillation is a hump."""
    power = np.abs(np.fft.rfft(np.nan_to_num(np.diff(series)))) ** 2
    bands = np.lib.stride_tricks.sliding_window_view(np.pad(power, _BAND, "reflect"), 2 * _BAND + 1)
    ordered = np.sort(bands, axis=1)
    lines = np.flatnonzero((power == ordered[:, -1]) & (power > _LINE * ordered[:, _BAND]))
    return lines[np.argsort(power[lines])[-_CYCLES:]] / (len(series) - 1)


def _unexplained_variance(series: Floats, cycles: Floats) -> float:
    """The variance less these cycles and one jump. Either can look like slow recovery, and is none."""
    times = np.flatnonzero(np.isfinite(series))
    known, angles = series[times] - series[times].mean(), 2 * np.pi * np.outer(times, cycles)
    waves = np.column_stack([np.ones(len(times)), np.cos(angles), np.sin(angles)])
    known -= waves @ np.linalg.lstsq(waves, known)[0]
    before = np.arange(1, len(known))
    explained = np.cumsum(known)[:-1] ** 2 / (before * before[::-1])
    return float(known.var() - explained.max())


@kernel
def _moments(series: Floats) -> Floats:
    """Mean products of lags 00, 01, 02, 11, 12 and 22 about a line; zeros if too much is missing."""
    moments = np.zeros(6)
    count = times = squares = total = product = 0.0
    level = math.nan
    for i in range(len(series)):
        if series[i] == series[i]:
            level = series[i] if count == 0 else level
            count, times, squares = count + 1, times + i, squares + i * i
            total, product = total + (series[i] - level), product + i * (series[i] - level)
    slope = (count * product - times * total) / (count * squares - times * times)
    intercept = (total - slope * times) / count
    count = 0.0
    for i in range(2, len(series)):
        now = (series[i] - level) - (intercept + slope * i)
        last = (series[i - 1] - level) - (intercept + slope * (i - 1))
        before = (series[i - 2] - level) - (intercept + slope * (i - 2))
        if math.isfinite(now + last + before):
            count += 1
            moments[0] += now * now
            moments[1] += now * last
            moments[2] += now * before
            moments[3] += last * last
            moments[4] += last * before
            moments[5] += before * before
    for j in range(6):
        moments[j] = moments[j] / count if 2 * count >= len(series) else 0.0
    return moments


@kernel
def _slopes(moments: Floats) -> tuple[float, float]:
    cross, second = moments[4] / moments[3], moments[5] / moments[3]
    one, two = moments[1] / moments[3], moments[2] / moments[3]
    determinant = second - cross * cross + 1e-12
    return (one * second - two * cross) / determinant, (two - one * cross) / determinant


@kernel
def _error(moments: Floats, slopes: tuple[float, float]) -> float:
    """The mean squared error of the map with these slopes."""
    one, two = slopes
    fitted = one * one * moments[3] + 2 * one * two * moments[4] + two * two * moments[5]
    return float(max(moments[0] - 2 * (one * moments[1] + two * moments[2]) + fitted, 1e-9 * moments[0]))


@kernel
def _compare(recent: Floats, earlier: Floats, window: int) -> tuple[float, float, float, float]:
    """Evidence of slower recovery (or 0), the variance's growth, and the modulus then and now."""
    older = max(2, (len(earlier) + 1) // 2)
    if len(earlier) < 3 or not recent[0] > 0:
        return 0.0, 0.0, 0.0, 0.0
    usual = np.zeros(6)
    for i in range(older):
        for j in range(6):
            usual[j] += earlier[i, j] / older
    slopes, usual_slopes = _slopes(recent), _slopes(usual)
    shocks, usual_shocks = _error(recent, slopes), _error(usual, usual_slopes)
    growth, now, before = recent[0] / usual[0], modulus(*slopes), modulus(*usual_slopes)
    if not (
        now > max(before, _LEAST_MODULUS)
        and growth > _LEAST_GROWTH
        and shocks < _LEAST_GROWTH * usual_shocks  # louder shocks are not slower recovery
        and usual[0] < _DETERMINISTIC * usual_shocks
    ):
        return 0.0, growth, before, now
    # A likelihood ratio, in units of how much the older windows differed among themselves: 1 a priori.
    scatter = 2.0
    for i in range(older):
        scatter += (
            window / 2 * math.log(_error(earlier[i], usual_slopes) / _error(earlier[i], _slopes(earlier[i])))
        )
    ratio = window / 2 * math.log(_error(recent, usual_slopes) / shocks)
    return ratio * older / max(scatter, older + 1), growth, before, now


def _dominant_eigenvalue(series: Floats) -> complex:
    """Of the best linear map of up to six lags: two are too few to see a slow rotation through noise."""
    times = np.arange(len(series))
    known = np.isfinite(series)
    scaled = (series - series[known].mean()) / series[known].std()
    residuals = scaled - np.polyval(np.polyfit(times[known], scaled[known], 1), times)
    lagged = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(residuals), 7)[:, ::-1]
    fits = []
    for lags in range(1, 7):
        slopes = np.linalg.lstsq(lagged[:, 1 : lags + 1], lagged[:, 0])[0]
        error = np.mean((lagged[:, 0] - lagged[:, 1 : lags + 1] @ slopes) ** 2)
        fits.append((len(lagged) * math.log(error + 1e-12) + 3 * lags, slopes.tolist()))
    return complex(max(np.roots([1.0, *(-slope for slope in min(fits)[1])]), key=abs, default=0.0))


def _describe(
    recent: Floats, cycles: Floats, strength: float, growth: float, before: float, now: float
) -> Finding | None:
    """None if all it would foretell is a cycle that the stream already has."""
    eigenvalue = _dominant_eigenvalue(recent)
    angle, damping = abs(cmath.phase(eigenvalue)), 1 - abs(eigenvalue)
    turning = min(angle, math.pi - angle) > max(damping, 0.02)
    transition = "oscillation" if turning else "fold" if angle < math.pi / 2 else "period doubling"
    period = 2 * math.pi / angle if turning else None
    if period and any(0.75 < period * cycle < 1.33 for cycle in cycles):
        return None
    message = (
        f"Stability is falling (eigenvalue {before:.2f} to {now:.2f}, variance up {growth:.1f} times). "
        f"Likely transition: {transition}; {_SIGNS[transition]}"
        + (f", with a period of about {period:.0f} readings." if period else ".")
    )
    evidence = {
        "transition": transition,
        "eigenvalue": now,
        "eigenvalue_before": before,
        "variance_growth": growth,
        "period": period,
        "strength": strength,
    }
    return Finding("early_warning", len(recent) - 1, evidence, message)
