"""Slow, obvious versions of the fast kernels."""

import numpy as np


def states(columns, coordinates):
    """One row a step, NaN where a lag reaches before the start."""
    columns = np.atleast_2d(np.asarray(columns, float))
    steps = columns.shape[1]
    padded = [np.r_[np.full(lag, np.nan), columns[channel]][:steps] for channel, lag in coordinates]
    return np.array(padded).T


def neighbours(states, query, eligible, k=None, weights=None):
    """The nearest `k` of the eligible steps, the more recent first among equals, and their distances."""
    eligible = np.asarray(eligible, int)
    squares = np.zeros(len(eligible))
    for j in range(len(query)):
        squares += ((states[eligible, j] - query[j]) * (1 if weights is None else weights[j])) ** 2
    eligible, squares = eligible[~np.isnan(squares)], squares[~np.isnan(squares)]
    order = np.lexsort((-eligible, squares))[:k]
    return eligible[order], np.sqrt(squares[order])


def library(ys, ahead, exclusion=0, capacity=None):
    now = len(ys) - 1
    oldest = 0 if capacity is None else max(0, now + 1 - capacity)
    return [t for t in range(oldest, now + 1 - max(ahead, exclusion + 1)) if np.isfinite(ys[t + ahead])]


def simplex(ys, E, tau=1, k=None, ahead=1, **limits):
    every = states(ys, [(0, j * tau) for j in range(E)])
    steps, distances = neighbours(every, every[-1], library(ys, ahead, **limits), k or E + 1)
    if not len(steps):
        return np.nan
    weights = np.exp(-distances / max(distances[0], 1e-300))
    return np.average(ys[steps + ahead], weights=weights)


def smap(ys, E, tau=1, theta=2.0, k=None, ahead=1, ridge=0.0, **limits):
    every = states(ys, [(0, j * tau) for j in range(E)])
    steps, distances = neighbours(every, every[-1], library(ys, ahead, **limits), k)
    if not len(steps):
        return np.nan
    weights = np.exp(-theta * distances / (distances.mean() or 1))
    centre = np.average(every[steps], axis=0, weights=weights**2)
    level = np.average(ys[steps + ahead], weights=weights**2)
    design = (every[steps] - centre) * weights[:, None]
    design[np.abs(design) < 1e-13] = 0
    penalty = np.sqrt(ridge * (design**2).sum() / E) * np.eye(E)
    outcomes = np.r_[(ys[steps + ahead] - level) * weights, np.zeros(E)]
    slopes = np.linalg.lstsq(np.r_[design, penalty], outcomes, rcond=1e-10)[0]
    return level + slopes @ (every[-1] - centre)
