"""The default forecaster, which tunes itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edmstream.arguments import require_integer
from edmstream.forecast.base import MAX_HORIZON, Explanation, Forecaster, Future
from edmstream.forecast.experts.blend import Blend
from edmstream.forecast.experts.ensemble import LINEAR, LOCAL, PERSISTENCE, Ensemble
from edmstream.forecast.experts.local import FIRST_RECIPE, SPREAD, Recipe
from edmstream.forecast.experts.trail import FILLED, Trail
from edmstream.space.history import TARGET, Channels, History, as_number

MAX_TUNED_HORIZON = 1000

_RECALLED = 2048  # the most rows since an onset that a rival learns
_REHEARSED = 200
_PROBATION = 2000
_RIVAL_MEMORY = 100.0
_SHELVED_ROWS = 8192
_SHELVED_REGIMES = 8
_INFLUENTIAL = 0.15


@dataclass
class Choices(Explanation):
    """What `AutoEDM` has chosen. Printing it gives a few sentences.

    The neighbours are the local expert's. Its weights sum to 1, and some may be negative.

    Attributes
    ----------
    E, tau
        The embedding: lags by channel, and the steps between them.
    ridge
        The local fit's regularisation at the present state.
    mix
        The shares of the next forecast that are ``local``, ``linear`` and ``persistence``. The local share
        plays the part of S-map's theta.
    periods
        Cycles found, in steps.
    channels
        The other channels that either expert uses.
    nonlinear
        Whether the local expert's recent errors are clearly below the linear one's.
    """

    E: dict[Any, int] = field(default_factory=dict)
    tau: int = 1
    ridge: float = math.nan
    mix: dict[str, float] = field(default_factory=dict)
    periods: list[int] = field(default_factory=list)
    channels: list[Any] = field(default_factory=list)
    nonlinear: bool = False

    def __str__(self) -> str:
        if not self.mix:
            return "No readings yet."
        embedding = ", ".join(f"E={E}" + ("" if c == TARGET else f" of {c}") for c, E in self.E.items())
        shares = ", ".join(f"{share:.0%} {name}" for name, share in self.mix.items() if share >= 0.005)
        sentences = [
            "The feed looks nonlinear." if self.nonlinear else "The feed shows no sign of nonlinearity.",
            f"The embedding is {embedding}, tau={self.tau}, with {len(self.neighbours)} neighbours.",
            f"The forecast is {shares}.",
        ]
        if self.periods:
            sentences.append(f"It has cycles of {' and '.join(map(str, self.periods))} steps.")
        if self.channels:
            sentences.append(f"It draws on {', '.join(map(str, self.channels))}.")
        return " ".join(sentences)


class AutoEDM(Forecaster):
    """Forecast with nothing to tune.

    It blends persistence, a linear model with slow and seasonal terms, and kernel ridge regression on the
    nearest states. The embedding, the channels in it, the regularisation and the blend all follow its own
    past errors, for as long as it runs. It forecasts from the first reading on, and through missing ones.

    Parameters
    ----------
    horizon
        How many steps ahead to tune. Each costs nearly as much as the first, at every reading. Further
        steps are answered on request, by feeding forecasts back.
    capacity
        The library keeps the states of this many latest steps. None keeps all.

    Examples
    --------
    >>> model, y = AutoEDM(), 0.3
    >>> for _ in range(600):
    ...     y = 3.9 * y * (1 - y)
    ...     model.learn_one(y)
    >>> abs(model.forecast(1)[0] - 3.9 * y * (1 - y)) < 1e-4
    True
    >>> model.explain().nonlinear
    True
    """

    def __init__(self, horizon: int = 1, capacity: int | None = 100_000) -> None:
        require_integer("horizon", horizon, 1, MAX_TUNED_HORIZON)
        if capacity is not None:
            require_integer("capacity", capacity, 100)
        self.horizon = horizon
        self.capacity = capacity
        self._history = History(_RECALLED)
        self._revision = 0
        self._model = Ensemble(self._trail(), int(horizon), FIRST_RECIPE)
        # After a shift, a rival that knows only the new regime competes until one of the two is dropped.
        self._rival: Ensemble | None = None
        self._contest = Blend(2, 1, _RIVAL_MEMORY)
        self._verdict_at = 0
        self._forecasts = self._model.forecasts
        self._regime = 0
        self._onset = 0
        self._shelf: dict[int, tuple[Trail, Recipe]] = {}

    def forecast(self, horizon: int, xs: Future = None) -> list[float]:
        """The next `horizon` readings; NaN before the first reading.

        `xs` holds known future values of the other channels, one mapping a step. With them, forecasts after
        the first are iterated, since a direct forecast has no use for them.
        """
        names = self._history.names[1:]
        if xs is None or not names:
            return self.predict(horizon)[0]
        require_integer("horizon", horizon, 1, MAX_HORIZON)
        future = np.array([[as_number((x or {}).get(name), name) for name in names] for x in xs])
        return [self._forecasts[0], *self._leader().iterate(int(horizon), future)[1:]]

    def begin_regime(self, regime: int, age: int) -> None:
        """Hear that regime number `regime` began `age` steps ago.

        The regime that ended is shelved, and a model of the new one alone starts to compete. If that regime
        is on the shelf, the new model starts from there.
        """
        self._settle()
        trail = self._model.trail
        start, stop = (trail.row_before(steps + 1) + 1 for steps in (trail.step - self._onset, age))
        start = max(start, stop - _SHELVED_ROWS)
        earlier = self._shelf.pop(self._regime, None)
        if earlier and earlier[0].size > 2 * (stop - start):
            self._shelf[self._regime] = earlier
        elif start < stop:
            self._shelf[self._regime] = (trail.excerpt(start, stop), self._model.local.recipe)
        self._regime, self._onset = regime, self._history.step - age
        self._challenge(age, self._shelf.get(regime))
        if len(self._shelf) > _SHELVED_REGIMES:
            del self._shelf[next(iter(self._shelf))]

    def explain(self) -> Choices:
        """What the model has chosen, and how the next reading's forecast is made."""
        model, names = self._leader(), self._history.names
        if math.isnan(self._forecasts[0]):
            return Choices()
        local, weights = model.local, (model.blend.weights[0] + 1e-300) * np.isfinite(model.table[:-1, 0])
        rows, distances, shares, outcomes, ridge = local.describe()
        E = {name: depth for name, depth in zip(names, local.recipe[1:], strict=False) if depth}
        mix = {"local": weights[LOCAL:].sum(), "linear": weights[LINEAR], "persistence": weights[PERSISTENCE]}
        influences = zip(names[1:], model.linear.influences(), strict=False)
        return Choices(
            forecast=self._forecasts[0],
            variance=model.table.item(LOCAL + SPREAD, 0) ** 2,
            state=dict(
                zip(local.index.embedding.labels([None, *names]), local.index.query.tolist(), strict=True)
            ),
            neighbours=model.trail.steps[rows].tolist(),
            distances=distances.tolist(),
            weights=shares.tolist(),
            outcomes=outcomes.tolist(),
            E=E,
            tau=local.recipe[0],
            ridge=ridge,
            mix={name: float(weight / sum(mix.values())) for name, weight in mix.items()},
            periods=list(model.linear.periods),
            channels=[name for name, influence in influences if name in E or influence > _INFLUENTIAL],
            nonlinear=model.nonlinear,
        )

    def _learn(self) -> None:
        history = self._history
        row, step = history.size - 1, history.step
        if history.steps.item(row) != step:  # deep in a gap, where nothing is stored
            return
        # If a far level was confirmed or a stray removed, what was learned may be worthless.
        if rewritten := history.revision != self._revision:
            self._revision = history.revision
            self._settle()
        model, readings = self._model, history.values[:, row].tolist()
        elapsed = step - model.trail.step
        model.learn(step, readings, history.scales)
        self._forecasts = model.forecasts
        if rewritten:
            self._challenge(_RECALLED)
        elif self._rival:
            self._rival.learn(step, readings, history.scales)
            self._contest.score(readings[0], elapsed)
            self._forecasts = self._contest.record(np.array([model.forecasts, self._rival.forecasts]))
            if history.origin + row >= self._verdict_at:
                self._settle()

    def _predict(self, horizon: int) -> tuple[list[float], list[float]]:
        model = self._leader()
        forecasts, spreads = self._forecasts[:horizon], model.table[LOCAL + SPREAD, :horizon].tolist()
        if horizon > len(forecasts):
            further = horizon - len(forecasts)
            forecasts += model.iterate(horizon)[-further:] if model.trail.size else [math.nan] * further
            spreads += spreads[-1:] * further
        return forecasts, spreads

    def _stored(self) -> Iterator[tuple[int, float, Channels]]:
        names = self._history.names[1:]
        for step, (y, _, *others) in self._model.trail.items():
            # A trail fills the other channels through gaps.
            yield step, y, dict(zip(names, others, strict=False)) if y == y else {}

    def _trail(self) -> Trail:
        return Trail(None if self.capacity is None else int(self.capacity))

    def _challenge(self, age: int, shelved: tuple[Trail, Recipe] | None = None) -> None:
        """Start a rival on the last `age` steps, and on what was shelved of the same regime."""
        history = self._history
        first = history.row_before(age + 1) + 1
        if first == history.size:
            return
        trail, recipe = self._trail(), FIRST_RECIPE
        if shelved and shelved[0].step < history.steps[first]:
            trail, recipe = shelved[0].excerpt(0, shelved[0].size), shelved[1]
        readings = list(history.items(first))
        # Only the latest are forecast as well as stored, which bounds the pause.
        rehearsed = 1 + 3 * _REHEARSED // (2 + int(self.horizon))
        for step, values in readings[:-rehearsed]:
            trail.add(step, values, trail.values.item(FILLED, trail.size - 1))
        rival = Ensemble(trail, int(self.horizon), recipe)
        for step, values in readings[-rehearsed:]:
            rival.learn(step, values, history.scales)
        self._rival, self._verdict_at = rival, history.origin + history.size + _PROBATION
        self._contest = Blend(2, int(self.horizon), _RIVAL_MEMORY)
        self._forecasts = self._contest.record(np.array([self._model.forecasts, rival.forecasts]))

    def _leader(self) -> Ensemble:
        rival = self._rival
        return rival if rival and self._contest.weights[0, 0] < 0.5 else self._model

    def _settle(self) -> None:
        self._model, self._rival = self._leader(), None
