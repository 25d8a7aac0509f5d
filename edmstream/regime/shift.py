"""Puts a regime shift into words and figures."""

from typing import Any

from edmstream.regime import verdict
from edmstream.regime.evidence import Evidence
from edmstream.regime.finding import Finding

_REASONS = {
    "skill": "forecast errors are no longer their usual size",
    "jacobian_drift": "like states now lead to different outcomes",
    "recurrence": "recent readings no longer resemble the earlier ones",
}
_CLEAR_SLOPE = 4.0


def describe_shift(
    evidence: Evidence, age: int, regime: int, returned: bool, bar: float, names: list[Any]
) -> Finding:
    """The finding for a shift `age` steps ago. `names` are the history's channels."""
    parts = [max(part, 0.0) for part in evidence.table[evidence.span, : verdict.SUM].tolist()]
    shares = {name: part / (sum(parts) or 1.0) for name, part in zip(verdict.SIGNALS, parts, strict=True)}
    leading = sorted(shares, key=shares.__getitem__, reverse=True)
    reasons = " and ".join(_REASONS[name] for name in leading[:2] if shares[name] >= 0.25)
    opening = f"The dynamics returned to regime {regime}" if returned else "The dynamics changed"
    message = f"{opening}: {reasons or _REASONS[leading[0]]}."

    own, *others = evidence.slope_changes()
    slopes = dict(zip((names[channel] for channel in evidence.others), others, strict=True))
    channel = max(slopes, key=lambda name: abs(slopes[name]), default=None)
    if channel is not None and abs(slopes[channel]) >= max(_CLEAR_SLOPE, abs(own) / 2):
        direction = "higher" if slopes[channel] > 0 else "lower"
        message += f" The influence of {channel!r} changed most: "
        message += f"a rise in it now leaves the target {direction} than it used to."
    else:
        channel = None
    details = {
        "regime": regime,
        "returned": returned,
        "shares": shares,
        "strength": evidence.strength,
        "threshold": bar,
        "channel": channel,
    }
    return Finding("regime_shift", age, details, message)
