import json

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from dhub.stats.occurrence import chance, chance_histogram, hub_threshold, lorenz, measures, verdict


def histogram(lists, n):
    lists = np.asarray(lists)
    return np.unique(np.bincount(lists[lists >= 0], minlength=n), return_counts=True)


def measure(lists, n):
    n_queries, k = np.shape(lists)
    return measures(*histogram(lists, n), k=k, n_queries=n_queries, hub_size=2)


def test_five_points():
    assert measure([[1], [0], [1], [2], [3]], 5) == pytest.approx(
        {
            "skewness": 0,
            "antihub_occurrence": 0.2,
            "hub_occurrence": 0.4,
            "robin_hood": 0.2,
            "gini": 0.32,
            "atkinson": 1 - ((3 + 2**0.5) / 5) ** 2,
            "groupie_ratio": 0.4,
        }
    )


def test_fewer_queries_than_points():
    assert measure([[3], [4]], 5)["antihub_occurrence"] == 0.6
    assert hub_threshold(1, 2, 5, 2) == 2


def test_more_queries_than_points_raise_the_threshold():
    found = measure([[0], [0], [0], [1]], 2)
    assert (found["antihub_occurrence"], found["hub_occurrence"]) == (0, 0)
    assert hub_threshold(1, 4, 2, 2) == 4


def test_a_whole_threshold_is_not_rounded_up():
    assert hub_threshold(25, 28, 25, 2) == 56  # 50 * (28 / 25) is above 56


def test_digits():
    digits = load_digits().data
    distances = cdist(digits, digits, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    found = measure(np.argsort(distances, axis=1, kind="stable")[:, :10], len(digits))
    assert found["antihub_occurrence"] == 16 / len(digits)
    assert [found["skewness"], found["hub_occurrence"], found["gini"]] == pytest.approx(
        [0.792434, 0.171063, 0.324518], abs=1e-6
    )


@pytest.mark.parametrize(("n", "n_queries", "empty"), [(200, 200, 0), (50, 400, 0), (300, 90, 0.3)])
def test_brute_force(n, n_queries, empty):
    rng = np.random.default_rng(n)
    lists = (n * rng.random((n_queries, 4)) ** 3).astype(int)
    lists[rng.random(lists.shape) < empty] = -1
    N = np.bincount(lists[lists >= 0], minlength=n)
    assert measure(lists, n) == pytest.approx(
        {
            "skewness": stats.skew(N),
            "antihub_occurrence": np.mean(N == 0),
            "hub_occurrence": N[8 * max(1, n_queries / n) <= N].sum() / lists.size,
            "robin_hood": np.abs(N - N.mean()).sum() / (2 * N.sum()),
            "gini": np.abs(N[:, None] - N).sum() / (2 * n * N.sum()),
            "atkinson": 1 - np.sqrt(N).mean() ** 2 / N.mean(),
            "groupie_ratio": N.max() / n_queries,
        },
        rel=1e-12,
    )


def test_empty_lists_give_finite_numbers():
    found = json.loads(json.dumps(measure([[-1, -1]] * 3, 4), allow_nan=False))
    assert found.pop("antihub_occurrence") == 1
    assert set(found.values()) == {0}
    np.testing.assert_array_equal(lorenz([0], [4]), [[0, 1], [0, 1]])


def test_values_that_no_point_has_are_ignored():
    sizes = {"k": 1, "n_queries": 5, "hub_size": 2}
    assert measures([0, 1, 2, 9], [1, 3, 1, 0], **sizes) == measures([0, 1, 2], [1, 3, 1], **sizes)


def test_a_billion_points_do_not_overflow():
    n, share = 10**9, 1e-7
    found = measures(np.int32([0, n]), np.int32([n - 100, 100]), k=100, n_queries=n, hub_size=2)
    assert found["skewness"] == pytest.approx((1 - 2 * share) / (share * (1 - share)) ** 0.5)
    assert found["gini"] == pytest.approx(1 - share, rel=1e-12)
    assert found["hub_occurrence"] == found["groupie_ratio"] == 1


def test_lorenz_curve():
    points, occurrences = lorenz([0, 1, 2], [1, 3, 1])
    assert points == pytest.approx([0, 0.2, 0.8, 1])
    assert occurrences == pytest.approx([0, 0, 0.6, 1])


@pytest.mark.parametrize(
    ("n", "n_queries", "k"), [(5, 5, 1), (10**8, 10**8, 10), (10**8, 1, 1), (20, 10**7, 3), (11, 500, 10)]
)
def test_chance_is_binomial(n, n_queries, k):
    values, expected = chance_histogram(n, n_queries, k)
    binomial = stats.binom(n_queries, k / n)
    assert expected == pytest.approx(n * binomial.pmf(values), rel=1e-6)
    assert chance(n, n_queries, k, 2)["skewness"] == pytest.approx(binomial.stats("s"), rel=1e-6, abs=1e-8)


def test_lists_that_hold_the_whole_corpus():
    assert chance(3, 7, 3, 2) == measure([[0, 1, 2]] * 7, 3)


@pytest.mark.parametrize(("n", "n_queries"), [(10**6, 2000), (50_000, 50_000)])
def test_random_lists_look_like_chance(n, n_queries):
    found = measure(np.random.default_rng(0).integers(n, size=(n_queries, 10)), n)
    expected = chance(n, n_queries, 10, 2)
    assert found.pop("groupie_ratio") == pytest.approx(expected.pop("groupie_ratio"), rel=0.35)
    assert found == pytest.approx(expected, rel=0.1, abs=1e-3)
    assert verdict(found["skewness"], expected["skewness"]) == "low"


def test_few_queries_are_skewed_by_chance():
    expected = chance(10**6, 2000, 10, 2)
    assert (round(expected["skewness"]), round(expected["antihub_occurrence"], 2)) == (7, 0.98)
    assert expected["groupie_ratio"] == 3 / 2000  # 1.3 points are expected at N = 3, and 0.007 at 4


@pytest.mark.parametrize(
    ("excess", "name"),
    [(-2, "low"), (0.99, "low"), (1, "moderate"), (3, "moderate"), (10, "strong"), (10.1, "extreme")],
)
def test_verdict_bands(excess, name):
    assert verdict(7 + excess, 7) == name
