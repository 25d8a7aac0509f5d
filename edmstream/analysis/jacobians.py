"""Interaction strengths: how much each channel moves each other one, at every step."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from edmstream.analysis.projection import Attractor, scores, shifted
from edmstream.analysis.scans import THETAS, within
from edmstream.analysis.tables import TooLittleError, as_table, evenly, require_variation, spread
from edmstream.arguments import require_nonnegative
from edmstream.jit import Floats, Ints
from edmstream.space.embedding import Embedding
from edmstream.space.history import MAX_CHANNELS

_LIBRARY = 2_000
_CURVED_THETAS = np.array([0.0, 1.0, 3.0, 8.0, 16.0])
_MOST_CROSSED = 3  # channels; beyond this their products with one another cost too much
_TUNING = 200  # origins that choose theta


@dataclass(frozen=True)
class Interactions:
    """The local Jacobian of a system at each step. Steps with a missing reading have NaN.

    Attributes
    ----------
    coefficients
        A column for each (effect, cause): the change in the effect's next reading per unit of the cause now.
    eigenvalues
        Complex, largest modulus first. Above 1, small disturbances grow.
    trace
        The sum of the channels' effects on themselves.
    theta, rho, curved
        For each effect: the locality used, its leave-one-out skill, and whether the fit had squared terms.
    data
        The readings at the same steps.
    """

    coefficients: pd.DataFrame = field(repr=False)
    eigenvalues: pd.DataFrame = field(repr=False)
    trace: "pd.Series[float]" = field(repr=False)
    theta: dict[Any, float]
    rho: dict[Any, float]
    curved: dict[Any, bool]
    data: pd.DataFrame = field(repr=False)

    def strength(self, cause: Any, effect: Any) -> "pd.Series[float]":
        """One coefficient over time."""
        if cause not in self.theta or effect not in self.theta:
            raise ValueError(f"cause and effect must be among {list(self.theta)}")
        strength: pd.Series[float] = self.coefficients[effect, cause]
        return strength

    @property
    def jacobians(self) -> Floats:
        """The matrices, as ``[step, effect, cause]``."""
        return self.coefficients.to_numpy().reshape(-1, len(self.theta), len(self.theta))


def interactions(
    frame: Any,
    columns: Sequence[Any] | None = None,
    theta: float | None = None,
    *,
    k: int | None = None,
    exclusion: int = 0,
    origins: slice | None = None,
) -> Interactions:
    """Fit a multivariate S-map around every step, leaving that step out (Deyle et al. 2016).

    The state is the channels as they are, so they should be the system's variables. Distances count each
    channel in its own spread; coefficients are in the user's units.

    Parameters
    ----------
    columns
        By default all the numeric ones but the time.
    theta
        Locality of the textbook, linear S-map. None takes, for each effect, the one with the least error, and
        adds squared terms if they cut it by a fifth: left in the residual, curvature swamps weak effects.
    k
        Neighbours in a fit. None is the whole library, or 2,000 evenly spread states of a longer one.
    exclusion
        States within this many steps are left out too.
    origins
        The steps to fit, such as ``slice(None, None, 10)``. By default all.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 300))
    >>> for t in range(299):
    ...     b[t + 1] = 0.5 * b[t] + 2 * a[t]
    >>> float(interactions({"a": a, "b": b}).strength(cause="a", effect="b").mean().round(3))
    2.0
    """
    table = as_table(frame, columns)
    names, values = list(table.columns), table.to_numpy().T
    if not 1 <= len(names) <= MAX_CHANNELS:
        raise ValueError(f"interactions take from 1 to {MAX_CHANNELS} columns; got {len(names)}")
    if theta is not None:
        require_nonnegative("theta", theta)
    fewest = 2 * len(names) + 8
    for name, channel in zip(names, values, strict=True):
        require_variation(channel, repr(name), fewest)
    # In each channel's own spread, about its median, so that products of channels are of like size.
    units = np.array([spread(channel) for channel in values])
    values = (values - np.nanmedian(values, axis=1, keepdims=True)) / units[:, None]
    attractor = Attractor(values, Embedding((channel, 0) for channel in range(len(names))), exclusion)
    steps = within(np.arange(len(table)), origins, len(table))
    whole = np.isin(steps, attractor.rows)
    jacobians = np.full((len(steps), len(names), len(names)), np.nan)
    chosen, skills, curved = {}, {}, {}
    for effect, name in enumerate(names):
        outcomes = shifted(attractor.values[effect], 1)
        if len(attractor.knowing(outcomes)) < fewest:
            raise TooLittleError(f"too few consecutive rows have all of {names}")
        fitted = _slopes(attractor, outcomes, steps[whole], theta, k)
        slopes, chosen[name], skills[name], curved[name] = fitted
        jacobians[whole, effect] = slopes * units[effect] / units

    eigenvalues = np.full(jacobians.shape[:2], np.nan, complex)
    known = np.isfinite(jacobians).all(axis=(1, 2))
    eigenvalues[known] = np.linalg.eigvals(jacobians[known])
    eigenvalues = np.take_along_axis(eigenvalues, np.argsort(-np.abs(eigenvalues), axis=1), axis=1)
    data, pairs = table.iloc[steps], pd.MultiIndex.from_product([names, names], names=["effect", "cause"])
    return Interactions(
        pd.DataFrame(jacobians.reshape(len(steps), len(pairs)), data.index, pairs),
        pd.DataFrame(eigenvalues, data.index),
        pd.Series(np.trace(jacobians, axis1=1, axis2=2), data.index, name="trace"),
        chosen,
        skills,
        curved,
        data,
    )


def _slopes(
    attractor: Attractor, outcomes: Floats, origins: Ints, theta: float | None, k: int | None
) -> tuple[Floats, float, float, bool]:
    """One row of the Jacobian at each origin, and the theta, skill and form of the fit that gave it."""
    values, library = attractor.values, attractor.knowing(outcomes)
    count, tuning = len(values), evenly(library, _TUNING)
    library = library if k else evenly(library, _LIBRARY)

    def tune(thetas: Floats, terms: Floats | None) -> tuple[float, float, float]:
        fits = attractor.smap(outcomes, library, tuning, thetas, k, terms)[:, :, 0]
        tried = (scores(outcomes[tuning], fit).tolist() for fit in fits)
        return min((error, float(each), rho) for each, (rho, _, error) in zip(thetas, tried, strict=True))

    best, terms = tune(np.array(THETAS if theta is None else [theta], float), None), None
    first, second = np.triu_indices(count) if count <= _MOST_CROSSED else np.diag_indices(count)
    if theta is None and (k or len(library)) > 3 * (count + len(first)):
        curved = tune(_CURVED_THETAS, values[first] * values[second])
        if curved[0] < 0.8 * best[0] - 1e-9:
            best, terms = curved, values[first] * values[second]
    fits = attractor.smap(outcomes, library, origins, np.array([best[1]]), k, terms)[0]
    slopes = fits[:, 1 : 1 + count]
    for bend, one, other in zip(fits[:, 1 + count :].T, first, second, strict=False):
        slopes[:, one] += bend * values[other, origins]
        slopes[:, other] += bend * values[one, origins]
    return slopes, best[1], best[2], terms is not None
