import json
import subprocess
import sys
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from benchmarks import sampling as study
from dhub.errors import InputError
from dhub.stats.sampled_hubs import _log_at_least
from dhub.stats.sampled_skewness import HitSums, _overcounted
from dhub.stats.sampling import estimate_hubness, estimate_sigma


def gaussian_lists(n, d):
    return study.neighbor_lists(np.random.default_rng(0).standard_normal((n, d)))


@pytest.fixture(scope="module")
def weak():
    return study.from_lists(gaussian_lists(3000, 4))


@pytest.fixture(scope="module")
def strong():
    return study.from_lists(gaussian_lists(3000, 100))


def test_all_rows_give_the_exact_values():
    lists = gaussian_lists(500, 50)
    N = np.bincount(lists.ravel(), minlength=500)
    found = estimate_hubness(lists, 500, top=5)
    assert found["skewness"] == pytest.approx(stats.skew(N), rel=1e-12)
    assert found["skewness_interval"] == [found["skewness"]] * 2
    assert found["sample_needed"] is None
    assert found["top_hubs"] == [
        {"row": row, "hits": N[row], "k_occurrence": N[row], "interval": [N[row], N[row]]}
        for row in np.argsort(-N, kind="stable")[:5]
    ]


def test_all_rows_need_no_triple_hits():
    assert estimate_hubness([[1], [0]], 2)["skewness_interval"] == [0, 0]


def test_moments_are_unbiased_over_all_samples():
    lists = np.array([[1, 2], [0, 2], [0, 1], [0, 2], [0, 3], [0, 1], [2, 0]])
    N = np.bincount(lists.ravel(), minlength=7)
    hits = np.array([np.bincount(np.ravel(rows), minlength=7) for rows in combinations(lists, 4)])
    pairs = hits * (hits - 1)
    mean = HitSums(pairs.sum(axis=1).mean(), (pairs * (hits - 2)).sum(axis=1).mean(), m=4, n=7, k=2)
    assert (mean.variance, mean.skewness) == pytest.approx((N.var(), stats.skew(N)))


def test_overcounted_variance_matches_brute_force():
    rng = np.random.default_rng(0)
    lists = np.array([rng.choice(30, 5, replace=False) for _ in range(15)])
    per_pair = rng.standard_normal(30)
    rows = [set(row) for row in lists]
    twice = sum(per_pair[list(a & b)].sum() ** 2 for a, b in combinations(rows, 2))
    thrice = sum(len(a & b & c) ** 2 for a, b, c in combinations(rows, 3))
    hits = np.bincount(lists.ravel(), minlength=30)
    assert _overcounted(lists, hits, per_pair) == pytest.approx((twice, thrice))


@pytest.mark.parametrize(
    ("hits", "occurrence", "n", "m"),
    [(3, 5, 20, 8), (1, 19, 20, 8), (8, 19, 20, 8), (900, 4000, 9000, 2000), (850, 4000, 9000, 2000)],
)
def test_hypergeometric_tail(hits, occurrence, n, m):
    expected = stats.hypergeom.sf(hits - 1, n, occurrence, m)
    assert np.exp(_log_at_least(hits, occurrence, n, m)) == pytest.approx(expected)


@pytest.mark.parametrize(("data", "m", "widest"), [("weak", 1000, 1.2), ("strong", 300, 7)])
def test_coverage_on_neighbor_graphs(request, data, m, widest):
    found = study.hubness_coverage(request.getfixturevalue(data), m, repeats=150)
    assert found["determined"] > 0.95
    assert found["covered"] > 0.91
    assert found["width"] < widest


def test_coverage_with_one_row_in_ten_thousand():
    found = study.hubness_coverage(study.lognormal(10**7, 2.5), 1000, repeats=150, hub_repeats=10)
    assert found["determined"] > 0.95
    assert found["covered"] > 0.91
    assert found["hubs"] > 0.93


