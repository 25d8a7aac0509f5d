"""Simplex and S-map for many origins at once, on the forecasters' own weights and solver."""

import math

import numpy as np

from edmstream.arguments import require_integer
from edmstream.forecast.simplex import NEAREST_FLOOR, simplex_weights
from edmstream.forecast.solver import fit_neighbours, locality
from edmstream.forecast.textbook import MAX_E, MAX_TAU
from edmstream.jit import Floats, Ints, fast_kernel, kernel
from edmstream.space.batch import nearest
from edmstream.space.embedding import Embedding, read_state, squared_distance

_FEWEST_SCORED = 5


class Attractor:
    """The states of `values`, a row for each channel, under `embedding`.

    Attributes
    ----------
    rows
        The rows whose state is whole.
    """

    def __init__(self, values: Floats, embedding: Embedding, exclusion: int = 0) -> None:
        require_integer("exclusion", exclusion, 0)
        self.values, self.embedding, self.exclusion = np.array(values, order="C"), embedding, int(exclusion)
        self.rows: Ints = np.flatnonzero(embedding.is_whole(values))
        self._floor = NEAREST_FLOOR * float(values[0, self.rows].std()) if len(self.rows) else 0.0

    @classmethod
    def of(cls, series: Floats, E: int, tau: int, exclusion: int = 0) -> "Attractor":
        """The delay embedding of one series."""
        require_integer("E", E, 1, MAX_E)
        require_integer("tau", tau, 1, MAX_TAU)
        return cls(series[None], Embedding((0, lag * tau) for lag in range(E)), exclusion)

    def knowing(self, outcomes: Floats) -> Ints:
        """The rows whose state is whole and whose outcome is known."""
        return self.rows[np.isfinite(outcomes[self.rows])]

    def neighbours(self, library: Ints, origins: Ints) -> tuple[Ints, Floats]:
        """Each origin's E + 1 neighbours, and their shares of the weight: NaN if there are none."""
        k = len(self.embedding) + 1
        rows, weights = nearest(self.values, self.embedding, library, origins, k, self.exclusion)
        _share_out(weights, self._floor)
        return np.where(rows < 0, rows[:, :1], rows), weights

    def simplex(self, outcomes: Floats, library: Ints, origins: Ints) -> Floats:
        """The estimate of each origin's outcome, from those of its neighbours in `library`."""
        return estimate(outcomes, *self.neighbours(library, origins))

    def skill_by_offset(self, series: Floats, offsets: Ints, library: Ints, origins: Ints) -> list[Floats]:
        """The `scores` for `series` at each offset from the origin, from one search."""
        rows, weights = self.neighbours(library, origins)
        skills = []
        for offset in offsets:
            outcomes = shifted(series, offset)
            estimates = estimate(outcomes, rows, weights)
            again = np.isnan(estimates) & np.isfinite(outcomes[origins])
            if again.any():  # a neighbour whose outcome is unknown gives way to the next
                usable = library[np.isfinite(outcomes[library])]
                estimates[again] = self.simplex(outcomes, usable, origins[again])
            skills.append(scores(outcomes[origins], estimates))
        return skills

    def smap(
        self,
        outcomes: Floats,
        library: Ints,
        origins: Ints,
        thetas: Floats,
        k: int | None = None,
        terms: Floats | None = None,
    ) -> Floats:
        """Local fits on `k` neighbours or else all, as ``[theta, origin]``: the estimate, then slopes.

        Each row of `terms` is one more regressor, which has no part in distances.
        """
        embedding, values, rows = self.embedding, self.values, library[None]
        if k is not None:
            require_integer("k", k, 1)
            k = max(1, min(k, len(library)))
            rows, _ = nearest(values, embedding, library, origins, k, self.exclusion)
        values = values if terms is None else np.vstack([values, terms])
        extra = np.arange(len(self.values), len(values))
        channels, lags = np.append(embedding.channels, extra), np.append(embedding.lags, 0 * extra)
        fits = np.full((len(thetas), len(origins), len(lags) + 1), np.nan)
        _fit_locally(
            values, channels, lags, np.append(embedding.weights, np.ones(len(extra))), len(embedding),
            outcomes, np.ascontiguousarray(rows), origins, self.exclusion, thetas, fits,
        )  # fmt: skip
        return fits


