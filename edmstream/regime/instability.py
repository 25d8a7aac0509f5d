"""The instability score: how far the stream's response to disturbances has grown above its own usual."""

import math

import numpy as np

from edmstream.jit import Floats, kernel
from edmstream.state import Stateful

_COUNT, _PREVIOUS, _MEAN, _LAST, _BEFORE_LAST, _STEPS, _VARIANCE, _LAG_ONE, _LAG_TWO, _USUAL, _SCORED = range(
    11
)
_RECENT = 40
_CENTRED_OVER = 15
_USUAL_OVER = 2048
_FIRST = 12


class Instability(Stateful):
    """A sum of logarithms, less its own running mean, and so free of units.

    The terms are the mean squared step, the spread about a moving mean, and 1 / (1 - m^2), where m is the
    modulus of the dominant eigenvalue of a linear map fitted to the latest readings.
    """

    def __init__(self) -> None:
        self._memory: Floats = np.zeros(_SCORED + 1)

    def update(self, value: float) -> float:
        """Take a reading that is not missing, and return the score, NaN for the first few."""
        return _update(self._memory, value)


@kernel
def modulus(first: float, second: float) -> float:
    """Of the dominant eigenvalue of the map with these two lag coefficients."""
    discriminant = first * first + 4 * second
    return (abs(first) + math.sqrt(discriminant)) / 2 if discriminant >= 0 else math.sqrt(-second)


@kernel
def _update(memory: Floats, value: float) -> float:
    if memory[_COUNT] == 0:
        memory[_PREVIOUS] = memory[_MEAN] = value
    memory[_COUNT] += 1
    rate = 1 / min(memory[_COUNT], _RECENT)
    departure = value - memory[_MEAN]
    memory[_MEAN] += departure / min(memory[_COUNT], _CENTRED_OVER)
    memory[_STEPS] += rate * ((value - memory[_PREVIOUS]) ** 2 - memory[_STEPS])
    memory[_VARIANCE] += rate * (departure * departure - memory[_VARIANCE])
    memory[_LAG_ONE] += rate * (departure * memory[_LAST] - memory[_LAG_ONE])
    memory[_LAG_TWO] += rate * (departure * memory[_BEFORE_LAST] - memory[_LAG_TWO])
    memory[_PREVIOUS], memory[_LAST], memory[_BEFORE_LAST] = value, departure, memory[_LAST]
    if memory[_COUNT] < _FIRST:
        return math.nan
    if min(memory[_STEPS], memory[_VARIANCE]) < 1e-290:
        return 0.0
    one = min(max(memory[_LAG_ONE] / memory[_VARIANCE], -0.99), 0.99)
    second = min(max((memory[_LAG_TWO] / memory[_VARIANCE] - one * one) / (1 - one * one), -0.99), 0.99)
    dominant = min(modulus(one * (1 - second), second), 0.98)
    level = math.log(memory[_STEPS]) + math.log(memory[_VARIANCE]) / 2 - math.log(1 - dominant * dominant) / 2
    memory[_SCORED] += 1
    memory[_USUAL] += (level - memory[_USUAL]) / min(memory[_SCORED], _USUAL_OVER)
    return float(level - memory[_USUAL])
