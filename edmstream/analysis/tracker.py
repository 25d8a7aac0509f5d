"""Cross mapping on a stream: links as they appear and fade."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from edmstream import state
from edmstream.analysis.crossmap import MAX_CHANNELS
from edmstream.analysis.projection import scores
from edmstream.analysis.tables import as_table
from edmstream.arguments import require_integer
from edmstream.forecast.simplex import NEAREST_FLOOR, simplex_weights
from edmstream.forecast.textbook import MAX_E, MAX_TAU
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import Embedding
from edmstream.space.history import History, as_number
from edmstream.space.index import NeighbourIndex

_MAX_WINDOW = 100_000


class CrossMapTracker(state.Stateful):
    """Windowed cross-map skill between every two channels, beside their windowed correlation.

    Each step, each channel's state recovers the others from its neighbours among the last `window` steps.
    Skill that rises or falls is a link that appears or fades. Correlation that comes and goes while skill
    stays is a mirage. There is no test: a shared season gives skill too, which `ccm` tells apart.

    Parameters
    ----------
    channels
        The names to track.
    E, tau
        The embedding of each channel.
    window
        How many steps the library and the scores cover. A change takes up to two windows to show in full.
    lag
        The steps by which a cause is taken to lead.
    exclusion
        States this recent are not neighbours, or any two smooth signals would recover each other. None is a
        tenth of the window.

    Examples
    --------
    >>> from edmstream.signals import logistic
    >>> tracker, y = CrossMapTracker(["x", "y"], E=2, lag=1), 0.2
    >>> for x in logistic(1000):
    ...     tracker.update({"x": x, "y": y})
    ...     y *= 3.7 * (1 - y) - 0.2 * x
    >>> tracker.links()["rho"].abs().round(1).to_dict()
    {('x', 'y'): 1.0, ('y', 'x'): 0.0}
    """

    def __init__(
        self,
        channels: Sequence[str],
        E: int = 3,
        tau: int = 1,
        window: int = 500,
        lag: int = 0,
        exclusion: int | None = None,
    ) -> None:
        self.channels = list(channels)
        count = len(self.channels)
        if isinstance(channels, str) or not 2 <= len(set(self.channels)) == count <= MAX_CHANNELS:
            raise ValueError(f"channels must be from 2 to {MAX_CHANNELS} different names")
        require_integer("E", E, 1, MAX_E)
        require_integer("tau", tau, 1, MAX_TAU)
        require_integer("window", window, 20, _MAX_WINDOW)
        require_integer("lag", lag, 0, window)
        self.exclusion = window // 10 if exclusion is None else exclusion
        require_integer("exclusion", self.exclusion, 0, window // 2)
        self.E, self.tau, self.window, self.lag = int(E), int(tau), int(window), int(lag)
        span = max((self.E - 1) * self.tau, self.lag)
        self._history = History(self.window + span, span, range(1, count))
        embeddings = (Embedding((each, j * self.tau) for j in range(E)) for each in range(count))
        self._indexes = [NeighbourIndex(self._history, each, self.window) for each in embeddings]
        # By step, in a ring: each effect's estimates of every cause, then the causes, then the readings.
        self._recent = np.full((self.window, count + 2, count), np.nan)

    def update(self, reading: Mapping[str, Any]) -> None:
        """Take one step. A channel that is absent, None or NaN is missing."""
        history = self._history
        first, *others = (as_number(reading.get(name), name) for name in self.channels)
        history.append(first, dict(enumerate(others, 1)))
        now, row = self._recent[history.step % self.window], history.size - 1
        now[:] = np.nan
        now[-1] = history.values[:, row]
        if row < self.lag or history.steps[row] != history.step:
            return
        now[-2] = history.values[:, row - self.lag]
        last = history.row_before(int(self.exclusion) + 1)
        for effect, index in enumerate(self._indexes):
            index.refresh()
            if index.search(self.E + 1, last, first=self.lag) > self.E:
                floor = NEAREST_FLOOR * history.scales[effect]
                _recover(history.values, index.rows, index.squares, floor, self.lag, now[effect])

    def links(self) -> pd.DataFrame:
        """``rho`` and ``correlation`` over the window, for each (cause, effect). NaN until they are known."""
        return pd.DataFrame(self._scores(), self._pairs(), ["rho", "correlation"])

    def replay(self, frame: Any, every: int | None = None) -> pd.DataFrame:
        """Take each row of `frame`, and return the links after every so many: a twentieth of the window.

        The columns are (cause, effect, ``"rho"`` or ``"correlation"``).
        """
        every = self.window // 20 if every is None else every
        require_integer("every", every, 1)
        table, rows = as_table(frame, self.channels), []
        for number, values in enumerate(table.to_numpy().tolist(), 1):
            self.update(dict(zip(self.channels, values, strict=True)))
            if number % every == 0:
                rows.append(self._scores().ravel())
        columns = [(*pair, score) for pair in self._pairs() for score in ("rho", "correlation")]
        labels = pd.MultiIndex.from_tuples(columns, names=["cause", "effect", "score"])
        return pd.DataFrame(rows, table.index[every - 1 :: every], labels).sort_index(axis=1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that the tracker remembers to `path`, atomically."""
        state.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "CrossMapTracker":
        """Read a saved tracker, which continues exactly as the original would have."""
        return state.load(path, cls)

    def _pairs(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_tuples(permutations(self.channels, 2), names=["cause", "effect"])

    def _scores(self) -> Floats:
        recent, rows = self._recent, []
        for cause, effect in permutations(range(len(self.channels)), 2):
            rho = scores(recent[:, -2, cause], recent[:, effect, cause])[0]
            rows.append([rho, scores(recent[:, -1, cause], recent[:, -1, effect])[0]])
        return np.array(rows)


@kernel
def _recover(values: Floats, rows: Ints, squares: Floats, floor: float, lag: int, estimates: Floats) -> None:
    distances = np.empty(len(rows))
    for i in range(len(rows)):
        distances[i] = math.sqrt(squares[i])
    weights = simplex_weights(distances, floor)
    for cause in range(len(values)):
        total = weighted = 0.0
        for i in range(len(rows)):
            value = values[cause, rows[i] - lag]
            if value == value:
                total += weights[i]
                weighted += weights[i] * value
        estimates[cause] = weighted / total
