"""Checks on arguments, with errors that name them."""

import math
from numbers import Integral, Real


def require_integer(name: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number, {limits}; got {value!r}")


def require_nonnegative(name: str, value: object) -> None:
    """Refuse anything but a finite number that is zero or more."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, at least 0; got {value!r}")
