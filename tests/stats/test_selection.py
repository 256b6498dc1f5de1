"""Choosing the best of several candidates finds a real gain, and seldom one that is luck."""

import numpy as np
import pytest

from dhub.stats.selection import held_out_gain


def scores(rng, queries, gains, changed=0.3):
    """A baseline, and candidates that each move some of the queries up or down."""
    moves = rng.choice([-0.4, 0.4], (queries, len(gains))) * (rng.random((queries, len(gains))) < changed)
    return np.column_stack([np.full(queries, 0.5), 0.5 + moves + gains])


@pytest.mark.parametrize(("queries", "changed"), [(200, 0.3), (400, 0.02), (8, 1)])
def test_luck_is_seldom_taken_for_a_gain(queries, changed):
    rng = np.random.default_rng(0)
    shown = [held_out_gain(scores(rng, queries, np.zeros(14), changed), seed).interval[0] > 0 for seed in range(150)]
    assert np.mean(shown) <= 0.05


def test_the_interval_holds_a_real_gain():
    rng = np.random.default_rng(1)
    found = [held_out_gain(scores(rng, 500, np.array([0, -0.05, 0.08, 0])), seed) for seed in range(60)]
    assert all(each.picks == [3] * 5 and each.interval[0] > 0 for each in found)
    assert np.mean([each.interval[0] < 0.08 < each.interval[1] for each in found]) >= 0.93


def test_what_only_harms_is_never_picked():
    found = held_out_gain(np.tile([0.5, 0.4, 0.5], (50, 1)), 0)
    assert (found.mean, found.interval, found.picks) == (0, (0, 0), [0] * 5)


@pytest.mark.parametrize(("queries", "shown"), [(5, False), (40, True)])
def test_a_handful_of_wins_proves_nothing(queries, shown):
    assert (held_out_gain(np.tile([0.0, 1.0], (queries, 1)), 0).interval[0] > 0) == shown


def test_the_best_of_many_useless_candidates_gains_nothing_on_held_out_queries():
    """Picked on all the queries, it would gain about 0.05."""
    rng = np.random.default_rng(2)
    gains = [held_out_gain(scores(rng, 100, np.zeros(50)), seed).mean for seed in range(60)]
    assert abs(np.mean(gains)) < 0.012
