"""One complete self-tuning forecaster: the experts on a trail of their own, and their blend."""

import math
from collections.abc import Sequence

import numpy as np

from edmstream.forecast.experts import cycles
from edmstream.forecast.experts.blend import Blend, mix
from edmstream.forecast.experts.linear import Linear
from edmstream.forecast.experts.local import SPREAD, STIFF, SUPPLE, Local, Recipe
from edmstream.forecast.experts.trail import FILLED, OTHERS, Trail
from edmstream.forecast.experts.tuner import Tuner
from edmstream.jit import Floats
from edmstream.state import Stateful

# Rows of a table of forecasts. The local expert's come last, and end with its spread.
PERSISTENCE, LINEAR, DIRECT_LINEAR, ITERATED, LOCAL = range(5)
_EXPERTS = LOCAL + SPREAD
_MEMORY = 400.0
_FIRST_SURVEY = 48
_SURVEY_EVERY = 8192
_SURVEYED = 32_768
_NEGLIGIBLE = 0.05
_NEAR = 12
_NONLINEAR = 0.8
_BRIEF_LIBRARY = 24_000


class Ensemble(Stateful):
    """Learns a row at a time, and forecasts `horizon` steps after each so that every expert is scored.

    One step ahead it blends persistence, the linear expert and the local one. Further ahead, each of those
    forecasts directly, and competes with that blend and the linear expert fed their own output.

    Attributes
    ----------
    forecasts, table
        The blend's forecasts after the latest row, and each expert's.
    """

    def __init__(self, trail: Trail, horizon: int, recipe: Recipe) -> None:
        self.trail = trail
        self.local = Local(trail, trail.keep, recipe)
        self.linear = Linear(trail, 1, [])
        self.direct = Linear(trail, horizon, []) if horizon > 1 else None
        self.blend = Blend(_EXPERTS, horizon, _MEMORY)
        self.forecasts = [math.nan] * horizon
        self.table = np.full((_EXPERTS + 1, horizon), np.nan)
        self._tuners = [Tuner(False), Tuner(True)]
        self._age = 0
        self._survey_at = _FIRST_SURVEY

    @property
    def nonlinear(self) -> bool:
        """Whether the local expert's recent errors are clearly below the others'."""
        losses = self.blend.losses[0]
        return bool(losses[LOCAL:].min() < _NONLINEAR * losses[:LOCAL].min())

    def learn(self, step: int, readings: list[float], scales: Sequence[float]) -> None:
        """Take the target's and the other channels' readings at `step`."""
        trail, local, table, value = self.trail, self.local, self.table, readings[0]
        self.blend.score(value, step - trail.step)
        if step == trail.step + 1:
            local.score(value - table.item(LOCAL + SUPPLE, 0), value - table.item(LOCAL + STIFF, 0))
        trail.add(step, readings, self.forecasts[0])
        self._age += 1
        self._maintain(scales)

        now = trail.size - 1
        self._forecast_from(now, table, local)
        if self.direct:
            self._forecast_further(now, self.direct)
        self.forecasts = trail.confine(self.blend.record(table))

    def iterate(self, horizon: int, future: Floats | None = None) -> list[float]:
        """Feed the one-step blend its own output. `future` holds other channels by step, NaN if unknown."""
        now = self.trail.size - 1
        values = self.trail.reserve(horizon)
        table = np.full((_EXPERTS + 1, 1), np.nan)
        weights = self.blend.weights
        local = self.local if weights[0, LOCAL:].sum() > _NEGLIGIBLE * weights[0].sum() else None
        # A path that leaves the attractor has no neighbours to bring it back; known drivers may lead it off.
        low, high = self.trail.limits(horizon, 0.05 if future is None else 1.0)
        unseen = now + max(_NEAR, self.local.index.embedding.span + 1)
        for row in range(now, now + horizon):
            if local and row == unseen:
                local = local.far_sighted()  # the usual window now holds nothing but forecasts
            self._forecast_from(row, table, local)
            values[FILLED, row + 1] = min(max(mix(table, weights, 0), low), high)
            if future is not None and row - now < len(future):
                known = future[row - now]
                np.copyto(values[OTHERS:, row + 1], known, where=np.isfinite(known))
        path: list[float] = values[FILLED, now + 1 : now + 1 + horizon].tolist()
        return path

    def _forecast_from(self, row: int, table: Floats, local: Local | None) -> None:
        values = self.trail.values
        table[PERSISTENCE] = values.item(FILLED, row)
        if len(values) > OTHERS:
            values[OTHERS:, row + 1] = values[OTHERS:, row]
        if local:
            local.forecast(row, table[LOCAL:])
        self.linear.forecast(row, table[LINEAR, :1])

    def _forecast_further(self, now: int, direct: Linear) -> None:
        table, horizon = self.table, len(self.forecasts)
        direct.forecast(now, table[DIRECT_LINEAR])
        table[ITERATED] = self.iterate(horizon)
        table[DIRECT_LINEAR, 0] = table[ITERATED, 0] = np.nan
        self.linear.iterate(now, table[LINEAR])

    def _maintain(self, scales: Sequence[float]) -> None:
        trail, periods = self.trail, self.linear.periods
        rows = trail.origin + trail.size
        if rows >= self._survey_at:
            self._survey_at = rows + min(rows // 2, _SURVEY_EVERY)
            found = cycles.periods(trail.recent(_SURVEYED))
            # A period that has faded costs little, and a new regression forgets the old one's longer past.
            periods = periods if set(found) <= set(periods) else found
            # Noise defeats the index, so a long library is searched only where it earns its cost.
            brief = min(trail.keep or _BRIEF_LIBRARY, _BRIEF_LIBRARY)
            self.local.limit(trail.keep if self.nonlinear else brief)
        if periods != self.linear.periods or len(trail.values) != self.linear.channels:
            self.linear = Linear(trail, 1, periods)
            self.direct = self.direct and Linear(trail, len(self.forecasts), periods)
        if rows >= self.linear.due:
            self.linear.learn()
            if self.direct:
                self.direct.learn()
        if scales is not self.local.scales:
            self.local.adopt(self.local.recipe, scales)
        if self._age == 1 or rows % (32 if rows < 512 else 512) == 0:
            self.local.anchor = cycles.smoothness(trail.recent(2048))
        for tuner in self._tuners[: len(scales)]:
            if self._age >= tuner.due:
                tuner.turn(self.local, self._age, float(self.blend.losses[0].min()))
        self.local.index.refresh()
