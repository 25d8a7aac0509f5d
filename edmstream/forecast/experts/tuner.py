"""Chooses the local expert's embedding by racing rival recipes on past readings, a little each step."""

from collections.abc import Sequence

import numpy as np

from edmstream.forecast.experts.kernel_ridge import (
    NEIGHBOURS,
    SIZE,
    factorise,
    gather,
    regress,
    ridge_for,
    similarities,
)
from edmstream.forecast.experts.local import Local, Recipe, embed
from edmstream.forecast.experts.trail import FILLED, OBSERVED
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.history import outcome
from edmstream.space.ranking import restart
from edmstream.state import Stateful

DEPTHS = (1, 2, 3, 5, 8, 12, 18, 26)
LONGEST_TAU = 32
_CHANNEL_DEPTHS = (1, 3, 8)
_CHANNELS_A_RACE = 4
_MOST_COORDINATES = 48
_LAP = 24  # forecasts in one turn of one recipe
_LAPS = 16
_LIBRARY = 4096
_FIRST_RACE = 24


class Tuner(Stateful):
    """Races of the recipe in use against its variations, dropping the slower half at each doubling.

    Every recipe forecasts the same past readings from what preceded them. The winner takes over if its lead
    is larger than chance.
    """

    def __init__(self) -> None:
        self.due = _FIRST_RACE
        self._races = 0
        self._origins: Ints = np.zeros(0, np.int64)
        self._errors: dict[Recipe, Floats] = {}
        self._distance = 0

    def turn(self, local: Local, scales: Sequence[float], age: int) -> Recipe:
        """Run one lap, and return the recipe to use. `age` counts the rows that this tuner has seen."""
        self.due = age + min(48, 2 + age // 256)
        if not self._errors:
            self._start(local, len(scales))
        recipe = min(self._errors, key=lambda recipe: len(self._errors[recipe]))
        done = len(self._errors[recipe])
        lap = self._lap(local, recipe, scales, self._origins[done : done + _LAP])
        self._errors[recipe] = np.concatenate([self._errors[recipe], lap])
        if recipe != next(reversed(self._errors)) or done + len(lap) < self._distance:
            return local.recipe
        return self._judge(local.recipe)

    def _start(self, local: Local, channels: int) -> None:
        trail = local.trail
        stop = trail.origin + trail.size - 1
        recent = np.arange(stop - min(trail.size // 2, _LIBRARY // 2), stop)
        self._origins = np.random.default_rng(self._races).permutation(recent)[: _LAP * _LAPS]
        self._distance = min(_LAP, len(self._origins))
        rivals = variations(local.recipe, channels, self._races)
        fitting = [recipe for recipe in rivals if recipe[0] * max(recipe[1:]) <= trail.size // 4]
        self._errors = {recipe: np.zeros(0) for recipe in [local.recipe, *fitting]}
        self._races += 1

    def _lap(self, local: Local, recipe: Recipe, scales: Sequence[float], origins: Ints) -> Floats:
        trail, embedding = local.trail, embed(recipe, scales)
        errors = np.empty(len(origins))
        _backtest(
            trail.values, embedding.channels, embedding.lags, embedding.weights, trail.steps, embedding.span,
            origins - trail.origin, local.anchor, local.noise, errors,
        )  # fmt: skip
        return errors

    def _judge(self, champion: Recipe) -> Recipe:
        errors = np.array(list(self._errors.values()))
        gains = (errors[0] - errors) / (errors[0].mean() or np.inf)
        recipes = list(self._errors)
        order = 1 + np.argsort(-gains[1:].mean(axis=1), kind="stable")
        doubt = gains.std(axis=1) / np.sqrt(gains.shape[1])
        hopeful = [i for i in order if gains[i].mean() > -doubt[i]]
        if hopeful and self._distance < len(self._origins):
            self._distance = min(2 * self._distance, len(self._origins))
            left = [0, *hopeful[: max(1, len(order) // 2)]]
            self._errors = {recipes[i]: errors[i] for i in left}
            return champion
        self._errors = {}
        for i in hopeful:
            joins = np.count_nonzero(recipes[i]) > np.count_nonzero(champion)
            if gains[i].mean() > 0.01 + (3 if joins else 1) * doubt[i]:
                return recipes[i]
        return champion


def variations(recipe: Recipe, channels: int, race: int) -> list[Recipe]:
    """Other depths, other delays, and a few channels added, deepened or dropped, taking turns by `race`."""
    tau, depth, *others = (*recipe, *[0] * (channels + 1 - len(recipe)))
    rung = DEPTHS.index(depth)
    shallower = DEPTHS[max(rung - 2, 0)]
    deeper = DEPTHS[min(rung + 2, len(DEPTHS) - 1)]
    shapes = [(tau, other) for other in DEPTHS]
    shapes += [(2 * tau, depth), (2 * tau, shallower), (4 * tau, 12), (tau // 2, depth), (tau // 2, deeper)]
    found = [(*shape, *others) for shape in shapes if 1 <= shape[0] <= LONGEST_TAU]
    turns = [(race * _CHANNELS_A_RACE + i) % len(others) for i in range(min(_CHANNELS_A_RACE, len(others)))]
    for channel in sorted({*turns, *(i for i, used in enumerate(others) if used)}):
        for lags in (0, *_CHANNEL_DEPTHS):
            found.append((tau, depth, *others[:channel], lags, *others[channel + 1 :]))
    trimmed = (tuple(np.trim_zeros(list(recipe), "b")) for recipe in found)
    return [other for other in trimmed if other != recipe and sum(other[1:]) <= _MOST_COORDINATES]


@kernel
def _backtest(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    steps: Ints,
    span: int,
    origins: Ints,
    anchor: float,
    noise: float,
    errors: Floats,
) -> None:
    """The absolute error one step after each origin; persistence's where it has no state."""
    rows, squares, query = np.zeros(NEIGHBOURS, np.int64), np.empty(NEIGHBOURS), np.empty(len(lags))
    kept, outcomes = np.empty(SIZE, np.int64), np.empty((1, SIZE))
    gram, factor = np.empty((SIZE, SIZE)), np.empty((SIZE, SIZE))
    for i in range(len(origins)):
        now = max(origins[i], 0)
        first = max(span, now - _LIBRARY)
        rows[0] = -1
        found = restart(values, channels, lags, weights, query, now, first, first, now - 1, rows, squares)
        count = gather(values, steps, now + 1, rows, max(found, 0), anchor, kept, outcomes)
        if count:
            similarities(values, channels, lags, weights, now, kept, count, gram)
        ridge = ridge_for(noise, outcomes[0], gram, count)
        factorise(gram, count, ridge, factor)
        forecast = anchor * values[FILLED, now] + regress(factor, count, ridge, outcomes[0])[0]
        truth = outcome(values[OBSERVED], steps, now + 2, now, 1)
        error = abs(truth - (forecast if forecast == forecast else values[FILLED, now]))
        errors[i] = error if error == error else 0.0
