"""Each part of an audit against brute force."""

import shlex
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.stats import skew
from sklearn.neighbors import kneighbors_graph

import dhub
from dhub.search.since import searches
from tests import reference
from tests.pipelines.commands import run
from tests.support import awkward, cut_into

X = awkward("gaussian", 300, 40, 0)
LABELS = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
IDS = [f"point {row}" for row in range(len(X))]


def nearest(x, k, queries=None, order=None, **how):
    distances = reference.distances(x if queries is None else queries, x, **how)
    return reference.lists(distances, k, self_join=queries is None, **(order or {}))


def assert_describes(found, lists, n, labels=None, query_labels=None):
    counts = np.bincount(lists.ravel(), minlength=n)
    np.testing.assert_array_equal(found.k_occurrence, counts)
    assert found.skewness == pytest.approx(skew(counts) if counts.std() else 0)
    hubs = counts[counts >= 2 * lists.shape[1] * max(1, len(lists) / n)]
    assert counts[found.hubs.compute()].tolist() == sorted(hubs, reverse=True)
    if labels is not None:
        bad = lists[labels[lists] != query_labels[:, None]]
        np.testing.assert_array_equal(found.bad_occurrence, np.bincount(bad, minlength=n))
        assert found.bad_hubness == pytest.approx(len(bad) / lists.size)


def accuracy(votes, truth):
    return ([max(row, key=row.count) for row in votes.tolist()] == truth).mean()


@pytest.mark.parametrize("k", [2, 10])
def test_labels_and_ids(k):
    with cut_into(3, 37):
        found, lists = dhub.audit(X, k, labels=LABELS.astype(str), ids=IDS), nearest(X, k)
    assert_describes(found.hubness, lists, len(X), LABELS, LABELS)
    assert found.accuracy == pytest.approx(accuracy(LABELS[nearest(X, 5)], LABELS))
    assert found.hubness.reciprocity == pytest.approx((lists[lists] == np.arange(300)[:, None, None]).sum() / 300 / k)
    hub = found.hubness.top_hubs[0]
    assert hub["id"] == IDS[hub["row"]]
    assert [hub["row"] in lists[IDS.index(each["id"])] for each in hub["listed_by"]] == [True] * 5


@pytest.mark.parametrize("n", [50, 250])
def test_queries(n):
    found = dhub.audit(X[:n], queries=X[n:], labels=LABELS[:n], query_labels=LABELS[n:])
    lists = nearest(X[:n], 10, X[n:])
    assert_describes(found.hubness, lists, n, LABELS[:n], LABELS[n:])
    assert found.accuracy == pytest.approx(accuracy(LABELS[lists[:, :5]], LABELS[n:]))
    assert found.hubness.reciprocity is None


@pytest.mark.parametrize("ties", ["nearest", "index", "random"])
def test_copies_and_ties(ties):
    x = awkward("copies", 200, 5, 0)
    found, sizes = dhub.audit(x, ties=ties, seed=3), np.unique(x, axis=0, return_counts=True)[1]
    assert_describes(found.hubness, nearest(x, 10, order={"ties": ties, "seed": 3}), 200)
    assert (found.copies["rows"], found.copies["largest_group"]) == (200 - len(sizes), sizes.max())
    ordered = np.sort(reference.distances(x), axis=1)
    assert found.tie_share == pytest.approx((ordered[:, 10] == ordered[:, 11]).mean())
    for hub in found.hubness.top_hubs:
        assert hub["copies"] == (x == x[hub["row"]]).all(axis=1).sum() - 1


@pytest.mark.parametrize("how", [{}, {"p": 0.5}, {"metric": "cosine"}, {"metric": "precomputed"}])
def test_concentration_and_intrinsic_dimension(how):
    x, given = X[np.r_[:58, 0, 1]], how.get("metric") == "precomputed"
    distances = reference.distances(x, **({} if given else how))
    found = dhub.audit(distances if given else x, **how)
    others = np.sort(np.sqrt(2 * distances) if how.get("metric") == "cosine" else distances, axis=1)[:, 1:]
    assert found.concentration == pytest.approx((others.std(axis=1) / others.mean(axis=1)).mean())
    near = others[others[:, 0] > 0, :10]
    assert found.intrinsic_dimension == pytest.approx(1 / np.log(near[:, -1:] / near[:, :-1]).mean())


def test_dot_has_neither_estimate():
    found = dhub.audit(X, metric="dot")
    assert (found.concentration, found.intrinsic_dimension) == (None, None)
    assert_describes(found.hubness, nearest(X, 10, metric="dot"), len(X))


def test_an_embedding():
    found = dhub.audit(X, 3, embedding=X[:, :6], labels=LABELS)
    assert_describes(found.embedding_hubness, nearest(X[:, :6], 3), len(X), LABELS, LABELS)
    expected = reference.distortion(reference.distances(X), reference.distances(X[:, :6]))
    for name in ("sigma", "k_local", "epsilon"):
        assert getattr(found.distortion, name) == pytest.approx(expected[name], rel=1e-4)


def test_a_sample_of_every_row_is_exact():
    found, exact = (dhub.audit(X, ids=IDS, embedding=X[:, :6], sample=sample) for sample in (1000, None))
    assert found.hubness.skewness == pytest.approx(exact.hubness.skewness)
    assert found.hubness.top_hubs[0]["id"] == exact.hubness.top_hubs[0]["id"]
    assert found.distortion.sigma == pytest.approx(exact.distortion.sigma, rel=1e-5)
    assert found.intrinsic_dimension == pytest.approx(exact.intrinsic_dimension)


