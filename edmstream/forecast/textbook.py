"""What simplex and S-map share: a fixed embedding, a library, and direct forecasts from it."""

import abc
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from edmstream.arguments import require_integer
from edmstream.forecast.base import MAX_HORIZON, Explanation, Forecaster, Future
from edmstream.forecast.readings import rows
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import Embedding
from edmstream.space.history import TARGET, History, as_number, outcome
from edmstream.space.index import NeighbourIndex

MAX_E = 256
MAX_TAU = 100_000

PerChannel = int | Mapping[Any, int]


class Textbook(Forecaster):
    """A forecaster whose embedding the user chooses. `Simplex` describes the parameters."""

    def __init__(
        self, E: PerChannel, tau: PerChannel, k: int | None, exclusion: int, capacity: int | None, scale: bool
    ) -> None:
        dimensions, delays = _settings("E", E, MAX_E), _settings("tau", tau, MAX_TAU)
        if k is not None:
            require_integer("k", k, 1)
        require_integer("exclusion", exclusion, 0)
        if capacity is not None:
            require_integer("capacity", capacity, 2)
        self.E = dict(E) if isinstance(E, Mapping) else E
        self.tau = dict(tau) if isinstance(tau, Mapping) else tau
        self.k = k
        self.exclusion = exclusion
        self.capacity = capacity
        self.scale = scale
        span = int((max(dimensions) - 1) * max(delays))
        only = [name for name in E if name != TARGET] if isinstance(E, Mapping) else None
        self._history = History(None if capacity is None else int(capacity) + span, span, only)
        self._embed()

    def learn_many(self, ys: Any, X: Any = None) -> None:
        """Take readings in order, as `learn_one` would. `X` is a frame, or a mapping of columns."""
        for y, x in rows(ys, X):
            self.latest = self._history.append(y, x)
        self._learn(at_once=True)

    def forecast_from(self, ys: Any, X: Any = None, horizon: int = 1) -> list[float]:
        """Forecast what would follow the readings `ys`, from the library as it is. Nothing is learned."""
        require_integer("horizon", horizon, 1, MAX_HORIZON)
        history, embedding = self._history, self._index.embedding
        path = [[math.nan] * len(history.names)] * (embedding.span + 1)
        path += [[y, *((x or {}).get(name, math.nan) for name in history.names[1:])] for y, x in rows(ys, X)]
        query = embedding.states(np.array(path).T, len(path) - 1)
        forecasts: list[float] = self._project(query, int(horizon), 0, history.size - 2)[0].tolist()
        return forecasts

    def free_run(self, steps: int, xs: Future = None) -> list[float]:
        """Forecast one step at a time, feeding each forecast back. Nothing is learned.

        Other channels take their values from `xs`, one mapping a step, and are forecast where it has none.
        """
        require_integer("steps", steps, 1, MAX_HORIZON)
        history, embedding, last = self._history, self._index.embedding, self._last()
        known = min(history.size, embedding.span + 1)
        path = np.full((len(history.names), embedding.span + 1 + steps), np.nan)
        now = embedding.span
        path[:, now + 1 - known : now + 1] = history.values[:, history.size - known : history.size]
        for step in range(steps):
            query = embedding.states(path, now + step)
            given = (xs[step] if xs is not None and step < len(xs) else None) or {}
            for channel, name in enumerate(history.names):
                value = as_number(given.get(name), name) if channel else math.nan
                if not math.isfinite(value):
                    value = self._project(query, 1, channel, last)[0, 0]
                path[channel, now + step + 1] = value
        forecasts: list[float] = path[0, now + 1 :].tolist()
        return forecasts

    def explain(self, ahead: int = 1) -> Explanation:
        """How the forecast for `ahead` steps on is made."""
        require_integer("ahead", ahead, 1, MAX_HORIZON)
        history, index = self._history, self._index
        forecast = self._predict(int(ahead))[0][-1]
        if math.isnan(forecast):
            return Explanation()
        neighbours, outcomes, distances = self._neighbours(int(ahead))
        weights = self._weigh(distances)
        explanation = Explanation(
            forecast,
            float(np.average((outcomes - forecast) ** 2, weights=weights)),
            dict(zip(index.embedding.labels(history.names), index.query.tolist(), strict=True)),
            history.steps[neighbours].tolist(),
            distances.tolist(),
            (weights / weights.sum()).tolist(),
            outcomes.tolist(),
        )
        self._describe(explanation, neighbours, outcomes, weights)
        return explanation

    def _learn(self, at_once: bool = False) -> None:
        if self._history.scales is not self._scales:
            self._embed()
        self._index.refresh(at_once)

    def _embed(self) -> None:
        """Follow the history's channels and their scales."""
        history = self._history
        if len(history.names) != len(getattr(self, "_scales", ())):
            coordinates = [
                (channel, lag * _setting(self.tau, name, 1))
                for channel, name in enumerate(history.names)
                for lag in range(_setting(self.E, name, 0))
            ]
            capacity = None if self.capacity is None else int(self.capacity)
            self._index = NeighbourIndex(history, Embedding(coordinates), capacity)
        self._scales = history.scales
        if self.scale and len(history.names) > 1:
            self._index.embedding.weights = self._index.embedding.equalising_weights(history.scales)

    def _last(self) -> int:
        """The row of the newest state that may be a neighbour."""
        history = self._history
        return history.row_before(int(self.exclusion) + 1) if self.exclusion else history.size - 2

    def _predict(self, horizon: int) -> tuple[list[float], list[float]]:
        forecasts, spreads = self._project(None, horizon, 0, self._last()).tolist()
        return forecasts, spreads

    def _project(self, query: Floats | None, horizon: int, channel: int, last: int) -> Floats:
        """Forecasts and spreads of `channel`, as two rows, from `query` or else the latest state."""
        index, k = self._index, self._count()
        result = np.empty((2, horizon))
        # Neighbours whose outcome is unknown are passed over, so more than k may be needed.
        wanted = k + horizon - 1
        while True:
            found = index.search(wanted if wanted <= last else max(last + 1, 1), last, query)
            if self._from_neighbours(found, k, channel, result) or found < wanted:
                return result
            wanted *= 2

    def _neighbours(self, ahead: int) -> tuple[Ints, Floats, Floats]:
        """The rows, outcomes and distances behind the forecast that was just made."""
        history, index = self._history, self._index
        return with_outcomes(
            history.values[0], history.steps, history.size, index.rows, index.squares,
            len(index.rows), self._count(), ahead,
        )  # fmt: skip

    def _count(self) -> int:
        """How many neighbours a forecast uses."""
        return len(self._index.query) + 1 if self.k is None else int(self.k)

    @abc.abstractmethod
    def _from_neighbours(self, found: int, k: int, channel: int, result: Floats) -> bool:
        """Fill `result` from the index's last search, and say whether every step had `k` neighbours."""

    @abc.abstractmethod
    def _weigh(self, distances: Floats) -> Floats: ...

    def _describe(
        self, explanation: Explanation, neighbours: Ints, outcomes: Floats, weights: Floats
    ) -> None:
        """Add what only this model knows."""


def _settings(name: str, setting: PerChannel, most: int) -> list[int]:
    values = list(setting.values()) if isinstance(setting, Mapping) else [setting]
    for value in values or [None]:  # type: ignore[list-item]
        require_integer(name, value, 1, most)
    return values


def _setting(setting: PerChannel, name: Any, default: int) -> int:
    return int(setting.get(name, default) if isinstance(setting, Mapping) else setting)


@kernel
def with_outcomes(
    series: Floats, steps: Ints, size: int, rows: Ints, squares: Floats, found: int, k: int, ahead: int
) -> tuple[Ints, Floats, Floats]:
    """The rows, outcomes and distances of the first `k` neighbours whose outcome is known."""
    kept, outcomes, distances = np.empty(found, np.int64), np.empty(found), np.empty(found)
    count = 0
    for i in range(found):
        if count == k or rows[i] < 0:
            break
        outcomes[count] = outcome(series, steps, size, rows[i], ahead)
        if outcomes[count] == outcomes[count]:
            kept[count], distances[count] = rows[i], math.sqrt(squares[i])
            count += 1
    return kept[:count], outcomes[:count], distances[:count]