def test_coverage_when_one_hub_holds_all_the_skewness():
    assert study.hubness_coverage(study.planted(10**7, 1, 200_000), 1000, repeats=40)["covered"] > 0.9


def test_hub_intervals_survive_the_winners_curse():
    # The top 20 of 2,000 equal hubs are all overestimated.
    join = study.planted(10**6, 2000, 400)
    hubs = estimate_hubness(join.sample(20_000, np.random.default_rng(0)), join.n)["top_hubs"]
    assert len(hubs) == 20
    assert min(hub["k_occurrence"] for hub in hubs) > 1.5 * 400
    assert sum(hub["interval"][0] <= join.occurrence(hub["row"]) <= hub["interval"][1] for hub in hubs) >= 19


def test_random_lists_show_no_hubs():
    found = estimate_hubness(np.random.default_rng(0).integers(10**5, size=(5000, 10)), 10**5)
    assert found["triple_hits"] > 1000
    assert found["top_hubs"] == []


@pytest.mark.parametrize("m", [1, 3, 40, 200])
def test_a_small_sample_is_undetermined_and_names_one_that_does(weak, m):
    rng = np.random.default_rng(m)
    found = estimate_hubness(weak.sample(m, rng), weak.n)
    assert found["skewness"] is found["skewness_interval"] is None
    assert m < found["sample_needed"] < weak.n / 2
    assert estimate_hubness(weak.sample(found["sample_needed"], rng), weak.n)["skewness"] is not None


def test_the_sample_needed_grows_like_n_to_the_two_thirds():
    lists = np.arange(1000).reshape(100, 10)
    small, large = (estimate_hubness(lists, n)["sample_needed"] for n in (10**8, 10**11))
    assert large / small == pytest.approx(100, rel=0.05)


def test_identical_lists_give_a_finite_interval():
    found = estimate_hubness(np.tile(np.arange(10), (200, 1)), 10**6)
    assert found["skewness_interval"] == pytest.approx([stats.bernoulli(10 / 10**6).stats("s")] * 2)
    assert found["top_hubs"][0]["interval"][1] == 10**6 - 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n", "k"), [(2, 1), (5, 4), (12, 11), (30, 1), (30, 2), (30, 25), (60, 5)])
def test_every_sample_size_of_tiny_data(n, k):
    X = np.random.default_rng(n).standard_normal((n, 200)) * np.c_[np.linspace(0, 1, n)]
    lists = np.argsort(((X[:, None] - X) ** 2).sum(axis=2), axis=1)[:, 1 : k + 1]
    for m in range(1, n + 1):
        found = json.loads(json.dumps(estimate_hubness(lists[:m], n), allow_nan=False))
        if found["skewness"] is None:
            assert m < found["sample_needed"] <= n
        else:
            assert found["skewness_interval"][0] <= found["skewness"] <= found["skewness_interval"][1]
        for hub in found["top_hubs"]:
            assert hub["hits"] <= hub["interval"][0] <= hub["k_occurrence"] <= hub["interval"][1] < n


def test_higher_confidence_widens_the_intervals(strong):
    lists = strong.sample(500, np.random.default_rng(0))
    narrow, wide = (estimate_hubness(lists, strong.n, confidence=level) for level in (0.8, 0.99))
    for interval_of in (lambda each: each["skewness_interval"], lambda each: each["top_hubs"][0]["interval"]):
        assert interval_of(wide)[0] < interval_of(narrow)[0] < interval_of(narrow)[1] < interval_of(wide)[1]


