"""One fit of kernel causal states (Brodu and Crutchfield 2022), on a few hundred landmark windows.

Two pasts are the same state if they predict the same distribution of futures. A kernel ridge regression
embeds each past's distribution, and a diffusion map gives the embeddings a few coordinates.
"""

import numpy as np
from scipy.linalg import eigh

from edmstream.analysis.tables import evenly
from edmstream.jit import Floats, Ints
from edmstream.space.batch import nearest
from edmstream.space.embedding import Embedding
from edmstream.space.ranking import scan
from edmstream.state import Stateful

SHOWN = 3
NEIGHBOURS = 10
LEAST_KNOWN = 0.5  # of a window

_LARGEST_MODULUS = 0.9995
_MOST_REFERENCES = 1400
_CHUNK = 4096


class WindowKernel(Stateful):
    """A Gaussian kernel between windows and landmark windows, over whatever part of a window is known."""

    def __init__(self, embedding: Embedding, centres: Floats) -> None:
        self.embedding = embedding
        self._centres = centres[embedding.channels]
        self._landmarks = np.empty((0, len(embedding)))

    def known(self, values: Floats, rows: Ints) -> Floats:
        """The share of each window that is known, counting every channel that has a weight."""
        used = self.embedding.weights > 0
        parts = (np.isfinite(self.embedding.states(values, part)[:, used]) for part in _chunks(rows))
        return np.concatenate([part.mean(axis=1) for part in parts])

    def set_landmarks(self, bridged: Floats, rows: Ints) -> Floats:
        """Take the windows at `rows` as landmarks, and return the kernel among them."""
        self._landmarks = np.ascontiguousarray(self._placed(bridged, rows))
        return self(bridged, rows)

    def __call__(self, values: Floats, rows: Ints) -> Floats:
        """A row for each window, NaN if most of it is missing, and a column for each landmark."""
        return np.concatenate([self._between(self._placed(values, part)) for part in _chunks(rows)])

    def _placed(self, values: Floats, rows: Ints) -> Floats:
        return (self.embedding.states(values, rows) - self._centres) * self.embedding.weights

    def _between(self, windows: Floats) -> Floats:
        known, shares = np.isfinite(windows), self.embedding.weights > 0
        windows = np.where(known, windows, 0.0)
        squares = (windows**2).sum(axis=1)[:, None] - 2 * windows @ self._landmarks.T
        if known.all():
            squares += np.einsum("ij,ij->i", self._landmarks, self._landmarks)
        else:
            share = known[:, shares].mean(axis=1, keepdims=True)
            squares = (squares + known @ (self._landmarks**2).T) / np.where(
                share < LEAST_KNOWN, np.nan, share
            )
        similarities: Floats = np.exp(-squares / 2)
        return similarities


class StateMap(Stateful):
    """Maps windows to state vectors (1, psi_1, psi_2, ...), and holds the linear dynamics on them.

    `rows` end the pasts to learn from, and their futures end `ahead` rows later.

    Attributes
    ----------
    eigenvalues
        Each coordinate's, which is its weight in distances.
    shift, expectation
        The next state is ``state @ shift``, and the next readings are ``state @ expectation``.
    view
        Turns a state into the three coordinates that users see.
    """

    def __init__(
        self,
        values: Floats,
        rows: Ints,
        past: WindowKernel,
        future: WindowKernel,
        ahead: int,
        landmarks: int,
        components: int,
        ridge: float,
    ) -> None:
        self.past, self.future = past, future
        known = np.minimum(past.known(values, rows), future.known(values, rows + ahead))
        marks = rows[known >= np.median(known)]
        marks = marks[np.linspace(0, len(marks) - 1, min(landmarks, len(marks))).astype(int)]
        steps, finite = np.arange(values.shape[1]), np.isfinite(values)
        bridged = np.array(
            [
                np.interp(steps, steps[at], row[at]) if at.any() else 0 * steps
                for row, at in zip(values, finite, strict=True)
            ]
        )
        among_futures = future.set_landmarks(bridged, marks + ahead)
        among_pasts = past.set_landmarks(bridged, marks)
        whitening = _whitening(among_pasts)
        features = past(values, rows) @ whitening
        outcomes = future(values, rows + ahead) @ _whitening(among_futures)
        # The ridge grows with the data. A fixed one would let each state memorise its own future.
        normal = features.T @ features + len(rows) * ridge * np.eye(features.shape[1])
        embed = whitening @ np.linalg.solve(normal, features.T @ outcomes)
        means = among_pasts @ embed
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        self.eigenvalues, extension = _diffusion(means @ means.T, components)
        self._predictive = embed @ (means.T @ extension)
        self.hindsight_eigenvalues, self._hindsight = _diffusion(among_futures, components)
        self.view = np.eye(len(self.eigenvalues), SHOWN, -1)
        self.mean = np.eye(len(self.eigenvalues))[0]
        self.shift = self.expectation = np.empty((0, 0))

    def states(self, values: Floats, rows: Ints) -> Floats:
        """The state of the past that ends at each row. One unlike any landmark gets the mean state."""
        vectors = self.past(values, rows) @ self._predictive
        return np.where(vectors[:, :1] <= 1e-12, self.mean, vectors / np.maximum(vectors[:, :1], 1e-12))

    def hindsight_states(self, values: Floats, rows: Ints) -> Floats:
        """The state of the future that ends at each row."""
        vectors = self.future(values, rows) @ self._hindsight
        return vectors / np.where(vectors[:, :1] > 0, vectors[:, :1], np.nan)

    def learn_dynamics(self, states: Floats, following: Floats) -> None:
        """Fit the operators to consecutive `states` and to the readings, by channel, that followed each."""
        known = np.isfinite(states[:, 0])
        self.mean = states[known].mean(axis=0)
        centred, paired = (states - self.mean)[:, 1:], known[:-1] & known[1:]
        step = np.linalg.lstsq(centred[:-1][paired], centred[1:][paired], rcond=1e-10)[0]
        roots, modes = np.linalg.eig(step)
        if np.abs(roots).max(initial=0) > _LARGEST_MODULUS:
            roots = roots * _LARGEST_MODULUS / np.maximum(np.abs(roots), _LARGEST_MODULUS)
            step = (modes * roots @ np.linalg.pinv(modes)).real
        self.shift = np.eye(len(self.mean))
        self.shift[1:, 1:], self.shift[0, 1:] = step, self.mean[1:] - self.mean[1:] @ step
        self.expectation = np.full((len(self.mean), len(following)), np.nan)
        for channel, readings in enumerate(following):
            usable = np.flatnonzero(known[:-1] & np.isfinite(readings))
            if len(usable):
                level = readings[usable].mean()
                self.expectation[:, channel] = np.linalg.lstsq(states[usable], readings[usable] - level)[0]
                self.expectation[0, channel] += level

    def align(self, states: Floats, shown_before: Floats) -> None:
        """Turn the first two coordinates together, and flip the third, to match the previous fit's.

        Turning all three at once would leak the cycle into the slow coordinate.
        """
        both = np.isfinite(states[:, 0] + shown_before[:, 0])
        overlap = ((states[both] - self.mean) @ self.view).T @ shown_before[both]
        left, _, right = np.linalg.svd(overlap[:2, :2])
        turn = np.diag([1.0, 1.0, -1.0 if overlap[2, 2] < 0 else 1.0])
        turn[:2, :2] = left @ right
        self.view = self.view @ turn


