"""`duplicates` against the definition, on all pairs in float64."""

import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial import KDTree

import dhub
from dhub.analyses.duplicates import compute, greedy
from tests import reference
from tests.pipelines.commands import run
from tests.support import cut_into

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")


def by_definition(distances, radius):
    keepers, kept = np.full(len(distances), -1), []
    for row, own in enumerate(distances):
        if kept and own[kept].min() <= radius:
            keepers[row] = kept[own[kept].argmin()]
        else:
            kept.append(row)
    return keepers


def clumps(seed, n=300, d=6):
    """Clumps of very different sizes and widths, exact copies, and a grid with many equal distances."""
    rng = np.random.default_rng(seed)
    clump = rng.geometric(0.15, n)
    X = (
        3 * rng.normal(size=(100, d))[clump]
        + rng.normal(size=(n, d)) * rng.choice([0, 1e-6, 0.1, 0.4], 100)[clump, None]
    )
    X[rng.random(n) < 0.02] = 0
    return np.round(2 * X) / 2 if seed % 2 else X


def assert_right(result, distances):
    keepers = by_definition(distances, result.radius)
    assert np.array_equal(result.duplicate_of.compute(), keepers)
    assert np.array_equal(result.keep.compute(), keepers < 0)
    own = np.where(keepers < 0, np.nan, distances[np.arange(len(keepers)), keepers])
    assert np.allclose(result.distance.compute(), own, rtol=1e-12, atol=1e-15, equal_nan=True)
    for each in result.by_radius:
        assert each["n_duplicates"] == (by_definition(distances, each["radius"]) >= 0).sum()
    assert result.groups[0]["n_duplicates"] == np.bincount(keepers[keepers >= 0]).max()


@pytest.mark.parametrize(
    ("seed", "how", "radius"),
    [
        (0, {}, 1.0),
        (1, {}, 1.0),
        (2, {}, 0),
        (3, {"p": 1}, 2.0),
        (4, {"metric": "cosine"}, 0.01),
        (5, {"metric": "chebyshev"}, 0.5),
        (7, {"metric": "hamming"}, 0.5),
        (8, {}, 7.0),
    ],
)
def test_the_rows_kept_are_those_of_the_definition(seed, how, radius):
    X = clumps(seed)
    # Short lists and small rounds, so that most rows are crowded.
    with mock.patch.object(compute, "WIDTH", 3), mock.patch.object(greedy, "ROUND_ROWS", 40), cut_into(2, 128):
        assert_right(dhub.duplicates(X, radius, **how), reference.distances(X, **how))


def test_sparse_rows_and_a_matrix_of_distances():
    X = np.hstack([clumps(9), np.zeros((300, 200))])
    distances = reference.distances(X)
    assert_right(dhub.duplicates(csr_array(X), 1.0), distances)
    assert_right(dhub.duplicates(distances, 1.0, metric="precomputed"), distances)


def test_no_chain_joins_distant_rows():
    result = dhub.duplicates(np.arange(100.0), radius=1.5)
    assert np.array_equal(result.keep.compute(), np.arange(100) % 2 == 0)


def test_a_clump_of_many_near_copies_takes_one_round(caplog):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(3000, 8)), 10 + 1e-7 * rng.normal(size=(6000, 8))])[rng.permutation(9000)]
    with mock.patch.object(compute, "_SMALLER", ()), caplog.at_level("INFO", "dhub"):
        result = dhub.duplicates(X, 0.01, progress=False)
    assert result.n_duplicates == result.groups[0]["n_duplicates"] == 5999
    assert caplog.text.count("Pairs within the radius: done") == 4


def test_clustered_rows_whose_regions_are_skipped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 4)) + 9 * rng.normal(size=(50, 4))[rng.integers(0, 50, 60_000)]
    keep = np.ones(len(X), bool)
    for first, second in sorted(KDTree(X).query_pairs(0.25)):
        keep[second] &= not keep[first]
    assert np.array_equal(dhub.duplicates(X, 0.25).keep.compute(), keep)


def test_queries_get_their_nearest_corpus_row():
    X = clumps(0)
    distances = reference.distances(X[200:], X[:200])
    result = dhub.duplicates(X[:200], 0.3, queries=X[200:])
    assert np.array_equal(
        result.duplicate_of.compute(), np.where(distances.min(axis=1) <= 0.3, distances.argmin(axis=1), -1)
    )
    assert 0 < result.n_duplicates < 100
    assert dhub.duplicates(X, 0, queries=X).n_duplicates == len(X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_default_radius_finds_planted_copies_and_nothing_else(metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 32))
    assert dhub.duplicates(X, metric=metric).n_duplicates == 0
    result = dhub.duplicates(np.vstack([X, X[:50] + 0.05 * rng.normal(size=(50, 32))]), metric=metric)
    assert result.duplicate_of[2000:].compute().tolist() == list(range(50))
    assert f"50 of 2,050 rows (2.4%) lie within {result.radius:g} of" in str(result).splitlines()[0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("sizes", [[30] * 50, [1200] + [1] * 800], ids=["augmented", "boilerplate"])
def test_clumps_of_near_copies_do_not_shrink_the_radius_unseen(metric, sizes):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(len(sizes), 24)), sizes, axis=0) + 0.01 * rng.normal(size=(sum(sizes), 24))
    with pytest.raises(dhub.DhubError, match="tight clumps") as refusal:
        dhub.duplicates(X, metric=metric)
    joining, parting = map(float, re.findall(r"--radius ([\de.-]*\d)", str(refusal.value)))
    assert dhub.duplicates(X, joining, metric=metric).keep.compute().sum() == len(sizes)
    assert dhub.duplicates(X, parting, metric=metric).n_duplicates == 0


def test_outliers_and_loose_clusters_leave_a_default_radius():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 24))
    assert dhub.duplicates(np.vstack([X, X[:3] + 100])).n_duplicates == 0
    assert dhub.duplicates(X + np.repeat(5 * rng.normal(size=(8, 24)), 25, axis=0)).n_duplicates == 0


def test_a_large_clump_of_near_copies_is_no_reason_to_refuse_a_radius():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(1200, 24)), 0.02 * rng.normal(size=(800, 24))])
    assert dhub.duplicates(X, 1.5).n_duplicates == 799


def test_the_table_quotes_a_leaked_query_beside_its_corpus_row():
    found = dhub.duplicates([0, 5], 0.5, queries=[9, 5.1], show=["zero", "five"], query_show=["nine", "5"]).to_frame()
    assert found[["text", "duplicate_of_text"]].to_numpy().tolist() == [["nine", ""], ["5", "five"]]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"radius": 7}, r"about \d+% of all pairs.*--radius 1\.\d"),
        ({"radius": -1}, "radius"),
        ({"metric": "dot"}, "cosine"),
    ],
)
def test_refusals(how, message):
    with pytest.raises(dhub.DhubError, match=message):
        dhub.duplicates(np.random.default_rng(0).normal(size=(2000, 32)), **how)


def test_the_table_names_the_kept_row_on_worker_processes(tmp_path):
    X = clumps(0)
    pd.DataFrame({"name": [f"d{row}" for row in range(300)], "v": list(X)}).to_parquet(data := tmp_path / "x.parquet")
    run("duplicates", data, "--ids", "name", "--radius", 1, "--workers", 2, "--table", table := tmp_path / "t.parquet")
    keepers = by_definition(reference.distances(X), 1)
    assert pd.read_parquet(table)["duplicate_of_id"].tolist() == [f"d{row}" if row >= 0 else "" for row in keepers]
