"""The fitting of the alert rule's weights."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from edmstream.regime import verdict
from fitting import chaos, network, samples


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in ((4, 3), 3, (3, 1), 1)]
    signs, spans = rng.normal(size=(5, 4)), np.array([[3, 6, 0], [3, 6, 12]])
    delays, weights = np.array([-4.0, 7.0]), np.array([2.0, 0.5])

    def loss():
        steady, changed = np.split(np.exp(verdict.activations(signs, layers)[-1][:, 0]), [2])
        near = changed @ np.exp(-0.5 * ((spans[1] - 7) / 1.4) ** 2)
        return weights @ [np.log1p(steady.sum()), np.log1p(changed.sum()) - np.log(near)]

    for layer, found in zip(layers, network.gradients(layers, signs, spans, delays, weights), strict=True):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(found[place], abs=1e-3)
            layer[place] -= 1e-6


def test_a_short_fit_tells_changes_from_steady_stretches_and_the_shipped_one_does_better(tmp_path):
    command = [
        sys.executable,
        "-m",
        "fitting",
        "--streams",
        "60",
        "--steps",
        "160",
        "--out",
        tmp_path / "w.npz",
    ]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    unseen, wins = samples.gather(range(100_000, 100_040)), []
    for path in (tmp_path / "w.npz", verdict.WEIGHTS):
        with np.load(path) as file:
            strengths = network.strengths(list(file.values()), unseen)
        wins.append(np.greater.outer(strengths[unseen.delay > 12], strengths[unseen.delay <= 0]).mean())
    assert 0.7 < wins[0] < wins[1]


def test_a_random_flow_follows_its_equations():
    flow, start, cycle = chaos.draw(np.random.default_rng(1))

    def field(_, x):
        slope = flow.push + flow.linear @ x + flow.gains @ (x / np.hypot(1, x))
        for triad, trades in zip(flow.triads, flow.trades, strict=True):
            slope[triad] += trades * np.roll(x[triad], 1) * np.roll(x[triad], 2)
        return slope * flow.speeds

    exact = solve_ivp(field, (0, cycle), start, rtol=1e-9, atol=1e-9).y[:, -1]
    assert chaos.orbit(flow, start, np.ones(200), cycle / 200)[-1] == pytest.approx(exact, abs=1e-3)
