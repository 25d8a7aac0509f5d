"""Chooses the local expert's embedding by racing rival recipes on past readings, a little each step."""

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
_CHANNELS_A_RACE = 6
_MOST_COORDINATES = 24  # of other channels
_LAP = 24  # forecasts in one turn of one recipe
_LAPS = 16
_LIBRARY = 4096
_FIRST_RACE = 24
_SLOWEST = 256  # steps between laps
_FORESIGHT = 0.04  # the lead that a window twice as long starts with
_CHANGED = 5.0
_REBORN = 1000  # the age at whose pace laps run after a change


class Tuner(Stateful):
    """Races of the recipe in use against its variations, dropping the slower half at each doubling.

    Every recipe forecasts the same past readings from what preceded them. The winner takes over if its lead
    is larger than chance. One tuner varies the other channels and another the target's depth and delay, so
    that useless channels do not slow the second.
    """

    def __init__(self, of_channels: bool) -> None:
        self.of_channels = of_channels
        self.due = _FIRST_RACE
        self._races = 0
        self._origins: Ints = np.zeros(0, np.int64)
        self._errors: dict[Recipe, Floats] = {}  # the recipe in use comes first
        self._distance = 0
        self._usual_loss = 0.0
        self._born = 0

    def turn(self, local: Local, age: int, loss: float) -> None:
        """Run one lap, and hand `local` the winner if that ends a race.

        Laps grow rarer with `age`, the rows seen, and quicken again when the recent mean square error `loss`
        jumps, which means that the feed has changed.
        """
        if age - self._born > _REBORN and loss > _CHANGED * self._usual_loss:
            self._born, self._usual_loss, self._errors = age - _REBORN, loss, {}
        self._usual_loss += 0.05 * (loss - self._usual_loss)
        self.due = age + min(_SLOWEST, 3 + (age - self._born) ** 2 // 400_000)
        if not self._errors:
            self._start(local)
        recipes = list(self._errors)
        recipe = min(recipes, key=lambda recipe: len(self._errors[recipe]))
        done = len(self._errors[recipe])
        lap = _lap(local, recipe, self._origins[done : done + _LAP])
        self._errors[recipe] = np.concatenate([self._errors[recipe], lap])
        if (
            recipe == recipes[-1]
            and done + len(lap) >= self._distance
            and (winner := self._judge(local.anchor))
        ):
            # The other tuner may have changed its part of the recipe during this race.
            shape, channels = (local.recipe, winner) if self.of_channels else (winner, local.recipe)
            local.adopt(shape[:2] + channels[2:], local.scales)

    def _start(self, local: Local) -> None:
        trail = local.trail
        stop = trail.origin + trail.size - 1
        recent = np.arange(stop - min(trail.size // 2, _LIBRARY // 2), stop)
        self._origins = np.random.default_rng(self._races).permutation(recent)[: _LAP * _LAPS]
        self._distance = min(_LAP, len(self._origins))
        if self.of_channels:
            rivals = other_channels(local.recipe, len(local.scales) - 1, self._races)
        else:
            rivals = other_shapes(local.recipe)
        fitting = [recipe for recipe in rivals if recipe[0] * max(recipe[1:]) <= trail.size // 4]
        self._errors = {recipe: np.zeros(0) for recipe in [local.recipe, *fitting]}
        self._races += 1

    def _judge(self, smoothness: float) -> Recipe | None:
        recipes, errors = list(self._errors), np.array(list(self._errors.values()))
        gains = (errors[0] - errors) / (errors[0].mean() or np.inf)
        leads, doubts = gains.mean(axis=1), gains.std(axis=1) / np.sqrt(gains.shape[1])
        # On a finely sampled feed, windows of many lengths tie one step ahead, but further on one under
        # a quarter of a period loses. A sine's period is 4.4 / sqrt(1 - smoothness).
        quarter = 1.1 / np.sqrt(max(1 - smoothness, 1e-4))
        windows = np.minimum([tau * depth for tau, depth, *_ in recipes], quarter)
        leads += _FORESIGHT * np.log2(windows / windows[0])
        order: list[int] = (1 + np.argsort(-leads[1:], kind="stable")).tolist()
        hopeful = [i for i in order if leads[i] > -doubts[i]]
        self._errors = {}
        if hopeful and self._distance < len(self._origins):
            self._distance = min(2 * self._distance, len(self._origins))
            self._errors = {recipes[i]: errors[i] for i in [0, *hopeful[: max(1, len(order) // 2)]]}
            return None
        for i in hopeful:
            # Many channels are tried, so one must lead by more to join.
            joins = np.count_nonzero(recipes[i]) > np.count_nonzero(recipes[0])
            if leads[i] > 0.01 + (3.5 if joins else 1) * doubts[i]:
                return recipes[i]
        return None


def other_shapes(recipe: Recipe) -> list[Recipe]:
    """The recipe with the target at every other depth, and at a few other delays."""
    tau, depth, *others = recipe
    rung = DEPTHS.index(depth)
    shallower, deeper = DEPTHS[max(rung - 2, 0)], DEPTHS[min(rung + 2, len(DEPTHS) - 1)]
    shapes = [(tau, other) for other in DEPTHS]
    shapes += [(2 * tau, depth), (2 * tau, shallower), (4 * tau, 12), (tau // 2, depth), (tau // 2, deeper)]
    return [(*shape, *others) for shape in shapes if 1 <= shape[0] <= LONGEST_TAU]


def other_channels(recipe: Recipe, channels: int, race: int) -> list[Recipe]:
    """The recipe with one channel added, deepened or dropped. Channels not in use take turns by `race`."""
    depths = [*recipe[2:], *[0] * (2 + channels - len(recipe))]
    turns = {(race * _CHANNELS_A_RACE + i) % channels for i in range(_CHANNELS_A_RACE)}
    found = []
    for channel in sorted(turns | {i for i, depth in enumerate(depths) if depth}):
        for depth in (0, *_CHANNEL_DEPTHS):
            changed = [*depths[:channel], depth, *depths[channel + 1 :]]
            while changed and not changed[-1]:
                changed.pop()
            if sum(changed) <= _MOST_COORDINATES:
                found.append((*recipe[:2], *changed))
    return found


def _lap(local: Local, recipe: Recipe, origins: Ints) -> Floats:
    trail, embedding, errors = local.trail, embed(recipe, local.scales), np.empty(len(origins))
    _backtest(
        trail.values, embedding.channels, embedding.lags, embedding.weights, trail.steps, embedding.span,
        origins - trail.origin, local.anchor, local.noise, errors,
    )  # fmt: skip
    return errors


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