class Crowd(Stateful):
    """Reference states, and how far each is from the others: the yardstick of rarity.

    States within `exclusion` steps of one another are no company.
    """

    def __init__(self, states: Floats, steps: Ints, eigenvalues: Floats, exclusion: int) -> None:
        kept = evenly(np.flatnonzero(np.isfinite(states[:, 0])), _MOST_REFERENCES)
        self.states, self._steps, self._exclusion = states[kept].T.copy(), steps[kept], exclusion
        self._embedding = Embedding([(j, 0) for j in range(len(eigenvalues))], eigenvalues)
        isolation = self._isolation(self.states.T, self._steps)
        self._usual = np.sort(isolation[np.isfinite(isolation)])

    def rarities(self, states: Floats, steps: Ints) -> Floats:
        """For each state, the share of the references that have closer company."""
        isolation = self._isolation(states, steps)
        return np.where(np.isfinite(isolation), self._share(isolation), np.nan)

    def rarity(self, state: Floats, step: int) -> float:
        """`rarities` for a state later than every reference."""
        rows, squares = self.nearest(state, int(np.searchsorted(self._steps, step - self._exclusion)))
        return float(self._share(np.sqrt(squares).mean())) if rows[-1] >= 0 else np.nan

    def nearest(self, state: Floats, among: int) -> tuple[Ints, Floats]:
        """The nearest of the first so many references, and their squared distances."""
        rows, squares, space = np.full(NEIGHBOURS, -1, np.int64), np.full(NEIGHBOURS, np.inf), self._embedding
        scan(self.states, space.channels, space.lags, space.weights, state, 0, among - 1, rows, squares)
        return rows, squares

    def _share(self, isolation: Floats) -> Floats:
        return np.searchsorted(self._usual, isolation) / (len(self._usual) or np.nan)

    def _isolation(self, states: Floats, steps: Ints) -> Floats:
        """The mean distance to the nearest references."""
        # The search takes time from row numbers, so lay the states out by step, with long gaps closed up.
        every = np.union1d(steps, self._steps)
        places = np.cumsum(np.minimum(np.diff(every, prepend=every[0]), self._exclusion + 1))
        library, origins = places[np.searchsorted(every, self._steps)], places[np.searchsorted(every, steps)]
        laid, known = np.zeros((len(self.states), places[-1] + 1)), np.isfinite(states[:, 0])
        laid[:, origins], laid[:, library] = states.T, self.states
        isolation = np.full(len(steps), np.nan)
        found = nearest(laid, self._embedding, library, origins[known], NEIGHBOURS, self._exclusion)
        isolation[known] = found[1].mean(axis=1)
        return isolation


def _chunks(rows: Ints) -> list[Ints]:
    return [rows[start : start + _CHUNK] for start in range(0, max(1, len(rows)), _CHUNK)]


def _whitening(gram: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(gram)
    kept = sizes > 1e-10 * sizes[-1]
    whitening: Floats = directions[:, kept] / np.sqrt(sizes[kept])
    return whitening


def _diffusion(gram: Floats, components: int) -> tuple[Floats, Floats]:
    """The leading eigenvalues with density removed, and the matrix from similarities to coordinates."""
    gram = np.maximum(gram, 1e-12)  # a regression can overshoot below 0, and a diffusion cannot
    density = gram.sum(axis=1)
    affinity = gram / np.outer(density, density)
    roots = np.sqrt(affinity.sum(axis=1))
    leading = [max(0, len(gram) - components), len(gram) - 1]
    eigenvalues, vectors = eigh(affinity / np.outer(roots, roots), subset_by_index=leading)
    kept = np.flatnonzero(eigenvalues > 1e-8)[::-1]
    coordinates = vectors[:, kept] * (np.linalg.norm(roots) / roots)[:, None]
    coordinates *= np.where((coordinates**3).sum(axis=0) < 0, -1, 1)  # LAPACK's signs are arbitrary
    coordinates[:, 0] = 1.0
    return eigenvalues[kept], np.ascontiguousarray(coordinates / np.outer(density, eigenvalues[kept]))
