"""The properties of Chennuru Vankadara and von Luxburg (2018), where each measure has them and where not."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import dhub

MEASURES = {"sigma", "worst_case", "average", "normalized_average", "lq", "epsilon", "k_local"}
GIVEN = {"metric": "precomputed", "embedding_metric": "precomputed"}


def measured(x, y, **options):
    found = dhub.distortion(x, y, **options)
    return {name: getattr(found, name) for name in MEASURES}


def unchanged(before, after, rel=1e-4):
    return {name for name in MEASURES if after[name] == pytest.approx(before[name], rel=rel)}


def with_ratios(distances, ratios, **options):
    return measured(squareform(distances), squareform(np.multiply(distances, ratios)), **GIVEN, **options)


@pytest.fixture(scope="module")
def spaces():
    x = np.random.default_rng(0).standard_normal((200, 8))
    return x, np.tanh(x[:, :5])


def test_all_are_translation_invariant(spaces):
    x, y = spaces
    assert unchanged(measured(x, y), measured(x + 1e4, y - 300)) == MEASURES


@pytest.mark.parametrize(("a", "b"), [(1, 37), (1e-6, 1)])
def test_all_but_average_and_lq_are_scale_invariant(spaces, a, b):
    x, y = spaces
    assert unchanged(measured(x, y), measured(a * x, b * y)) == MEASURES - {"average", "lq"}


@pytest.mark.parametrize("seed", range(5))
def test_three_measures_grow_when_every_ratio_moves_away_from_the_mean(seed):
    rng = np.random.default_rng(seed)
    distances, gaps = pdist(rng.standard_normal((12, 4))), rng.uniform(0, 0.3, 33)
    wider = gaps * rng.uniform(1, 3, 33)
    near, far = (with_ratios(distances, 1 + np.r_[each, -each]) for each in (gaps, wider))
    assert all(far[name] > near[name] for name in ("sigma", "worst_case", "normalized_average"))


def test_average_and_lq_are_not_monotonic():
    near, far = (with_ratios([1, 1, 1.1], ratios, k=1) for ratios in ([0.8, 0.9, 1.3], 0.5 * np.array([0.7, 0.9, 1.4])))
    assert {name for name in MEASURES if far[name] < near[name]} == {"average", "lq"}


def test_epsilon_and_k_local_are_not_monotonic_contrary_to_the_paper():
    near, far = (with_ratios([1, 1, 1.1], ratios, k=1, epsilon=0.4) for ratios in ([0.8, 0.9, 1.3], [0.8, 0.8, 1.4]))
    for name in ("epsilon", "k_local"):
        assert (near[name], far[name]) == pytest.approx((1.125, 1))
    assert far["sigma"] > near["sigma"]


def _misplaced_point(x):
    return measured(*(np.vstack([x, x[0] + gap]) for gap in (0.25, 0.05)))


def _distorted_distances(x):
    distances = pdist(x)
    ratios = np.ones_like(distances)
    ratios[np.argsort(distances)[:2]] = 0.2, 4
    return with_ratios(distances, ratios)


@pytest.mark.parametrize("fault", [_misplaced_point, _distorted_distances])
def test_a_few_faults_fade_from_four_measures_and_not_from_the_rest(fault):
    x = np.random.default_rng(1).standard_normal((1000, 10))
    few, many = ({name: abs(value - (name != "sigma")) for name, value in fault(x[:n]).items()} for n in (10, len(x)))
    assert {name for name in MEASURES if many[name] < 1e-3} == {"sigma", "epsilon", "average", "lq"}
    assert all(many[name] <= few[name] / 5 + 1e-4 for name in ("sigma", "epsilon", "average", "lq"))
    assert all(many[name] > 1 for name in ("worst_case", "normalized_average", "k_local"))


def test_sigma_minds_a_probable_point_more():
    x, weights = 1 - np.eye(20), np.r_[10, np.ones(19)]
    found = []
    for point in (0, 1):
        stretch = np.where(np.arange(20) == point, 1.8, 1)
        found.append(measured(x, x * np.outer(stretch, stretch), weights=weights, k=19, **GIVEN))
    assert found[0]["sigma"] > 2 * found[1]["sigma"]
    assert unchanged(*found) == MEASURES - {"sigma", "lq"}
