import numpy as np
import pytest

from edmstream.flatline import Flatline

LIVE = (1 + np.random.default_rng(0).random(200)).tolist()


def stuck(values):
    return sum(map(Flatline().update, values))


@pytest.mark.parametrize("bound", [0.0, 9.0])
def test_a_signal_may_rest_longer_on_a_floor_or_ceiling_that_it_has_met(bound):
    assert stuck([*LIVE, *[bound] * 40]) == 28
    assert stuck([*LIVE, bound, bound, *LIVE, *[bound] * 40]) == 0
    assert stuck([*LIVE, bound, bound, *LIVE, *[bound] * 100]) == 40


def test_a_pause_in_mid_range_or_a_stuck_episode_excuses_nothing():
    assert stuck([*LIVE, 1.5, 1.5, *LIVE, *[1.5] * 40]) == 28
    assert stuck([*LIVE, *[0.0] * 40] * 2) == 56
