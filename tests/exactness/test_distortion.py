"""Distortion equals brute force to its stated accuracy, on the fast path too."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse
import sklearn.manifold
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.analyses.distortion import ratio_pilot, ratios
from tests import reference
from tests.support import awkward, cut_into, datasets, examples, layouts

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
TOLERANCES = {"epsilon": 1e-4, "worst_case": 1e-15, "k_local": 1e-15, "n_skipped_pairs": 0, "n_collapsed_pairs": 0}
metrics = st.sampled_from([{}, {}, {"metric": "cosine"}, {"p": 1}, {"p": 0.5}, {"p": 1.3}, {"p": np.inf}])


@pytest.fixture(autouse=True)
def treat_small_inputs_as_large():
    with mock.patch.object(ratio_pilot, "SMALL_NANOSECONDS", 0), mock.patch.object(ratios, "LISTED_PAIRS", 0):
        yield


def assert_close(result, expected):
    for name, value in expected.items():
        found = result.point_sigma.compute() if name == "point_sigma" else getattr(result, name)
        if value is None:
            assert found is None
        else:
            floor = 1e-12 if "sigma" in name or "stress" in name else 0
            np.testing.assert_allclose(found, value, TOLERANCES.get(name, 1e-5), floor, err_msg=name)


def embed(x, way, seed):
    rng = np.random.default_rng(seed)
    if way == "projection":
        return (x @ rng.standard_normal((x.shape[1], 5))).astype(x.dtype)
    if way == "noise":
        return x * (1 + 0.1 * rng.standard_normal(x.shape))
    return (
        x * (1 + 1e-5 * rng.standard_normal(x.shape)) * 1000
        if way == "near-isometry"
        else np.round(x / abs(x).max() * 3)
    )


@examples(80)
@given(
    x=datasets(330),
    way=st.sampled_from(["projection", "projection", "noise", "near-isometry", "coarse"]),
    how=metrics,
    layout=layouts,
    weighted=st.booleans(),
    q=st.sampled_from([2, 1, 3.5]),
)
def test_equals_brute_force(x, way, how, layout, weighted, q):
    y = embed(x, way, 0) if x.any() else x
    dx, dy = reference.distances(x, **how), reference.distances(y, **how)
    weights = np.random.default_rng(1).lognormal(size=len(x)) if weighted else None
    how = how | {f"embedding_{name}": value for name, value in how.items()}  # or a map would be Euclidean
    if not dy[np.triu(dx > 0, 1)].any():
        with pytest.raises(dhub.DhubError, match="are equal"):
            dhub.distortion(x, y, **how)
        return
    with cut_into(*layout):
        result = dhub.distortion(x, y, weights=weights, q=q, **how)
    assert_close(result, reference.distortion(dx, dy, weights, q))
    assert sum(result.histogram["counts"]) == result.n_pairs - result.n_collapsed_pairs
    for pair in (*result.most_stretched, *result.most_shrunk):
        assert pair["ratio"] == dy[tuple(pair["rows"])] / dx[tuple(pair["rows"])]


@pytest.mark.parametrize("how", [{}, {"p": 0.5}])
def test_a_barely_distorted_point_among_distorted_ones_keeps_its_digits(how):
    x = awkward("gaussian", 260, 20, 0)
    y = x + 0.3 * awkward("gaussian", 260, 20, 1)
    x[7] = y[7] = 300
    mean = reference.distortion(reference.distances(x, **how), reference.distances(y, **how))["average"]
    y[7] *= mean
    expected = reference.distortion(reference.distances(x, **how), reference.distances(y, **how))
    assert expected["point_sigma"][7] < 1e-6 < 1e-3 < expected["sigma"]
    with cut_into(3, 70):
        assert_close(dhub.distortion(x, y, **how), expected)


def test_stress_when_most_pairs_are_stretched_far_more_than_the_long_ones():
    x, y = awkward("gaussian", 200, 8, 0).astype(np.float64), awkward("gaussian", 200, 8, 1)
    x[:180] *= 1e-13
    with cut_into(3, 70):
        assert_close(dhub.distortion(x, y), reference.distortion(reference.distances(x), reference.distances(y)))


def test_trustworthiness_is_scikit_learns():
    x = awkward("gaussian", 500, 20, 0)
    result = dhub.distortion(x, x[:, :3], measures=["trustworthiness", "continuity"], k=7)
    assert result.trustworthiness == pytest.approx(sklearn.manifold.trustworthiness(x, x[:, :3], n_neighbors=7))
    assert result.continuity == pytest.approx(sklearn.manifold.trustworthiness(x[:, :3], x, n_neighbors=7))


@pytest.mark.parametrize("form", ["precomputed", "sparse"])
def test_other_forms_of_x_with_points_of_weight_zero(form):
    x = awkward("mostly zeros", 260, 150, 1)
    y, weights = embed(x, "projection", 2), np.arange(260) % 4
    dx, kept = reference.distances(x), np.flatnonzero(weights)
    given, metric = (dx, "precomputed") if form == "precomputed" else (scipy.sparse.csr_array(x), None)
    with cut_into(3, 50):
        result = dhub.distortion(given, y, weights=weights, metric=metric, embedding_p=1)
    expected = reference.distortion(dx[np.ix_(kept, kept)], reference.distances(y[kept], p=1), weights[kept])
    per_point = np.full(260, np.nan)
    per_point[kept] = expected["point_sigma"]
    assert_close(result, expected | {"point_sigma": per_point})
    assert result.worst_points[0]["row"] == np.nanargmax(per_point)


def test_several_embeddings_are_ranked():
    x = awkward("gaussian", 300, 30, 3)
    embeddings = {"two": x[:, :2], "all": 2 * x, "ten": x[:, :10]}
    with cut_into(3, 70):
        table = dhub.distortion(x, embeddings)
    assert table.ranking == list(table.table.index) == ["all", "ten", "two"]
    for name, y in embeddings.items():
        assert_close(table[name], reference.distortion(reference.distances(x), reference.distances(y)))
    assert dhub.distortion(x, list(embeddings.values()), measures="sigma").ranking == ["1", "2", "0"]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sample_of_everything_is_exact_and_a_part_brackets_it(weighted):
    x = awkward("gaussian", 400, 30, 3)
    y, weights = embed(x, "projection", 1), np.arange(1, 401) if weighted else None
    expected = reference.distortion(reference.distances(x), reference.distances(y), weights)
    with cut_into(2, 90):
        whole, part = (dhub.distortion(x, y, weights=weights, sample=size) for size in (400, 80))
    assert_close(whole, {name: expected[name] for name in ("sigma", "average")})
    assert part.sigma_interval[0] < expected["sigma"] < part.sigma_interval[1] < 1.5 * expected["sigma"]
    assert "estimate" in repr(part)
