"""Kernel causal states of a stream, refitted as it goes."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from edmstream import state
from edmstream.analysis.diffusion import LEAST_KNOWN, SHOWN, Crowd, StateMap, WindowKernel
from edmstream.analysis.tables import spread
from edmstream.arguments import require_integer, require_nonnegative
from edmstream.forecast.base import MAX_HORIZON
from edmstream.forecast.readings import rows
from edmstream.jit import Floats, Ints
from edmstream.space.embedding import Embedding
from edmstream.space.history import TARGET, Channels, History

COLUMNS = ["psi1", "psi2", "psi3", "rarity"]

_LONGEST_FOUND = 256
_WINDOWS_TO_FIT = 2.25  # a fit needs this many times the length of a past and a future
_FEWEST_PAIRS = 30
_OVERSHOOT = 0.05

Length = int | Mapping[Any, int] | None
Amount = float | Mapping[Any, float]


class CausalStates(state.Stateful):
    """A few coordinates for what the past says about the future (Brodu and Crutchfield 2022).

    For a feed with one main cycle, the first two coordinates turn with its phase and the third follows slow
    change. It is a view of the dynamics: `AutoEDM` forecasts better.

    Parameters
    ----------
    past, future
        The lengths of the windows, in steps. By default `past` is each channel's main period, at most 256,
        and `future` is `past`. This and the next two may be mappings by channel, as in
        ``{"target": 24, "pressure": 168}``.
    bandwidth
        The kernels' width, in standard deviations of the channel.
    decay
        The weight of a window's far end, relative to its near end.
    components, landmarks, ridge
        The coordinates kept, the windows that stand for all others, and the regression's penalty.
    capacity
        How many latest steps a fit learns from.
    refit_every
        Steps between fits, each of which pauses the stream. None is 60, or a sixteenth of the history held.

    Attributes
    ----------
    coordinates, rarity
        The latest reading's three coordinates, and the share of earlier states that had closer company than
        its own, from 0 to 1. NaN before the first fit, and while over half the past is missing.

    Examples
    --------
    >>> wave = np.sin(2 * np.pi * np.arange(600) / 20) + 0.1 * np.random.default_rng(0).normal(size=600)
    >>> model = CausalStates()
    >>> model.learn_many(wave)
    >>> model.windows, round(model.forecast(6)[-1], 1)
    ({'target': (20, 20)}, 1.0)
    """

    def __init__(
        self,
        past: Length = None,
        future: Length = None,
        bandwidth: Amount = 2.5,
        decay: Amount = 1.0,
        components: int = 20,
        landmarks: int = 200,
        ridge: float = 1e-3,
        capacity: int = 4096,
        refit_every: int | None = None,
    ) -> None:
        require_integer("capacity", capacity, 100, 1_000_000)
        require_integer("landmarks", landmarks, 10, 2000)
        require_integer("components", components, 2, landmarks)
        if refit_every is not None:
            require_integer("refit_every", refit_every, 1)
        for name, setting in (("past", past), ("future", future)):
            for length in _each(setting):
                require_integer(f"{name}, with this capacity,", length, 1, min(4096, capacity // 5))
        for name, amount in (("bandwidth", bandwidth), ("decay", decay), ("ridge", ridge)):
            for each in _each(amount):
                require_nonnegative(name, each)
                if not each:
                    raise ValueError(f"{name} must be above 0")
        self.past, self.future, self.bandwidth, self.decay = (
            dict(each) if isinstance(each, Mapping) else each for each in (past, future, bandwidth, decay)
        )
        self.components, self.landmarks, self.ridge = components, landmarks, ridge
        self.capacity, self.refit_every = capacity, refit_every
        self.windows: dict[Any, tuple[int, int]] = {}
        self.coordinates, self.rarity = [math.nan] * SHOWN, math.nan
        longest = max(min(_LONGEST_FOUND, capacity // 8), *_each(past), *_each(future), 1)
        self._history = History(int(capacity), 2 * int(longest))
        self._fit: tuple[StateMap, Crowd] | None = None
        self._state: Floats | None = None
        self._due = refit_every or 60

    def learn_one(self, y: float | None, x: Channels | None = None) -> None:
        """Take one reading, and the other channels read with it. None, NaN and infinity are missing."""
        self._append(y, x)
        self._locate()

    def learn_many(self, ys: Any, X: Any = None) -> None:
        """Take readings in order, as `learn_one` would."""
        for y, x in rows(ys, X):
            self._append(y, x)
        self._locate()

    def replay(self, ys: Any, X: Any = None) -> pd.DataFrame:
        """Learn each reading in turn, and return the coordinates and rarity that it had at the time."""
        found = []
        for y, x in rows(ys, X):
            self.learn_one(y, x)
            found.append([*self.coordinates, self.rarity])
        return pd.DataFrame(found, ys.index if isinstance(ys, pd.Series) else None, COLUMNS, float)

    def skip(self, steps: int) -> None:
        """Take that many missing readings. A long gap costs no more than a short one."""
        require_integer("steps", steps, 0)
        taken = min(steps, self._history.longest_gap)
        self.learn_many(np.full(taken, np.nan))
        self._history.skip(steps - taken)

    def refit(self) -> None:
        """Fit now. With too little data, or none that varies, the previous fit stays."""
        values, names = self._held()[0], self._history.names
        spreads = [float(np.nanstd(channel)) if spread(channel) else 0.0 for channel in values]
        if not any(spreads):
            return
        windows = {name: self._window(name, channel) for name, channel in zip(names, values, strict=True)}
        behind, ahead = (max(lengths) for lengths in zip(*windows.values(), strict=True))
        if values.shape[1] < _WINDOWS_TO_FIT * (behind + ahead):
            return
        past, future = (self._kernel(values, spreads, windows, side, ahead) for side in (0, 1))
        ends = np.arange(behind - 1, values.shape[1])
        pairs = ends[:-ahead]
        pairs = pairs[
            np.minimum(past.known(values, pairs), future.known(values, pairs + ahead)) >= LEAST_KNOWN
        ]
        if len(pairs) < _FEWEST_PAIRS:
            return
        model = StateMap(values, pairs, past, future, ahead, self.landmarks, self.components, self.ridge)
        states = model.states(values, ends)
        model.learn_dynamics(states, values[:, behind:])
        if self._fit:
            before = self._fit[0]
            shared = ends >= before.past.embedding.span
            model.align(states[shared], before.states(values, ends[shared]) @ before.view)
        self._fit = model, Crowd(states, self._held()[1][ends], model.eigenvalues, behind)
        self.windows = windows
        self._locate()

    def forecast(self, horizon: int, channel: Any = TARGET) -> list[float]:
        """The expected readings. They tend to the mean, as the phase is forgotten."""
        return self._run(horizon, channel, on_attractor=False)

    def trajectory(self, horizon: int, channel: Any = TARGET) -> list[float]:
        """A plausible path, pulled back among the observed states at each step, so that it never fades."""
        return self._run(horizon, channel, on_attractor=True)

    def states(self, hindsight: bool = False) -> pd.DataFrame:
        """The coordinates and rarity of each step held, by step, under the latest fit.

        With `hindsight`, a step's state describes the future that really followed it. That shows unusual
        episodes more sharply, but it is known late, and is no forecast.
        """
        if self._fit is None:
            return pd.DataFrame(columns=COLUMNS, dtype=float)
        (model, crowd), (values, steps) = self._fit, self._held()
        behind, ahead = (max(lengths) for lengths in zip(*self.windows.values(), strict=True))
        if hindsight:
            states, steps = model.hindsight_states(values, np.arange(ahead, len(steps))), steps[:-ahead]
            view = np.eye(states.shape[1], SHOWN, -1)
            crowd = Crowd(states, steps, model.hindsight_eigenvalues, behind)
        else:
            states, steps = model.states(values, np.arange(behind - 1, len(steps))), steps[behind - 1 :]
            view = model.view
        return pd.DataFrame(np.c_[states @ view, crowd.rarities(states, steps)], steps, COLUMNS)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that the model remembers to `path`, atomically."""
        state.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "CausalStates":
        """Read a saved model, which continues exactly as the original would have."""
        return state.load(path, cls)

    def _append(self, y: float | None, x: Channels | None) -> None:
        history = self._history
        history.append(y, x)
        if history.origin + history.size >= self._due:
            self._due += self.refit_every or max(60, min(history.size, self.capacity) // 16)
            self.refit()

    def _held(self) -> tuple[Floats, Ints]:
        history = self._history
        held = slice(max(0, history.size - self.capacity), history.size)
        return history.values[:, held], history.steps[held]

    def _locate(self) -> None:
        if self._fit:
            (model, crowd), history = self._fit, self._history
            vector = model.states(history.values, np.array([history.size - 1]))[0]
            self._state = vector if math.isfinite(vector[0]) else None
            self.coordinates = (vector @ model.view).tolist()
            self.rarity = math.nan if self._state is None else crowd.rarity(vector, history.step)

    def _window(self, name: Any, channel: Floats) -> tuple[int, int]:
        past = _setting(self.past, name, None)
        if past is None:
            past = min(time_scale(channel), _LONGEST_FOUND, self.capacity // 8)
            before = self.windows.get(name, (0, 0))[0]
            past = before if abs(past - before) < 0.1 * before else past
        return int(past), int(_setting(self.future, name, past))

    def _kernel(
        self, values: Floats, spreads: list[float], windows: dict[Any, tuple[int, int]], side: int, ahead: int
    ) -> WindowKernel:
        """The kernel on pasts (side 0) or futures, in which every channel that varies counts equally."""
        coordinates, weights = [], []
        for channel, (name, lengths) in enumerate(windows.items()):
            if spreads[channel]:
                shares = _setting(self.decay, name, 1.0) ** np.linspace(0, 1, lengths[side])
                shares /= shares.sum() * np.count_nonzero(spreads)
                weights += list(np.sqrt(shares) / (_setting(self.bandwidth, name, 2.5) * spreads[channel]))
                coordinates += [(channel, ahead - 1 - j if side else j) for j in range(lengths[side])]
        centres = [
            np.nanmean(channel) if size else 0.0 for channel, size in zip(values, spreads, strict=True)
        ]
        return WindowKernel(Embedding(coordinates, weights), np.array(centres))

    def _run(self, horizon: int, channel: Any, on_attractor: bool) -> list[float]:
        require_integer("horizon", horizon, 1, MAX_HORIZON)
        if channel not in self._history.names:
            raise ValueError(f"channel must be one of {self._history.names}; got {channel!r}")
        if self._fit is None or self._state is None or channel not in self.windows:
            return [math.nan] * horizon
        (model, crowd), vector, path = self._fit, self._state, []
        expectation = model.expectation[:, self._history.names.index(channel)]
        for _ in range(horizon):
            path.append(float(vector @ expectation))
            vector = vector @ model.shift
            if on_attractor:
                near = crowd.states[:, crowd.nearest(vector, crowd.states.shape[1])[0]]
                vector = near @ _mix((near - vector[:, None]) * model.eigenvalues[:, None])
        return path


def autocorrelation(series: Floats) -> Floats:
    """At each lag up to half the length, with missing readings taken as the mean."""
    spectrum = np.fft.rfft(np.nan_to_num(series - np.nanmean(series)), 2 * len(series))
    products = np.fft.irfft(np.abs(spectrum) ** 2)[: len(series) // 2 + 1]
    return products / float(products[0])


def time_scale(series: Floats) -> int:
    """The lag at which the autocorrelation first peaks again, or else four times that at which it fades."""
    if not spread(series):
        return 1
    size, likeness = len(series), autocorrelation(series)
    rises = np.flatnonzero(likeness - np.minimum.accumulate(likeness) > 0.05 + 4 / math.sqrt(size))
    fading = 4 * int(np.argmax(np.append(likeness, 0) < 0.2))
    if len(rises) and rises[0] < 2 * fading:
        return max(4, int(rises[0] + np.argmax(likeness[rises[0] : 2 * rises[0]])))
    return fading


def _mix(offsets: Floats) -> Floats:
    """The weights, summing to 1 and none far below 0, that bring the mix of the columns nearest to 0."""
    count, heavy = offsets.shape[1], 1e3 * (float(np.abs(offsets).max()) or 1.0)
    system = np.vstack([offsets, np.full(count, heavy)])
    wanted = np.append(_OVERSHOOT * offsets.sum(axis=1), heavy * (1 + count * _OVERSHOOT))
    weights: Floats = nnls(system, wanted, maxiter=1000)[0] - _OVERSHOOT
    return weights / float(weights.sum())


def _each(setting: Any) -> list[Any]:
    return list(setting.values()) if isinstance(setting, Mapping) else [] if setting is None else [setting]


def _setting(setting: Any, name: Any, default: Any) -> Any:
    if isinstance(setting, Mapping):
        return setting.get(name, default)
    return default if setting is None else setting
