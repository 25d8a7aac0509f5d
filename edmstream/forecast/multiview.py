"""Multiview embedding: many small embeddings of several channels, and the mean of the best."""

import itertools
import math

import numpy as np

from edmstream.arguments import require_integer
from edmstream.forecast.base import Explanation, Forecaster
from edmstream.forecast.simplex import NEAREST_FLOOR, project, simplex_weights
from edmstream.forecast.textbook import MAX_TAU, with_outcomes
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import Embedding
from edmstream.space.history import History
from edmstream.space.ranking import restart

_MEMORY = 500
_AUDITION = 12  # steps between renewals of the pool
_TRUST = 32  # scores after which a view is half believed


class Multiview(Forecaster):
    """Average the simplex forecasts of the views that have lately forecast best (Ye and Sugihara 2016).

    A view is a choice of `E` coordinates from the lags of all channels, at least one of them unlagged. Many
    views see more of a short, noisy, multichannel feed than any one embedding does.

    Parameters
    ----------
    E
        Coordinates in a view.
    lags, tau
        Lags of each channel to choose from, and the steps between them.
    pool
        The most views scored at once, which bounds the cost. If there are more, the worst of the pool keep
        giving way to variations of the best. The best square root of the pool are averaged.
    capacity
        The library keeps the states of this many latest steps. The cost grows with it.

    Examples
    --------
    >>> drive = np.random.default_rng(0).random(300)
    >>> model = Multiview(E=2)
    >>> model.learn_many(np.roll(drive, 2), {"drive": drive})
    >>> "drive(t-1)" in model.views[0]
    True
    """

    def __init__(
        self, E: int = 3, lags: int = 3, tau: int = 1, pool: int = 128, capacity: int = 2000
    ) -> None:
        require_integer("E", E, 1, 16)
        require_integer("lags", lags, 1, 64)
        require_integer("tau", tau, 1, MAX_TAU)
        require_integer("pool", pool, 1, 10_000)
        require_integer("capacity", capacity, 2)
        self.E = E
        self.lags = lags
        self.tau = tau
        self.pool = pool
        self.capacity = capacity
        span = int((lags - 1) * tau)
        self._history = History(int(capacity) + span, span)
        self._fill_pool()

    @property
    def views(self) -> list[list[str]]:
        """The coordinates of the views being averaged, best first."""
        labels = self._coordinates.labels(self._history.names)
        return [[labels[coordinate] for coordinate in view] for view in self._best()]

    def explain(self) -> Explanation:
        """How the next forecast is made. A state that is near in several views appears once for each."""
        (forecast,), (spread,) = self._predict(1)
        if math.isnan(forecast):
            return Explanation()
        history, coordinates = self._history, self._coordinates
        found = []
        for view in self._best():
            rows, squares = self._neighbours(view)
            kept = with_outcomes(
                history.values[0], history.steps, history.size, rows, squares, len(rows), len(view) + 1, 1
            )
            weights = simplex_weights(kept[2], NEAREST_FLOOR * history.scales[0])
            found.append((*kept, weights / (weights.sum() or 1)))
        rows, outcomes, distances, weights = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(distances, kind="stable")
        state = coordinates.states(history.values, history.size - 1).tolist()
        return Explanation(
            forecast,
            spread**2,
            dict(zip(coordinates.labels(history.names), state, strict=True)),
            history.steps[rows[order]].tolist(),
            distances[order].tolist(),
            (weights[order] / weights.sum()).tolist(),
            outcomes[order].tolist(),
        )

    def _fill_pool(self) -> None:
        """Start with every view, or if they are too many with a sample."""
        lags, channels = int(self.lags), len(self._history.names)
        self._coordinates = Embedding(
            (c, lag * int(self.tau)) for c in range(channels) for lag in range(lags)
        )
        count, size = channels * lags, min(int(self.E), channels * lags)
        self._complete = math.comb(count, size) - math.comb(count - channels, size) <= self.pool
        views: set[tuple[int, ...]] = set()
        if self._complete:
            views = set(filter(self._is_view, itertools.combinations(range(count), size)))
        rng = np.random.default_rng(0)
        while not self._complete and len(views) < self.pool:
            view = tuple(sorted(rng.choice(count, size, replace=False).tolist()))
            views.update([view] if self._is_view(view) else [])
        self._views: Ints = np.array(sorted(views), np.int64)
        self._losses, self._scored = np.zeros(len(views)), np.zeros(len(views))
        self._last = np.full(len(views), np.nan)
        self._usual = 0.0

    def _is_view(self, view: tuple[int, ...]) -> bool:
        return len(set(view)) == len(view) and any(coordinate % self.lags == 0 for coordinate in view)

    def _learn(self) -> None:
        history = self._history
        if len(history.names) * self.lags != len(self._coordinates):
            self._fill_pool()
        self._coordinates.weights = self._coordinates.equalising_weights(history.scales)
        squares = (self.latest - self._last) ** 2
        known = squares == squares
        if known.any():
            # Errors are relative to the pool's, so that views that joined at different times compare, and no
            # one reading decides the ranking.
            typical = float(squares[known].mean())
            self._usual += (min(typical, 10 * self._usual or typical) - self._usual) / 20
            relative = np.where(known, squares, 2 * typical) / (max(typical, self._usual) or 1)
            self._scored += 1
            gain = relative - relative.mean() - self._losses
            self._losses += gain / np.minimum(1 + self._scored / 4, _MEMORY)
        if not self._complete and history.step % _AUDITION == _AUDITION - 1:
            self._renew_pool()
        self._last = self._project(self._views, 1)[:, 0, 0].copy()

    def _renew_pool(self) -> None:
        rng = np.random.default_rng(self._history.step)
        best, present = self._best(), set(map(tuple, self._views.tolist()))
        for place in np.argsort(-self._losses, kind="stable")[: len(self._views) // 3]:
            changed = best[rng.integers(len(best))].tolist()
            changed[rng.integers(len(changed))] = int(rng.integers(len(self._coordinates)))
            view = tuple(sorted(changed))
            if view not in present and self._is_view(view):
                present.add(view)
                self._views[place], self._losses[place], self._scored[place] = view, 0.0, 0.0

    def _best(self) -> Ints:
        trusted = self._losses * self._scored / (self._scored + _TRUST)
        return self._views[np.argsort(trusted, kind="stable")[: math.isqrt(len(self._views))]]

    def _predict(self, horizon: int) -> tuple[list[float], list[float]]:
        forecasts, spreads = self._project(self._best(), horizon).transpose(1, 0, 2)
        counts = (forecasts == forecasts).sum(axis=0)
        with np.errstate(invalid="ignore"):
            means = np.nansum(forecasts, axis=0) / counts
            variances = np.nansum(spreads**2 + (forecasts - means) ** 2, axis=0) / counts
        return means.tolist(), np.sqrt(variances).tolist()

    def _first(self) -> int:
        return max(self._coordinates.span, self._history.size - int(self.capacity))

    def _neighbours(self, view: Ints) -> tuple[Ints, Floats]:
        history, every = self._history, self._coordinates
        return _search(
            history.values, every.channels, every.lags, every.weights, view, self._first(), history.size, 1
        )

    def _project(self, views: Ints, horizon: int) -> Floats:
        """Simplex forecasts and spreads, by view."""
        history, every = self._history, self._coordinates
        result = np.full((len(views), 2, horizon), np.nan)
        if history.size:
            _project_views(
                history.values, every.channels, every.lags, every.weights, views, self._first(),
                history.steps, history.size, NEAREST_FLOOR * history.scales[0], result,
            )  # fmt: skip
        return result


@kernel
def _search(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    view: Ints,
    first: int,
    size: int,
    horizon: int,
) -> tuple[Ints, Floats]:
    """The nearest states in one view, with some to spare for unknown outcomes."""
    own_channels, own_lags = np.empty(len(view), np.int64), np.empty(len(view), np.int64)
    own_weights, query = np.empty(len(view)), np.empty(len(view))
    for j in range(len(view)):
        own_channels[j], own_lags[j], own_weights[j] = channels[view[j]], lags[view[j]], weights[view[j]]
    wanted = min(len(view) + 1 + horizon, size)
    rows, squares = np.empty(wanted, np.int64), np.empty(wanted)
    for i in range(wanted):
        rows[i] = -1
    restart(
        values, own_channels, own_lags, own_weights, query, size - 1, first, first, size - 2, rows, squares
    )
    return rows, squares


@kernel
def _project_views(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    views: Ints,
    first: int,
    steps: Ints,
    size: int,
    floor: float,
    result: Floats,
) -> None:
    for i in range(len(views)):
        rows, squares = _search(values, channels, lags, weights, views[i], first, size, result.shape[2])
        project(values, 0, steps, size, rows, squares, len(rows), views.shape[1] + 1, floor, result[i])
