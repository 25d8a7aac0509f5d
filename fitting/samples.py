"""The signs that the watch reads on a generated stream, at moments before and after its change."""

from typing import NamedTuple

import numpy as np

from edmstream.regime import verdict
from edmstream.regime.evidence import Evidence
from edmstream.regime.ledger import BLOCK, HORIZON
from edmstream.regime.signs import OWNERS, SIGNALS
from edmstream.space.history import Rows
from fitting import streams


class Samples(NamedTuple):
    """One entry for each moment."""

    seed: np.ndarray
    family: np.ndarray
    block: np.ndarray
    delay: np.ndarray  # blocks since the change; 0 or less before it
    spans: np.ndarray  # the onsets weighed, padded with 0
    signs: np.ndarray  # a row for each of those


def _chance_of_keeping(delay):
    """Neighbouring moments say much the same. Those soon after the change matter most."""
    return 0.2 if delay <= 0 else min(0.4, 5 / delay) * (delay > verdict.SHORTEST - 0.5)


def sample(seed):
    family, values, change = streams.draw(seed)
    rng, history = np.random.default_rng([seed, 5]), Rows(None, len(values))
    history.values = values
    scales = [float(np.nanstd(channel[:300])) or 1.0 for channel in values]
    evidence = Evidence(history, 0, list(range(1, len(values))), scales, [True] * len(SIGNALS))
    moments = []
    for history.size, value in enumerate(values[0].tolist(), 1):
        if not evidence.step(value) or evidence.longest <= verdict.SHORTEST:
            continue
        delay = (evidence.stop - change) / BLOCK
        if rng.random() < _chance_of_keeping(delay):
            spans = (
                (verdict.SPANS * rng.uniform(0.89, 1.12)).round().clip(verdict.SHORTEST, HORIZON).astype(int)
            )
            spans[spans > evidence.longest] = 0
            signs = np.zeros((len(spans), len(OWNERS)), np.float16)
            signs[spans > 0] = evidence.signs.since(spans[spans > 0])
            moments.append((seed, family, evidence.stop // BLOCK, delay, spans, signs))
    return moments


def gather(seeds):
    return Samples(*map(np.array, zip(*(moment for seed in seeds for moment in sample(seed)), strict=True)))
