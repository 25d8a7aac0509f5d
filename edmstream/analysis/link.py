"""One direction of a cross map: the choice of E and lag, the surrogate test and the convergence curve."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from edmstream.analysis.projection import Attractor, correlation, estimate, rho_of_many, scores, shifted
from edmstream.analysis.scans import LEVEL, MOST_SCORED
from edmstream.analysis.surrogates import MAX_SURROGATES, Shifts, Surrogates, anomalies, seasons_of
from edmstream.analysis.tables import TooLittleError, evenly, require_variation
from edmstream.arguments import require_integer
from edmstream.forecast.textbook import MAX_E
from edmstream.jit import Floats, Ints

FEWEST = 20
MAX_LAG = 1000

_LARGEST_E = 8
_BATCH = 2_000_000  # surrogate values held at once
_PERFECT = 0.999  # above this, differences in rho say nothing
_FAINT = 0.2  # a one-way link can leave a little skill in the wrong direction
_MOST_OF = 0.8

_Search = tuple[Ints, Floats, Ints]  # neighbours, their weights, and the origins


@dataclass(frozen=True)
class Finding:
    """What a verdict needs, apart from the p-value."""

    cause: Any
    effect: Any
    lag: int
    rho: float
    in_step: bool
    period: float

    def judge(self, p: float) -> tuple[bool, str]:
        """Whether the cause drives the effect, and that in words."""
        cause, effect, figures = self.cause, self.effect, f"(rho {self.rho:.2f}, p = {p:.2g})"
        if math.isnan(p):
            return False, f"{effect} recovers {cause} with rho {self.rho:.2f} at lag {self.lag}; not tested."
        if self.lag < 0 and p <= LEVEL:
            return False, f"No evidence that {cause} drives {effect}: it follows {effect} instead."
        if p > LEVEL:
            beyond = f", beyond a cycle of {self.period:.3g} steps" if self.period else ""
            return False, f"No evidence that {cause} drives {effect}{beyond} {figures}."
        if self.rho < _FAINT:
            return False, f"{effect} holds too faint a record of {cause} to call it a link {figures}."
        doubt = " They move in step, so the reverse, or a shared driver, fits as well." * self.in_step
        return True, f"{cause} drives {effect}, lag {self.lag} {figures}.{doubt}"


class Link:
    """How well the states of `effect` recover `cause`. Choices and the test use at most `most` origins."""

    def __init__(
        self,
        table: pd.DataFrame,
        cause: Any,
        effect: Any,
        E: int | None,
        tau: int,
        max_lag: int | None,
        exclusion: int,
        season: int | None,
        most: int,
    ) -> None:
        self._cause, followed = table[cause].to_numpy(), table[effect].to_numpy()
        require_variation(self._cause, repr(cause), FEWEST)
        require_variation(followed, repr(effect), FEWEST)
        both = np.isfinite(self._cause + followed)
        size = int(both.sum())
        self._reach = min(10, size // 12) if max_lag is None else max_lag
        require_integer("max_lag", self._reach, 0, min(MAX_LAG, len(table) // 2))
        self._tau, self._exclusion, self._size, self._most = tau, exclusion, size, most
        fewer = range(1, min(_LARGEST_E, max(2, size // 12)) + 1)
        if E is not None:
            require_integer("E", E, 1, MAX_E)
        tried = list(fewer) if E is None else [*fewer[: E - 1 if self._reach else 0], E]
        searches = self._search(followed, tried)
        if (E or 1) not in searches:
            raise TooLittleError(
                f"{cause!r} and {effect!r} share too few states for this E, tau and exclusion"
            )
        self._tested = list(searches.values()) if E is None else [searches[E]]

        seasons, period = seasons_of(self._cause, season)
        shared = seasons_of(followed, season) if period else (seasons, 0.0)
        if period and not shared[1]:  # only a season that both have can mislead
            seasons, period = seasons_of(self._cause, 0)
        self._anomalies = anomalies(self._cause, seasons, period)
        grid = self._grid(self._cause, seasons, searches)
        leading = grid[:, self._reach :].max(axis=1)
        self.E = E or list(searches)[int(np.argmax(leading >= leading.max() - 0.005))]
        self.lag, plain = self._choose_lag(grid)
        if period and self.lag >= 0 and self._reach:  # a season can hide that the cause comes second
            searches = self._search(anomalies(followed, *shared), tried[:3])
            second = self._choose_lag(self._grid(self._anomalies, 0 * seasons, searches))[0]
            self.lag = second if second < 0 else self.lag

        self._attractor = attractor = Attractor.of(followed, self.E, tau, exclusion)
        self._scored = evenly(attractor.rows, MOST_SCORED)
        offsets = np.array(list(dict.fromkeys([0, -self.lag])))
        skills = attractor.skill_by_offset(self._cause, offsets, attractor.rows, self._scored)
        self.rho, self.lag_rho = float(skills[0][0]), float(skills[-1][0])
        self.correlation = correlation(self._cause[both], followed[both])
        in_step = plain and self.lag == 0 and abs(self.correlation) > _MOST_OF * self.rho
        self.finding = Finding(cause, effect, self.lag, self.lag_rho, in_step, period)

    def lag_scan(self) -> pd.DataFrame:
        """The whole library's rho at each lag."""
        lags, rows = np.arange(-self._reach, self._reach + 1), self._attractor.rows
        skills = (
            [[self.rho]]
            if len(lags) == 1
            else self._attractor.skill_by_offset(self._cause, -lags, rows, self._scored)
        )
        return pd.DataFrame({"lag": lags, "rho": [skill[0] for skill in skills]})

    def curve(self, libraries: Iterable[int] | None, samples: int, most: int, seed: int) -> pd.DataFrame:
        """The skill of random libraries of each size."""
        require_integer("seed", seed, 0)
        attractor, random = self._attractor, np.random.default_rng(seed)
        whole, lagged = attractor.knowing(self._cause), shifted(self._cause, -self.lag)
        if libraries is None:
            libraries = np.unique(
                np.geomspace(min(2 * self.E + 4, len(whole)), len(whole), 10).round().astype(int)
            )
        rows = []
        for size in libraries:
            require_integer("each of libraries", size, 2)
            rhos = np.array([[self.rho, self.lag_rho]] * samples)
            for sample in range(samples if size < len(whole) else 0):
                library = random.choice(whole, size, replace=False, shuffle=False)
                origins = whole if len(whole) <= most else np.sort(random.choice(whole, most, replace=False))
                search = (*attractor.neighbours(library, origins), origins)
                rhos[sample] = _rho(self._cause, None, search)
                if self.lag:
                    rhos[sample, 1] = _rho(lagged, None, search)
            rows.append([min(size, len(whole)), *rhos.mean(axis=0), rhos[:, 1].std()])
        return pd.DataFrame(rows, columns=["library", "rho", "lag_rho", "lag_spread"])

    def test(self, surrogates: int, seed: int) -> Floats:
        """For each kind of surrogate, a row: the strength of the link, and then each surrogate's.

        A strength is the highest skill at any E and any lag from 0 up, each in standard deviations of all
        the series' skills there. Real and surrogate are treated alike, so the choice flatters neither.
        """
        require_integer("surrogates", surrogates, 0, MAX_SURROGATES)
        strengths, batch = np.zeros((2, 1 + surrogates)), 1 + _BATCH // len(self._cause)
        counts = np.diff([*range(0, surrogates, batch), surrogates])
        draws = (
            [Surrogates(self._anomalies, seed).draw, Shifts(self._anomalies, seed).draw] if surrogates else []
        )
        for row, draw in enumerate(draws):
            rhos = [self._rhos(self._anomalies[None]), *(self._rhos(draw(count)) for count in counts)]
            skills = np.arctanh(np.clip(np.hstack(rhos), -_PERFECT, _PERFECT))
            skills -= skills.mean(axis=1, keepdims=True)
            strengths[row] = (skills / (skills.std(axis=1, keepdims=True) + 1e-9)).max(axis=0)
        return strengths

    def _rhos(self, causes: Floats) -> Floats:
        """A row for each E and lag, and a column for each of `causes`. What is missing counts as the mean."""
        series = np.zeros((self._reach + causes.shape[1], len(causes)))
        series[self._reach :] = causes.T
        series[self._reach :][np.isnan(self._cause)] = 0.0
        offsets = range(self._reach + 1)
        return np.array(
            [rho_of_many(series, *search, offset) for search in self._tested for offset in offsets]
        )

    def _search(self, effect: Floats, dimensions: list[int]) -> dict[int, _Search]:
        """The neighbours at each E that leaves enough states."""
        searches = {}
        for E in dimensions:
            attractor = Attractor.of(effect, E, self._tau, self._exclusion)
            library = attractor.knowing(self._cause)
            origins = evenly(library, self._most)
            rows, weights = attractor.neighbours(library, origins)
            found = np.isfinite(weights[:, 0])
            if found.sum() >= FEWEST // 2 + E and 10 * len(library) >= self._size:
                searches[E] = (rows[found], weights[found], origins[found])
        return searches

    def _grid(self, cause: Floats, seasons: Floats, searches: dict[int, _Search]) -> Floats:
        """The skill beyond `seasons`, with a row for each search and a column for each lag."""
        lags = range(-self._reach, self._reach + 1)
        lagged = ((shifted(cause, -lag), shifted(seasons, -lag)) for lag in lags)
        return np.array([[_rho(*pair, search) for search in searches.values()] for pair in lagged]).T

    def _choose_lag(self, grid: Floats) -> tuple[int, bool]:
        """The lag, and whether one coordinate was enough to find it.

        A state of E coordinates recovers a stretch of E steps, which smears the peak towards longer lags. So
        the lag is read at the smallest E that has most of the skill. A peak below 0 must be a clear one.
        """
        peaks = grid.max(axis=1)
        fewest = int(np.argmax(peaks >= min(_MOST_OF * peaks.max(), peaks.max())))
        skills = np.arctanh(np.clip(grid[fewest], -1 + 1e-12, 1 - 1e-12))
        best = self._reach + int(np.argmax(skills[self._reach :]))
        if skills.max() > skills[best] + 3 * math.sqrt(2 / min(self._size, self._most)):
            best = int(np.argmax(skills))
        return best - self._reach, fewest == 0


def _rho(outcomes: Floats, seasons: Floats | None, search: _Search) -> float:
    """Simplex's rho, beyond any `seasons`. A neighbour with no outcome leaves its share to the others."""
    rows, weights, origins = search
    estimates = estimate(outcomes, rows, weights)
    short = np.flatnonzero(np.isnan(estimates))
    followed = outcomes[rows[short]]
    shares = weights[short] * np.isfinite(followed)
    with np.errstate(invalid="ignore"):
        estimates[short] = np.nansum(shares * followed, axis=1) / shares.sum(axis=1)
    level = 0.0 if seasons is None else seasons[origins]
    return float(np.nan_to_num(scores(outcomes[origins] - level, estimates - level)[0]))
