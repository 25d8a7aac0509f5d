"""The alert rule: a small network that turns the signs since an onset into the log odds of a shift there.

Its weights are fitted on generated streams alone, by ``python -m fitting``; see docs/alert-results.md.
"""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edmstream.jit import Ints, Singles
from edmstream.regime.ledger import HORIZON
from edmstream.regime.signs import OWNERS, SIGNALS

SHORTEST = 3  # blocks
YOUNGEST = 20  # blocks of a regime before another may begin
SPANS: Ints = np.geomspace(SHORTEST, HORIZON, 17).round().astype(np.int64)  # the onsets weighed every block
WEIGHTS = Path(__file__).with_name("verdict.npz")

with np.load(WEIGHTS) as _file:
    _LAYERS: list[Singles] = list(_file.values())


def threshold(false_alarm_every: float) -> float:
    """The evidence that a stationary stream reaches at most about once in that many readings."""
    return 9.0 + 1.3 * math.log(max(false_alarm_every, 1000) / 100_000)


def activations(signs: Singles, layers: Sequence[Singles]) -> list[Singles]:
    """The input of each layer, then the output. `layers` holds each one's weights and biases in turn."""
    values = [signs]
    for place in range(0, len(layers), 2):
        if place:
            np.maximum(values[-1], 0, out=values[-1])
        values.append(values[-1].dot(layers[place]) + layers[place + 1])
    return values


def evidence(signs: Singles) -> Singles:
    """For each row of signs, the log odds of a shift with that onset, up to a constant."""
    return activations(signs, _LAYERS)[-1][:, 0]


def mask(enabled: Sequence[bool]) -> Singles:
    """The factor on each sign that silences the signals not `enabled`."""
    return np.array([*enabled, True], np.float32).take(OWNERS)


def shares(signs: Singles) -> list[float]:
    """What each signal adds to one onset's evidence, averaged over the others' presence. They sum to 1."""
    subsets = itertools.product((False, True), repeat=len(SIGNALS))
    cube = evidence(signs * np.array([mask(subset) for subset in subsets])).reshape((2,) * len(SIGNALS))
    gains = [max(float(np.diff(cube, axis=axis).mean()), 1e-9) for axis in range(len(SIGNALS))]
    return [gain / sum(gains) for gain in gains]
