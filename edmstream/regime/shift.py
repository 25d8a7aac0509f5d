"""Puts a regime shift into words and figures."""

from typing import Any

from edmstream.regime.evidence import Evidence

_REASONS = {
    "skill": "forecast errors are no longer their usual size",
    "jacobian_drift": "like states now lead to different outcomes",
    "recurrence": "recent readings no longer resemble the earlier ones",
}
_CLEAR_SLOPE = 2.8


def describe_shift(
    evidence: Evidence, onset: int, details: dict[str, Any], names: list[Any]
) -> tuple[str, dict[str, Any]]:
    """The message for a shift in the row named `onset`, and `details` with its causes added.

    `names` are the history's channels.
    """
    shares = evidence.shares(onset)
    leading = sorted(shares, key=shares.__getitem__, reverse=True)
    reasons = " and ".join(_REASONS[name] for name in leading[:2] if shares[name] >= 0.25)
    opening = f"returned to regime {details['regime']}" if details["returned"] else "changed"
    message = f"The dynamics {opening}: {reasons or _REASONS[leading[0]]}."

    own, *others = evidence.slope_changes(onset)
    slopes = dict(zip((names[channel] for channel in evidence.others), others, strict=True))
    channel = max(slopes, key=lambda name: abs(slopes[name]), default=None)
    if channel is not None and abs(slopes[channel]) >= max(_CLEAR_SLOPE, 0.7 * abs(own)):
        direction = "higher" if slopes[channel] > 0 else "lower"
        message += f" The influence of {channel!r} changed most: "
        message += f"a rise in it now leaves the target {direction} than it used to."
    else:
        channel = None
    return message, details | {"shares": shares, "channel": channel}
