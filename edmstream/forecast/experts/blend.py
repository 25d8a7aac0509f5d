"""Mixes the forecasts of several experts by how each has done lately, separately for each step ahead."""

import numpy as np

from edmstream.jit import Floats, kernel
from edmstream.state import Stateful

_POWER = 4.0
_SURPRISE = 20.0  # times the best mean square error: readings that no expert got closer to count for less
_BLUNDER = 50.0  # times that again: the most that one expert's error counts


class Blend(Stateful):
    """Weights in proportion to a power of the best mean square error over each expert's own.

    Expert 0 must always have a forecast. Any other that has none is left out, and scored as expert 0.

    Attributes
    ----------
    losses, weights
        By step ahead and expert.
    """

    def __init__(self, experts: int, horizon: int, memory: float) -> None:
        self.memory = memory
        self.losses = np.zeros((horizon, experts))
        self.weights = np.zeros((horizon, experts))
        self.weights[:, 0] = 1.0
        self._counts = np.zeros(horizon)
        self._pending = np.full((horizon, horizon, experts), np.nan)
        self._step = 0

    def score(self, value: float, steps: int) -> None:
        """Take the reading that came `steps` steps after the last one."""
        if steps > 1:
            self._pending[:] = np.nan
        self._step += 1
        _score(self._pending, self._step, value, self.memory, self._counts, self.losses, self.weights)

    def record(self, forecasts: Floats) -> list[float]:
        """Keep ``forecasts[expert, step ahead]`` to be scored, and return their blend."""
        blended = np.empty(len(self._counts))
        _record(forecasts, self.weights, self._pending, self._step, blended)
        result: list[float] = blended.tolist()
        return result


@kernel
def mix(forecasts: Floats, weights: Floats, ahead: int) -> float:
    """The blend of ``forecasts[:, ahead]``."""
    leader = 0  # others are taken about the leader, or one wild forecast would cost all precision
    for expert in range(weights.shape[1]):
        if abs(forecasts[expert, ahead]) < np.inf and weights[ahead, expert] > weights[ahead, leader]:
            leader = expert
    base, total, shift = forecasts[leader, ahead], 0.0, 0.0
    for expert in range(weights.shape[1]):
        if abs(forecasts[expert, ahead]) < np.inf:
            weight = weights[ahead, expert] + 1e-300 * (expert == leader)
            total += weight
            shift += weight * (forecasts[expert, ahead] - base)
    return float(base + shift / total)


@kernel
def _record(forecasts: Floats, weights: Floats, pending: Floats, step: int, blended: Floats) -> None:
    for ahead in range(len(weights)):
        blended[ahead] = mix(forecasts, weights, ahead)
        for expert in range(weights.shape[1]):
            own = expert if abs(forecasts[expert, ahead]) < np.inf else 0
            pending[(step + ahead + 1) % len(weights), ahead, expert] = forecasts[own, ahead]


@kernel
def _score(
    pending: Floats, step: int, value: float, memory: float, counts: Floats, losses: Floats, weights: Floats
) -> None:
    for ahead in range(len(counts)):
        forecasts, loss = pending[step % len(counts), ahead], losses[ahead]
        if value == value and forecasts[0] == forecasts[0]:
            least = best = np.inf
            for expert in range(len(loss)):
                least, best = min(least, (value - forecasts[expert]) ** 2), min(best, loss[expert])
            usual = _SURPRISE * best if best > 0 else np.inf
            damping = 1 / (1 + least / usual)
            # Young experts improve fast, so their first errors are forgotten sooner. Errors further ahead
            # overlap, so it takes more of them to tell experts apart.
            counts[ahead] += 1
            rate = 1 / min(memory * (ahead + 1) ** 0.5, 1 + counts[ahead] / 6)
            best = np.inf
            for expert in range(len(loss)):
                square = damping * (value - forecasts[expert]) ** 2
                loss[expert] += rate * (min(square, max(_BLUNDER * usual, 4 * loss[expert])) - loss[expert])
                best = min(best, loss[expert])
            for expert in range(len(loss)):
                weights[ahead, expert] = (best / loss[expert]) ** _POWER if loss[expert] > best else 1.0
        forecasts[0] = np.nan
