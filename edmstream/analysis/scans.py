"""Forecast skill by embedding, by horizon and by locality."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from edmstream.analysis.projection import Attractor, scores, shifted
from edmstream.analysis.surrogates import MAX_SURROGATES, Surrogates, p_value
from edmstream.analysis.tables import TooLittleError, as_series, evenly, require_variation
from edmstream.arguments import require_integer, require_nonnegative
from edmstream.forecast.base import MAX_HORIZON
from edmstream.jit import Floats, Ints
from edmstream.times import counted

THETAS = (0.0, 0.1, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0)
LEVEL = 0.05
MOST_SCORED = 50_000  # origins, unless they are given; more would hardly move a score

_FEWEST = 20
_SCORES = ["rho", "mae", "rmse"]
_NO_SKILL = "The past says little about what comes next: this looks like noise."
_FITTED = (10_000, 2_000)  # library states and origins of a theta scan, unless they are given
_TESTED = (1_000, 300)
_TESTED_THETAS = np.array([0.0, 1.0, 3.0, 8.0])


@dataclass(frozen=True)
class Scan:
    """The result of a scan.

    Attributes
    ----------
    table
        A row for each setting, with its ``rho``, ``mae`` and ``rmse``.
    best
        The setting with the highest rho, as keyword arguments.
    verdict
        What the scan shows, in words.
    p_value
        For a theta scan: the chance that linear noise would gain as much from locality.
    """

    table: pd.DataFrame = field(repr=False)
    best: dict[str, Any]
    verdict: str
    p_value: float = math.nan

    def __str__(self) -> str:
        return self.verdict


def scan_embedding(
    series: Any,
    E: int | Iterable[int] = range(1, 11),
    tau: int | Iterable[int] = 1,
    horizon: int = 1,
    *,
    exclusion: int = 0,
    library: slice | None = None,
    origins: slice | None = None,
) -> Scan:
    """Simplex's skill for every combination of `E` and `tau`.

    Parameters
    ----------
    series
        Readings, with NaN for missing ones.
    horizon
        Steps ahead.
    exclusion
        States within this many steps of an origin are not its neighbours.
    library, origins
        The rows to learn from and to forecast from. By default both are all rows, each origin left out of
        its own library, but a long series lends only 50,000 evenly spread origins.

    Examples
    --------
    >>> from edmstream.signals import henon
    >>> scan_embedding(henon(500)).best
    {'E': 2, 'tau': 1}
    """
    values, rows = _series(series), []
    for dimensions, delay in product(_each(E), _each(tau)):
        attractor = Attractor.of(values, dimensions, delay, exclusion)
        outcomes, learned, asked = _split(attractor, horizon, library, origins)
        rows.append(
            [dimensions, delay, *scores(outcomes[asked], attractor.simplex(outcomes, learned, asked))]
        )
    table, best, rho = _tabulate(rows, ["E", "tau"])
    verdict = f"Forecasts are best with E = {best['E']} and tau = {best['tau']} (rho {rho:.3f})."
    return Scan(table, best, verdict if _is_skilful(rho, values) else _NO_SKILL)


def scan_horizon(
    series: Any,
    E: int = 3,
    tau: int = 1,
    horizon: int | Iterable[int] = range(1, 11),
    *,
    exclusion: int = 0,
    library: slice | None = None,
    origins: slice | None = None,
) -> Scan:
    """Simplex's skill at each `horizon`. That of chaos decays; that of a noisy cycle, or of noise, does not.

    The other parameters are those of `scan_embedding`.

    Examples
    --------
    >>> from edmstream.signals import logistic
    >>> scan_horizon(logistic(500), E=1).table["rho"].round(1).tolist()[::3]
    [1.0, 1.0, 1.0, 0.7]
    """
    values, horizons = _series(series), sorted(_each(horizon))
    for ahead in horizons:
        require_integer("horizon", ahead, 1, MAX_HORIZON)
    attractor = Attractor.of(values, E, tau, exclusion)
    if library is None:
        asked = _origins(attractor.rows, origins, len(values))
        skills = attractor.skill_by_offset(values, np.array(horizons), attractor.rows, asked)
    else:
        splits = (_split(attractor, ahead, library, origins) for ahead in horizons)
        skills = [scores(later[at], attractor.simplex(later, known, at)) for later, known, at in splits]
    rows = [[ahead, *skill] for ahead, skill in zip(horizons, skills, strict=True)]
    table, best, rho = _tabulate(rows, ["horizon"])
    (near, first, _, error), (far, last, _, later_error) = table.dropna().to_numpy()[[0, -1]]
    course = f"from rho {first:.3f} at {counted(near, 'step')} to {last:.3f} at {far:,.0f}"
    if last < first - 0.1 or later_error > 1.5 * error + 1e-3 * np.nanstd(values):
        verdict = f"Skill decays {course}, as that of chaos or of coloured noise does."
    else:
        verdict = f"Skill holds, {course}, as that of a cycle does."
    return Scan(table, best, verdict if _is_skilful(rho, values) else _NO_SKILL)


def scan_theta(
    series: Any,
    E: int = 3,
    tau: int = 1,
    theta: float | Iterable[float] = THETAS,
    horizon: int = 1,
    *,
    k: int | None = None,
    surrogates: int = 100,
    seed: int = 0,
    exclusion: int = 0,
    library: slice | None = None,
    origins: slice | None = None,
) -> Scan:
    """The S-map's skill at each `theta`, and the test for nonlinearity.

    A series is nonlinear if local maps cut the error of the global one (theta = 0) by more than they do in
    its `surrogates`. The cost grows as library times origins, so unless these are given, a long series lends
    10,000 and 2,000 evenly spread states to the table. The test always takes at most 1,000 and 300.

    `k` limits each fit to that many neighbours. The other parameters are those of `scan_embedding`.

    Examples
    --------
    >>> from edmstream.signals import autoregression, logistic
    >>> [scan_theta(series, E=1).p_value < 0.05 for series in (logistic(200), autoregression(200))]
    [True, False]
    """
    values, thetas = _series(series), _each(theta)
    for each in thetas:
        require_nonnegative("theta", each)
    require_integer("surrogates", surrogates, 0, MAX_SURROGATES)
    attractor = Attractor.of(values, E, tau, exclusion)
    outcomes, learned, asked = _split(attractor, horizon, library, origins)
    learned = learned if library or k else evenly(learned, _FITTED[0])
    asked = asked if origins or k else evenly(asked, _FITTED[1])
    fits = attractor.smap(outcomes, learned, asked, np.array(thetas, float), k)[:, :, 0]
    rows = [[float(each), *scores(outcomes[asked], fit)] for each, fit in zip(thetas, fits, strict=True)]
    table, best, rho = _tabulate(rows, ["theta"])
    if not surrogates:
        return Scan(table, best, f"Forecasts are best with theta = {best['theta']:g} (rho {rho:.3f}).")
    learned, asked = evenly(learned, _TESTED[0]), evenly(asked, _TESTED[1])

    def gain(series: Floats) -> float:
        later = shifted(series, horizon)
        fits = Attractor.of(series, E, tau, exclusion).smap(later, learned, asked, _TESTED_THETAS)[:, :, 0]
        # Errors near rounding are no errors: a pure sine would otherwise gain by luck.
        errors = np.array([scores(later[asked], fit)[2] for fit in fits]) + 1e-6 * np.nanstd(series)
        return float(1 - errors[1:].min() / errors[0])

    null = Surrogates(values, seed)
    observed = gain(values)
    p = p_value(observed, np.array([gain(null.draw(1)[0]) for _ in range(surrogates)]))
    verdict = f"No sign of nonlinearity: local maps do no better than on linear noise (p = {p:.2g})."
    if p <= LEVEL:
        verdict = (
            f"The dynamics are {'weakly ' * (observed < 0.05)}nonlinear: local maps cut a linear model's "
            f"error by {observed:.1%}, more than they do on linear noise (p = {p:.2g})."
        )
    return Scan(table, best, verdict, p)


def _series(series: Any) -> Floats:
    values = as_series(series)
    require_variation(values, "the series", _FEWEST)
    return values


def _each(setting: Any) -> list[Any]:
    return [setting] if isinstance(setting, Real) else list(setting)


def within(rows: Ints, part: slice | None, size: int) -> Ints:
    """Those of `rows` that lie in `part` of a series of `size` rows."""
    if not isinstance(part, slice | None):
        raise ValueError(
            f"library and origins must be slices of rows, such as slice(0, 100); got {part!r:.60}"
        )
    chosen = np.zeros(size, bool)
    chosen[part or slice(None)] = True
    return rows[chosen[rows]]


def _origins(rows: Ints, part: slice | None, size: int) -> Ints:
    return evenly(rows, MOST_SCORED) if part is None else within(rows, part, size)


def _split(
    attractor: Attractor, horizon: int, library: slice | None, origins: slice | None
) -> tuple[Floats, Ints, Ints]:
    """The outcomes, the library's rows and the origins. A library holds its states' lags and outcomes."""
    require_integer("horizon", horizon, 1, MAX_HORIZON)
    outcomes = shifted(attractor.values[0], horizon)
    rows, size = attractor.knowing(outcomes), len(outcomes)
    learned = within(rows, library, size)
    start, stop, _ = (library or slice(None)).indices(size)
    learned = learned[(learned >= start + attractor.embedding.span) & (learned + horizon < stop)]
    return outcomes, learned, _origins(rows, origins, size)


def _tabulate(rows: list[list[Any]], settings: list[str]) -> tuple[pd.DataFrame, dict[str, Any], float]:
    table = pd.DataFrame(rows, columns=[*settings, *_SCORES])
    if table["rho"].isna().all():
        raise TooLittleError(
            "too few whole states: use more readings, or a smaller E, tau, horizon or exclusion"
        )
    best = int(table["rho"].argmax())
    return table, {name: table[name][best].item() for name in settings}, float(table["rho"][best])


def _is_skilful(rho: float, values: Floats) -> bool:
    return rho > max(0.1, 3 / math.sqrt(np.count_nonzero(values == values)))