def test_a_graph_keeps_its_ids_in_hubness():
    for queries in (None, X[:100] + 1):
        audit = dhub.audit(X, ids=IDS, queries=queries)
        found = dhub.hubness(audit.graph)
        assert found.to_frame()["id"].tolist() == IDS
        for key in ("id", "listed_by"):
            assert found.top_hubs[0][key] == audit.hubness.top_hubs[0][key]


FOREIGN = {
    "uint16": lambda: (nearest(X, 8).astype(np.uint16), None),
    "Dask": lambda: (da.from_array(nearest(X, 8), (7, 3)), None),
    "scikit-learn": lambda: (kneighbors_graph(X, 8, mode="distance"), None),
    "by columns": lambda: (kneighbors_graph(X, 8, mode="distance").tocsc(), None),
    "with explicit zeros": lambda: (dhub.knn(X, 8).to_sparse(), True),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_the_first_k_of_another_tools_graph(name):
    graph, self_join = FOREIGN[name]()
    assert_describes(dhub.hubness(graph, 4, labels=LABELS, self_join=self_join), nearest(X, 4), 300, LABELS, LABELS)


def test_a_connectivity_graph_has_no_first_k():
    graph = kneighbors_graph(X, 8).tocsc()
    assert_describes(dhub.hubness(graph), nearest(X, 8), 300)
    with pytest.raises(dhub.DhubError, match="k=4"):
        dhub.hubness(graph, 4)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"])
def test_every_type(dtype):
    kind = np.dtype(dtype).kind
    x = X > 0 if kind == "b" else (X * 9000 if kind == "f" else np.tanh(abs(X) if kind == "u" else X))
    x = (x * (np.iinfo(dtype).max * 0.99) if kind in "iu" else x).astype(dtype)[:100]
    np.testing.assert_array_equal(dhub.knn(x, 5).indices, nearest(x, 5))


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_in_odd_chunks_under_a_small_budget(version, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(71, 13), zarr_format=version)
    found = dhub.audit(tmp_path / "x.zarr", embedding=da.from_array(X[:, :6], (101, 4)), memory="20MB")
    assert_describes(found.hubness, nearest(X, 10), len(X))
    assert found.distortion.sigma == pytest.approx(dhub.distortion(X, X[:, :6]).sigma, rel=1e-5)


@pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
@pytest.mark.parametrize("n", [2, 3])
def test_tiny_inputs(n):
    found = dhub.audit(X[:n], 1, labels=LABELS[:n], remedies=True, embedding=2 * X[:n])
    assert_describes(found.hubness, nearest(X[:n], 1), n)
    assert (found.remedies.recommendation, found.distortion.average) == (None, pytest.approx(2))
    assert "no change" in repr(found)


def test_the_recommended_command_gives_the_promised_hubness(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("my data.npy", X)
    found = dhub.audit("my data.npy", 7, ids=IDS, remedies=True).remedies
    assert found.recommendation == "nicdm over cosine"
    best = found.table.set_index("name").loc[found.recommendation]
    assert "untested on these data" in found.evidence
    run(*shlex.split(found.command)[1:])
    assert dhub.hubness(dhub.open_result("neighbors.zarr")).robin_hood == best["robin_hood"]


def test_every_remedy_is_measured_as_on_its_own_and_passes_are_shared():
    with mock.patch.object(searches, "search", wraps=searches.search) as search:
        found = dhub.audit(X, 3, labels=LABELS, remedies=True).remedies
    plain = [call.args[2] for call in search.call_args_list if call.args[8] is None]
    assert plain == ["Neighbours (16 norms)", "Neighbours (cosine)"]
    for row in (row for row in found.rows if row["reduction"] or row["p"] in (0.5, 2, 3)):
        lists = dhub.knn(X, 5, metric=row["metric"], p=row["p"], reduction=row["reduction"]).indices.compute()
        assert row["skewness"] == pytest.approx(skew(np.bincount(lists[:, :3].ravel(), minlength=300)))
        assert row["accuracy"] == pytest.approx(accuracy(LABELS[lists], LABELS))


def test_with_labels_only_a_significant_gain_is_recommended():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 2
    x = rng.standard_cauchy((300, 30)) + 2 * labels[:, None]
    found = dhub.audit(x, labels=labels, remedies=True).remedies
    best = next(row for row in found.rows if row["name"] == found.recommendation)
    assert best["accuracy"] == max(row["accuracy"] for row in found.rows)
    assert best["p_value"] < best["adjusted_p_value"] < 0.05
    assert dhub.hubness(eval(found.command, {"dhub": dhub, "X": x})).skewness == best["skewness"]
    assert dhub.audit(x, labels=rng.permutation(labels), remedies=True).remedies.recommendation is None


def test_the_recommended_call_leaves_out_a_frames_label_and_id_columns():
    frame = pd.DataFrame(X).add_prefix("feature ").assign(serial=np.arange(300) * 1000)
    found = dhub.audit(frame, ids="serial", remedies=True).remedies
    graph = eval(found.command, {"dhub": dhub, "X": frame})
    assert dhub.hubness(graph).robin_hood == found.table.set_index("name")["robin_hood"][found.recommendation]


def test_low_hubness_needs_no_remedy():
    found = dhub.audit(X[:, :2], remedies=True)
    assert (found.hubness.verdict, found.remedies.recommendation, found.remedies.command) == ("low", None, None)