def test_memory_does_not_grow_with_n_and_the_result_is_json(strong):
    lists = strong.sample(500, np.random.default_rng(0)).astype(np.uint32) * 10**6
    estimate_hubness(lists, 4 * 10**9, top=1)  # Loads SciPy's modules.
    tracemalloc.start()
    found = estimate_hubness(lists, np.int64(4 * 10**9), top=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * lists.size
    assert found["skewness"] > 1000
    assert json.loads(json.dumps(found, allow_nan=False)) == found


@pytest.mark.parametrize(("n", "confidence", "message"), [(2, 0.95, "2 rows, not 3"), (9, 95, "not 95")])
def test_meaningless_arguments(n, confidence, message):
    with pytest.raises(InputError, match=message):
        estimate_hubness([[1], [0], [1]], n, confidence=confidence)


@pytest.mark.parametrize("pivot", [0.0, 2.4])
@pytest.mark.parametrize(
    ("X", "Y", "weights", "sigma", "average"),
    [
        ([0, 1, 2], [0, 1, 5], [1, 1, 1], 0.24, 2.5),
        ([0, 1, 2], [0, 1, 5], [2, 1, 1], 0.216, 2.5),
        ([0, 0, 1, 2], [0, 0, 1, 5], [1, 1, 1, 1], 0.260331, 2.2),
        ([0, 1, 2], [0, 0, 2], [1, 1, 1], 2 / 3, 1),
    ],
)
def test_sigma_of_all_rows_is_exact(X, Y, weights, sigma, average, pivot):
    rows = study.pair_terms(np.c_[X], np.c_[Y], weights, pivot).sum(axis=2)
    found = estimate_sigma(*rows, pivot=pivot, n=len(X), columns=[rows])
    assert (found["sigma"], found["average"]) == pytest.approx((sigma, average), abs=1e-6)
    assert found["sigma_interval"] == [found["sigma"]] * 2
    assert found["average_interval"] == [found["average"]] * 2


def test_an_isometry_has_no_sigma():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 6))
    Y = 1000 * X @ np.linalg.qr(rng.standard_normal((6, 6)))[0] + 5
    found = estimate_sigma(*study.pair_terms(X, Y, np.ones(200), 999.0)[:, :20].sum(axis=2), pivot=999.0, n=200)
    assert 0 <= found["sigma_interval"][0] <= found["sigma"] <= found["sigma_interval"][1] < 1e-12
    assert json.loads(json.dumps(found))["average"] == pytest.approx(1000)


def stretched(scales):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((len(scales), 30))
    return study.pair_terms(X, X[:, :10] * np.c_[scales], rng.uniform(1, 3, len(scales)), pivot=0.5)


@pytest.mark.parametrize("use_columns", [False, True])
@pytest.mark.parametrize("m", [50, 400])
def test_sigma_coverage(m, use_columns):
    found = study.sigma_coverage(stretched(np.ones(600)), 0.5, m, repeats=400, use_columns=use_columns)
    assert 0.92 < found["sigma"] < 0.99
    assert 0.92 < found["average"] < 0.99


def test_columns_allow_for_outliers_that_the_sample_misses():
    terms = stretched(np.r_[20, 20, np.ones(598)])
    assert study.sigma_coverage(terms, 0.5, 50, repeats=100, use_columns=False)["sigma"] < 0.5
    assert study.sigma_coverage(terms, 0.5, 50, repeats=100, use_columns=True)["sigma"] > 0.92


def test_columns_may_come_in_blocks():
    sampled = stretched(np.r_[np.ones(98), 20, 1])[:, :10]
    rows, columns = sampled.sum(axis=2), sampled.sum(axis=1)
    whole, split = (
        estimate_sigma(*rows, pivot=0.5, n=100, columns=iter(np.array_split(columns, blocks, axis=1)))
        for blocks in (1, 60)
    )
    assert split["sigma_interval"] == pytest.approx(whole["sigma_interval"])


def test_one_row_gives_no_interval_for_sigma():
    with pytest.raises(InputError, match="1 of 3 rows"):
        estimate_sigma([2], [1], [2], [1], [3], pivot=1, n=3)


def test_importing_loads_neither_scipy_nor_dask():
    # A bare parent package keeps the check to dhub.stats, whatever dhub/__init__.py imports.
    code = """
import importlib.util, sys
sys.modules["dhub"] = importlib.util.module_from_spec(importlib.util.find_spec("dhub"))
import dhub.stats.sampling, dhub.stats.significance
assert not {"scipy", "dask"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
