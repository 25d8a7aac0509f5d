"""Rival forecasters. Each returns, for every origin, its forecast of the reading `ahead` steps later."""

import itertools

import numpy as np
from river import time_series

from edmstream import Simplex, SMap

DIMENSIONS = (1, 2, 3, 4, 6, 8, 10)
THETAS = (0, 1, 2, 4, 6, 9)


def rmse(forecasts, ys, start, ahead=1, stop=None):
    """Over the readings from `start` on that were forecast."""
    errors = forecasts[start - ahead : (stop or len(ys)) - ahead] - ys[start:stop]
    return np.sqrt(np.nanmean(errors**2))


def linear(ys):
    """Least squares on 30 lags (fewer for a short series), fitted on the first half."""
    half = len(ys) // 2
    lags = min(30, half // 4)
    states = np.lib.stride_tricks.sliding_window_view(ys, lags)
    design = np.c_[np.ones(len(states)), states]
    fit = np.linalg.lstsq(design[: half - lags], ys[lags:half])[0]
    return np.r_[np.full(lags - 1, np.nan), design @ fit]


def tuned(models, ys, ahead):
    """The model that does best on the second quarter. Ours stand in for pyEDM's, which they equal."""
    half = len(ys) // 2

    def trial(model):
        forecasts, model = np.full(half, np.nan), model.clone()
        origins = range(half // 2, half - ahead, 1 + half // 700)
        for done, origin in zip([-1, *origins], origins, strict=False):
            model.learn_many(ys[done + 1 : origin + 1])
            forecasts[origin] = model.forecast(ahead)[-1]
        return rmse(forecasts, ys, half // 2 + ahead, ahead, half)

    best = min(models, key=trial)
    best.learn_many(ys[: half - ahead])
    return np.r_[np.full(half - ahead, np.nan), best.replay(ys[half - ahead :], horizon=ahead)[:, -1]]


def simplex(ys, ahead=1):
    return tuned([Simplex(E) for E in DIMENSIONS], ys, ahead)


def smap(ys, ahead=1, taus=(1,)):
    return tuned([SMap(*setting) for setting in itertools.product(DIMENSIONS, taus, THETAS)], ys, ahead)


def river(model, ys, wait):
    """On standardised readings, which river's gradient descent needs."""
    centre, spread = ys[: len(ys) // 2].mean(), ys[: len(ys) // 2].std()
    forecasts = np.full(len(ys), np.nan)
    for origin, y in enumerate(((ys - centre) / spread).tolist()):
        model.learn_one(y)
        if origin >= wait:
            forecasts[origin] = model.forecast(1)[0]
    return centre + spread * forecasts


def snarimax(ys):
    return river(time_series.SNARIMAX(p=10, d=0, q=2), ys, 12)


def holt_winters(ys, period):
    model = time_series.HoltWinters(alpha=0.5, beta=0.01, gamma=0.2 if period else None, seasonality=period)
    return river(model, ys, period + 2)
