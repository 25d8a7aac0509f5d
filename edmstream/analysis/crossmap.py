"""Convergent cross mapping: if A drives B, then B's history holds a record of A."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from edmstream.analysis.link import FEWEST, Link
from edmstream.analysis.surrogates import p_value
from edmstream.analysis.tables import TooLittleError, as_table
from edmstream.arguments import require_integer

MAX_CHANNELS = 32

_TESTED = 10_000  # origins; more would only find links too weak to matter
_TESTED_IN_TABLE = 2_000


@dataclass(frozen=True)
class CrossMap:
    """The evidence that `cause` drives `effect`.

    Attributes
    ----------
    rho
        The skill with which the effect's states recover the cause at the same step, on the whole library.
    E, lag, lag_rho
        The effect's embedding dimension, the steps by which the cause leads, and the skill at that lag.
        A negative lag means that the supposed cause comes second.
    p_value
        The chance of such skill, at any E and lag tried, if the cause were unrelated to the effect.
    drives, verdict
        Whether the test is passed at 0.05, with a lag that is not negative and a `lag_rho` of at least 0.2,
        and the finding in words.
    curve
        For each ``library`` size, the mean ``rho`` and ``lag_rho`` over random libraries, and the latter's
        standard deviation, ``lag_spread``.
    lags
        ``rho`` by ``lag``.
    """

    cause: Any
    effect: Any
    E: int
    rho: float
    lag: int
    lag_rho: float
    p_value: float
    drives: bool
    verdict: str
    curve: pd.DataFrame = field(repr=False)
    lags: pd.DataFrame = field(repr=False)

    def __str__(self) -> str:
        return self.verdict


def ccm(
    frame: Any,
    cause: Any,
    effect: Any,
    E: int | None = None,
    tau: int = 1,
    *,
    max_lag: int | None = None,
    exclusion: int = 0,
    surrogates: int = 200,
    season: int | None = None,
    libraries: Iterable[int] | None = None,
    samples: int = 20,
    origins: int = 2_000,
    seed: int = 0,
) -> CrossMap:
    """Test whether the column `cause` drives the column `effect`.

    The cause is estimated by simplex from the effect's delay embedding (Sugihara et al. 2012), over a range
    of lags (Ye et al. 2015). Surrogates of the cause go through the same neighbours and the same choice of E
    and lag, so the p-value allows for that choice.

    Parameters
    ----------
    frame
        A DataFrame, or a mapping of columns. If it has times, gaps count as missing readings.
    E
        The effect's embedding dimension. None takes the best from 1 to 8.
    max_lag
        The longest lag to try, each way. None is 10, or less for a short series.
    exclusion
        States within this many steps of each other are not neighbours.
    surrogates
        How many to draw of each kind: with the cause's spectrum, and the cause shifted in time. The larger
        p-value counts. 0 skips the test.
    season
        The period, in steps, of a cycle that is no evidence of a link. None looks for strict cycles in
        both spectra, and 0 assumes that there is none.
    libraries, samples, origins
        For the curve: the library sizes, the random libraries of each size, and how many states score each.

    Examples
    --------
    >>> from edmstream.signals import logistic
    >>> x = logistic(403)
    >>> frame = {"x": x[3:], "y": x[:-3]}
    >>> print(ccm(frame, cause="x", effect="y"))
    x drives y, lag 3 (rho 1.00, p = 0.005).
    >>> ccm(frame, cause="y", effect="x").drives
    False
    """
    if cause == effect:
        raise ValueError(f"cause and effect must be different columns; both are {cause!r}")
    require_integer("samples", samples, 1, 10_000)
    require_integer("origins", origins, FEWEST)
    link = Link(as_table(frame, [cause, effect]), cause, effect, E, tau, max_lag, exclusion, season, _TESTED)
    curve = link.curve(libraries, samples, origins, seed)
    strengths = link.test(surrogates, seed)
    p = p_value(strengths[:, 0], strengths[:, 1:])
    return CrossMap(
        cause,
        effect,
        link.E,
        link.rho,
        link.lag,
        link.lag_rho,
        p,
        *link.finding.judge(p),
        curve,
        link.lag_scan(),
    )


def ccm_pairs(
    frame: Any,
    columns: Sequence[Any] | None = None,
    E: int | None = None,
    tau: int = 1,
    *,
    max_lag: int | None = None,
    exclusion: int = 0,
    surrogates: int = 200,
    season: int | None = None,
    seed: int = 0,
    progress: Callable[[float], object] = lambda share: None,
) -> pd.DataFrame:
    """Cross map every ordered pair of `columns`, by default all the numeric ones but the time.

    `progress` hears the share of the work done. The other parameters are those of `ccm`.

    Returns
    -------
    DataFrame
        A row for each pair, with the fields of `CrossMap` and the plain ``correlation``. ``drives`` rests on
        ``p_adjusted``, which ranks a pair against the strongest of all pairs in each round of surrogates,
        and so holds the chance of any false link in the table to 0.05. ``in_step`` marks near-copies with no
        lag, whose direction cannot be told. A pair that cannot be tested has NaN for its figures, and the
        reason as its verdict.

    Examples
    --------
    >>> from edmstream.signals import logistic
    >>> x = logistic(302)
    >>> pairs = ccm_pairs({"x": x[2:], "y": x[:-2], "z": logistic(300, seed=1)})
    >>> pairs.loc[pairs["drives"], ["cause", "effect", "lag"]].values.tolist()
    [['x', 'y', 2]]
    """
    table = as_table(frame, columns)
    if not 2 <= table.shape[1] <= MAX_CHANNELS:
        raise ValueError(f"cross mapping takes from 2 to {MAX_CHANNELS} columns; got {table.shape[1]}")
    pairs = list(permutations(table.columns, 2))
    rows: list[dict[str, Any]] = []
    tested, strongest = [], None
    for cause, effect in pairs:
        progress(len(rows) / len(pairs))
        row: dict[str, Any] = {"cause": cause, "effect": effect, "drives": False, "in_step": False}
        rows.append(row)
        try:
            link = Link(table, cause, effect, E, tau, max_lag, exclusion, season, _TESTED_IN_TABLE)
        except TooLittleError as error:
            row["verdict"] = f"Not tested: {error}."
            continue
        strengths = link.test(surrogates, seed)
        strongest = strengths[:, 1:] if strongest is None else np.maximum(strongest, strengths[:, 1:])
        row |= {name: getattr(link, name) for name in ("E", "rho", "lag", "lag_rho", "correlation")}
        row["p_value"] = p_value(strengths[:, 0], strengths[:, 1:])
        row["in_step"] = link.finding.in_step
        tested.append((row, link.finding, strengths[:, 0]))
    if strongest is None:
        raise TooLittleError(rows[0]["verdict"].removeprefix("Not tested: ")[:-1])
    for row, finding, strength in tested:
        row["p_adjusted"] = p_value(strength, strongest)
        row["drives"], row["verdict"] = finding.judge(row["p_adjusted"])
    fields = "cause effect E rho lag lag_rho correlation p_value p_adjusted drives in_step verdict"
    return pd.DataFrame(rows, columns=fields.split()).astype({"E": "Int64", "lag": "Int64"})
