"""The local expert: kernel ridge on the nearest states of one embedding."""

import math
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
from edmstream.forecast.experts.trail import FILLED, OBSERVED, OTHERS, Trail
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import Embedding
from edmstream.space.index import NeighbourIndex
from edmstream.state import Stateful

# tau, then E for the target and for each other channel (0 leaves it out).
Recipe = tuple[int, ...]

FIRST_RECIPE: Recipe = (1, 3)
SUPPLE, STIFF, SPREAD = range(3)  # rows of a local forecast
_RIDGE_STEP = 2.5  # the supple and the stiff fit lie this factor below and above the ridge in use
_EAGER, _PROBE_EVERY = 2048, 7  # the two are fitted at each of the first rows, and then now and again
_FADE = 3.0  # a channel's oldest lag counts exp(-_FADE) in the squared distance
_FAR_RIDGE = 10.0
_FAR_DEPTH = 56
_FAR_CAPACITY = 6000
_RATE = 0.03


def embed(recipe: Recipe, scales: Sequence[float]) -> Embedding:
    """The embedding of a recipe, with older lags counting for less."""
    tau, *depths = recipe
    embedding = Embedding((FILLED + c, tau * j) for c, depth in enumerate(depths) for j in range(depth))
    fading = [math.exp(-_FADE * j / depth / 2) for depth in depths for j in range(depth)]
    embedding.weights = np.array(fading)
    if len(depths) > 1:
        embedding.weights *= embedding.equalising_weights([scales[0], *scales])
    return embedding


class Local(Stateful):
    """Forecasts from a trail's nearest states, with a ridge that moves the way in which errors fall.

    Attributes
    ----------
    anchor
        The share of the latest value that is carried forward before fitting: near 1 for smooth feeds.
    """

    def __init__(self, trail: Trail, capacity: int | None, recipe: Recipe) -> None:
        self.trail = trail
        self.capacity = capacity
        self.recipe: Recipe = ()
        self.anchor = 0.0
        self.error = 0.0
        self.caution = 0.05
        self.adopt(recipe, [1.0] * (len(recipe) - 1))

    @property
    def noise(self) -> float:
        """The variance that the ridge stands for."""
        return self.caution * self.error * self.error

    def adopt(self, recipe: Recipe, scales: Sequence[float]) -> None:
        """Use this recipe, and these scales for its channels."""
        if recipe != self.recipe:
            self.index = NeighbourIndex(self.trail, embed(recipe, scales), self.capacity)
        elif len(recipe) > 2:
            self.index.embedding.weights = embed(recipe, scales).weights
        self.recipe, self.scales = recipe, scales

    def limit(self, capacity: int | None) -> None:
        """Search only this many of the latest states."""
        if capacity != self.capacity:
            self.capacity = capacity
            self.index = NeighbourIndex(self.trail, self.index.embedding, capacity)

    def far_sighted(self) -> "Local":
        """The same expert with a long window, which holds the slow variables that decide the far future."""
        tau = self.recipe[0]
        depth = min(_FAR_DEPTH, self.trail.size // (8 * tau))
        if len(self.recipe) > 2 or depth <= self.recipe[1]:
            return self
        far = Local(self.trail, min(self.capacity or _FAR_CAPACITY, _FAR_CAPACITY), (tau, depth))
        far.anchor, far.error, far.caution = self.anchor, self.error, self.caution
        return far

    def score(self, supple: float, stiff: float) -> None:
        """Learn from the errors of the last forecast."""
        size = abs(supple + stiff) / 2
        if size == size:
            if supple != stiff and size:
                gain = (supple * supple - stiff * stiff) / (
                    supple * supple + stiff * stiff + 4 * self.error**2
                )
                self.caution = min(max(self.caution * math.exp(0.3 * gain), 1e-3), 30.0)
            self.error += _RATE * (min(size, 5 * self.error) - self.error) if self.error else size

    def forecast(self, now: int, out: Floats) -> None:
        """Forecast directly from the state at row `now`, a column of `out` for each step ahead.

        Forecasts of the embedding's other channels go to the scratch row after `now`.
        """
        trail, index, embedding = self.trail, self.index, self.index.embedding
        found = index.search(NEIGHBOURS, trail.size - 2, now=now)
        probing = now < trail.size and (trail.origin + now < _EAGER or trail.step % _PROBE_EVERY == 0)
        _forecast(
            trail.values, embedding.channels, embedding.lags, embedding.weights, trail.steps, trail.size, now,
            index.rows, found, self.anchor, self.noise, _RIDGE_STEP if probing else 1.0, out,
        )  # fmt: skip

    def describe(self) -> tuple[Ints, Floats, Floats, Floats, float]:
        """The present neighbours' rows, distances, weights and outcomes, and the ridge."""
        trail, index, embedding = self.trail, self.index, self.index.embedding
        found = index.search(NEIGHBOURS, trail.size - 2)
        kept, outcomes, gram = np.empty(SIZE, np.int64), np.empty((1, SIZE)), np.empty((SIZE, SIZE))
        count = gather(trail.values, trail.steps, trail.size, index.rows, found, self.anchor, kept, outcomes)
        space = (trail.values, embedding.channels, embedding.lags, embedding.weights)
        similarities(*space, trail.size - 1, kept, count, gram)
        ridge, rows = ridge_for(self.noise, outcomes[0], gram, count), kept[:count]
        upper = np.triu(gram[:count, :count], 1)
        weights = np.linalg.solve(upper + upper.T + (2 + ridge) * np.eye(count), gram[:count, -1]).astype(
            float
        )
        weights += (1 - weights.sum()) / max(count, 1)
        distances = np.sqrt(index.squares[np.isin(index.rows, rows)])
        return rows, distances, weights, trail.values[OBSERVED, rows + 1], ridge


@kernel
def _forecast(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    steps: Ints,
    size: int,
    now: int,
    rows: Ints,
    found: int,
    anchor: float,
    noise: float,
    probe: float,
    out: Floats,
) -> None:
    horizon = out.shape[1]
    kept, outcomes = np.empty(SIZE, np.int64), np.empty((horizon, SIZE))
    gram, factor = np.empty((SIZE, SIZE)), np.empty((SIZE, SIZE))
    count = gather(values, steps, size, rows, found, anchor, kept, outcomes)
    similarities(values, channels, lags, weights, now, kept, count, gram)
    ridge = ridge_for(noise, outcomes[0], gram, count) / probe
    for fit in range(STIFF + 1 if probe > 1 else 1):
        ridge *= probe**2 if fit == STIFF else 1.0
        factorise(gram, count, ridge, factor)
        carried = values[FILLED, now]
        for ahead in range(horizon):
            carried *= anchor
            change, out[SPREAD, ahead] = regress(factor, count, ridge, outcomes[ahead])
            out[fit, ahead] = out[STIFF, ahead] = carried + change
    for j in range(len(lags)):
        if channels[j] >= OTHERS and lags[j] == 0 and count:
            for i in range(count):
                outcomes[0, i] = values[channels[j], kept[i] + 1]
            values[channels[j], now + 1] = regress(factor, count, ridge, outcomes[0])[0]
    if horizon > 1:  # later outcomes may be far noisier than the next, which the ridge was chosen for
        factorise(gram, count, _FAR_RIDGE * ridge, factor)
        for ahead in range(1, horizon):
            change = regress(factor, count, _FAR_RIDGE * ridge, outcomes[ahead])[0]
            out[STIFF, ahead] = anchor ** (ahead + 1) * values[FILLED, now] + change
