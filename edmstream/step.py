"""What a monitor answers for each reading."""

from typing import Any, Literal, TypeAlias

import msgspec

from edmstream.times import Time

Status: TypeAlias = Literal["warming_up", "ok", "missing", "late", "held", "flatline"]


class Alert(msgspec.Struct, frozen=True):
    """Something that an operator should know.

    Attributes
    ----------
    kind
        ``"regime_shift"``, ``"early_warning"`` or ``"anomaly"``.
    index, time
        The reading at which the alert was raised.
    start, start_time
        The reading at which its cause is estimated to have begun.
    evidence
        The figures behind it.
    message
        The alert in plain words.
    """

    kind: str
    index: int
    time: Time | None
    start: int
    start_time: Time | None
    evidence: dict[str, Any]
    message: str


class Step(msgspec.Struct):
    """The answer to one reading. Numbers that are not known are NaN.

    Attributes
    ----------
    index, time, value
        The reading, counted from 0. For an event feed, `value` is the wait since the event before.
    status
        ``"ok"``, ``"warming_up"``, ``"missing"``, ``"late"``, ``"held"`` or ``"flatline"``.
    expected
        The one-step forecast that was made for this reading.
    forecast, lower, upper
        The forecast and its interval, one entry for each step ahead.
    forecast_times
        The time that each forecast is for. Empty without timestamps, or until the step is known.
    rho, mae, rmse, skill
        Scores of the recent one-step forecasts. `skill` is 1 - MSE / MSE of persistence.
    jacobian, jacobian_drift, eigenvalue, instability
        The local linear map (labelled by `Monitor.jacobian_labels`), how far it has moved, the modulus
        of its dominant eigenvalue, and the early-warning score.
    regime
        The number of the current regime, from 0.
    alerts
        The alerts that this reading raised.
    gap
        How many steps passed without a reading just before this one.
    average
        Where `every` averages faster readings: the mean of the interval that this reading closed.
    note
        What the clock or the screening did with this reading, in words, if that was unusual.
    """

    index: int
    time: Time | None
    value: float
    status: Status
    expected: float
    forecast: list[float]
    lower: list[float]
    upper: list[float]
    forecast_times: list[Time]
    rho: float
    mae: float
    rmse: float
    skill: float
    jacobian: list[float]
    jacobian_drift: float
    eigenvalue: float
    instability: float
    regime: int
    alerts: list[Alert]
    gap: int
    average: float
    note: str | None
