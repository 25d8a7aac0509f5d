"""What every edmstream forecaster offers, on top of river's Forecaster."""

import abc
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from river.time_series import base

from edmstream.arguments import require_integer
from edmstream.forecast.readings import Readings, as_column, rows
from edmstream.jit import Floats
from edmstream.space.history import Channels, History
from edmstream.state import Stateful

MAX_HORIZON = 100_000

Future = Sequence[Channels | None] | None


@dataclass
class Explanation:
    """How a forecast was made. Lists are empty, and numbers NaN, while the model cannot forecast.

    Attributes
    ----------
    forecast, variance
        The forecast, and the weighted spread of the neighbours' outcomes around it.
    state
        The present state, by coordinate: ``target(t)``, ``target(t-1)``, ``pressure(t)`` and so on.
    neighbours, distances, weights, outcomes
        For each neighbour, nearest first: its step, counted from 0, its distance, its share of the weight,
        and what followed it.
    intercept, coefficients
        The local linear map, if the model fits one: ``intercept + coefficients . state = forecast``.
    """

    forecast: float = math.nan
    variance: float = math.nan
    state: dict[str, float] = field(default_factory=dict)
    neighbours: list[int] = field(default_factory=list, repr=False)
    distances: list[float] = field(default_factory=list, repr=False)
    weights: list[float] = field(default_factory=list, repr=False)
    outcomes: list[float] = field(default_factory=list, repr=False)
    intercept: float = math.nan
    coefficients: dict[str, float] = field(default_factory=dict)


class Forecaster(Stateful, base.Forecaster[Channels]):
    """A river forecaster that learns from a `History`.

    Attributes
    ----------
    latest
        The last reading as it was stored: NaN if it was missing or absurd.
    """

    _history: History
    latest = math.nan

    def learn_one(self, y: float | None, x: Channels | None = None) -> None:
        """Take one reading, and the other channels read with it. None, NaN and infinity are missing."""
        self.latest = self._history.append(y, x)
        self._learn()

    def learn_many(self, ys: Any, X: Any = None) -> None:
        """Take readings in order, as `learn_one` would. `X` is a frame, or a mapping of columns."""
        for y, x in rows(ys, X):
            self.learn_one(y, x)

    def skip(self, steps: int) -> None:
        """Take that many missing readings. A long gap costs no more than a short one."""
        require_integer("steps", steps, 0)
        taken = min(steps, self._history.longest_gap + 1)
        for _ in range(taken):
            self.learn_one(math.nan)
        self._history.skip(steps - taken)

    def forecast(self, horizon: int, xs: Future = None) -> list[float]:
        """The next `horizon` readings, with NaN for any that the model cannot forecast.

        No model here needs `xs`, the future values of other channels; `free_run` uses them.
        """
        return self.predict(horizon)[0]

    def predict(self, horizon: int) -> tuple[list[float], list[float]]:
        """The forecasts, and for each a local spread, which `Intervals` calibrates into bounds."""
        if type(horizon) is not int or not 0 < horizon <= MAX_HORIZON:
            require_integer("horizon", horizon, 1, MAX_HORIZON)
            horizon = int(horizon)
        return self._predict(horizon)

    def replay(self, ys: Any, X: Any = None, horizon: int = 1) -> Floats:
        """Learn each reading in turn. Row t of the result is ``forecast(horizon)`` after reading t."""
        require_integer("horizon", horizon, 1, MAX_HORIZON)
        targets = as_column(ys)
        forecasts = np.empty((len(targets), horizon))
        self._replay(rows(targets, X), forecasts)
        return forecasts

    def recall(self) -> Iterator[tuple[int, float, Channels | None]]:
        """What it remembers, oldest first, as the arguments of `skip` and then `learn_one` for each step."""
        previous = None
        for step, y, x in self._stored():
            yield 0 if previous is None else step - previous - 1, y, x or None
            previous = step
        if previous is not None and previous < self._history.step:
            yield self._history.step - previous - 1, math.nan, None

    def begin_regime(self, regime: int, age: int) -> None:
        """Hear that regime number `regime` began `age` steps ago. Textbook models keep their library."""

    @abc.abstractmethod
    def explain(self) -> Explanation:
        """How the next reading's forecast is made."""

    def _replay(self, readings: Readings, forecasts: Floats) -> None:
        """Take a reading for each row of `forecasts`, and fill that row."""
        for row, (y, x) in zip(forecasts, readings, strict=False):
            self.learn_one(y, x)
            row[:] = self._predict(len(row))[0]

    def _stored(self) -> Iterator[tuple[int, float, Channels]]:
        """Each stored step, with its reading and its other channels."""
        names = self._history.names[1:]
        return (
            (step, y, dict(zip(names, others, strict=True))) for step, (y, *others) in self._history.items()
        )

    @abc.abstractmethod
    def _learn(self) -> None:
        """Learn from the row that was just added to the history."""

    @abc.abstractmethod
    def _predict(self, horizon: int) -> tuple[list[float], list[float]]: ...