def shifted(series: Floats, offset: int) -> Floats:
    """At each row, the value `offset` rows later."""
    moved, kept = np.full(len(series), np.nan), max(0, len(series) - abs(offset))
    moved[max(0, -offset) :][:kept] = series[max(0, offset) :][:kept]
    return moved


def estimate(outcomes: Floats, rows: Ints, weights: Floats) -> Floats:
    """The weighted mean of the neighbours' outcomes."""
    estimates: Floats = np.einsum("ij,ij->i", outcomes[rows], weights)
    return estimates


def scores(actual: Floats, estimates: Floats) -> Floats:
    """Pearson's rho, MAE and RMSE, where both are known."""
    known = np.isfinite(actual + estimates)
    actual, estimates = actual[known], estimates[known]
    if len(actual) < _FEWEST_SCORED:
        return np.full(3, np.nan)
    errors = actual - estimates
    return np.array([correlation(actual, estimates), np.abs(errors).mean(), np.sqrt(np.mean(errors**2))])


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's rho; 0 if either does not vary."""
    first, second = first - first.mean(), second - second.mean()
    scale = math.sqrt(first @ first) * math.sqrt(second @ second)
    return min(1.0, float(first @ second) / scale) if scale else 0.0


@kernel
def _share_out(distances: Floats, floor: float) -> None:
    for i in range(len(distances)):
        weights, total = simplex_weights(distances[i], floor), 0.0
        for j in range(len(weights)):
            total += weights[j]
        for j in range(len(weights)):
            distances[i, j] = weights[j] / total


@fast_kernel
def rho_of_many(series: Floats, rows: Ints, weights: Floats, origins: Ints, offset: int) -> Floats:
    """Simplex's rho for each column of `series`, which has mean 0, read `offset` rows from each state."""
    count = series.shape[1]
    sums, estimates = np.zeros((5, count)), np.empty(count)
    for i in range(len(origins)):
        for s in range(count):
            estimates[s] = 0.0
        for j in range(rows.shape[1]):
            row, weight = rows[i, j] + offset, weights[i, j]
            for s in range(count):
                estimates[s] += weight * series[row, s]
        row = origins[i] + offset
        for s in range(count):
            actual, guess = series[row, s], estimates[s]
            sums[0, s] += actual
            sums[1, s] += guess
            sums[2, s] += actual * actual
        for s in range(count):
            sums[3, s] += estimates[s] * estimates[s]
            sums[4, s] += series[row, s] * estimates[s]
    rhos, size = np.empty(count), len(origins)
    for s in range(count):
        scale = (sums[2, s] - sums[0, s] ** 2 / size) * (sums[3, s] - sums[1, s] ** 2 / size)
        rhos[s] = (sums[4, s] - sums[0, s] * sums[1, s] / size) / math.sqrt(scale) if scale > 0 else 0.0
    return rhos


@kernel
def _fit_locally(
    values: Floats,
    channels: Ints,
    lags: Ints,
    scales: Floats,
    placed: int,
    outcomes: Floats,
    candidates: Ints,
    origins: Ints,
    exclusion: int,
    thetas: Floats,
    fits: Floats,
) -> None:
    """`candidates` has a row for each origin, or one for them all. `placed` coordinates give distances."""
    width, placing = candidates.shape[1], lags[:placed]
    query, rows = np.empty(len(lags)), np.empty(width, np.int64)
    distances, followed, weights = np.empty(width), np.empty(width), np.empty(width)
    for i in range(len(origins)):
        read_state(values, channels, lags, origins[i], query)
        count = 0
        for row in candidates[i % len(candidates)]:
            if row >= 0 and abs(row - origins[i]) > exclusion:
                rows[count], followed[count] = row, outcomes[row]
                distances[count] = math.sqrt(squared_distance(values, channels, placing, scales, query, row))
                count += 1
        for t in range(len(thetas)):
            if locality(distances[:count], thetas[t], weights[:count]):
                fit_neighbours(
                    values, channels, lags, scales, query, rows[:count], followed[:count], weights[:count],
                    0.0, fits[t, i],
                )  # fmt: skip
