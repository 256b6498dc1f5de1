"""Recall of real faiss indexes and of made-up lists, against brute force."""

import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist
from scipy.stats import binomtest, skew

import dhub
from dhub.cli.commands import dhub as cli
from dhub.stats import bounded_mean
from tests.pipelines.commands import run, run_json
from tests.support import cut_into

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(700, 32)).astype(np.float32), rng.normal(size=(90, 32)).astype(np.float32)


@pytest.fixture
def faiss():
    module = pytest.importorskip("faiss")
    module.omp_set_num_threads(1)
    return module


def check(result, distances, found, k):
    """`distances` are those of all pairs, with inf where a query is the row itself."""
    exact = np.argsort(distances, axis=1, kind="stable")[:, :k]
    entries = [{entry for entry in row[:k] if entry >= 0} for row in found]
    right = [
        sum(line[list(own)] <= line[best[-1]]) / k for line, own, best in zip(distances, entries, exact, strict=True)
    ]
    np.testing.assert_array_equal(result.point_recall, right)
    assert result.recall == pytest.approx(np.mean(right))
    assert result.recall_by_row == pytest.approx(
        np.mean([len(a & set(b)) for a, b in zip(entries, exact, strict=True)]) / k
    )
    assert np.asarray(result.lost).tolist() == sorted(set(exact.ravel()) - set().union(*entries))
    counts = [np.bincount([e for row in rows for e in row], minlength=distances.shape[1]) for rows in (entries, exact)]
    table = result.to_frame()
    np.testing.assert_array_equal(table[["k_occurrence", "exact_k_occurrence"]].T, counts)
    assert table["lost"].sum() == result.n_lost == sum(result.lost_by_occurrence["lost"])
    assert result.added_hubness["skewness"] == pytest.approx(skew(counts[0]) - skew(counts[1]))


def test_hnsw_searched_with_its_own_rows(faiss):
    index = faiss.IndexHNSWFlat(32, 4)
    index.add(X)
    found = index.search(X, 11)[1]
    result = dhub.recall(X, found)
    others = [[entry for entry in row if entry != own] for own, row in enumerate(found.tolist())]
    check(result, cdist(X, X) + np.diag([np.inf] * 700), others, 10)
    assert (result.k, 0.3 < result.recall < 0.99) == (10, True)
    np.testing.assert_array_equal(result.to_frame()["recall"], result.point_recall)
    with pytest.raises(dhub.DhubError, match="beside the row itself"):
        dhub.recall(X, found, 11)


def test_ivf_pq_with_empty_slots(faiss):
    index = faiss.IndexIVFPQ(faiss.IndexFlatIP(32), 32, 70, 8, 4, faiss.METRIC_INNER_PRODUCT)
    index.train(X)
    index.add(X)
    found = index.search(Q, 12)[1]
    result = dhub.recall(X, found, 10, queries=Q, metric="dot")
    check(result, -(Q.astype(float) @ X.T), found.tolist(), 10)
    assert result.empty_share == pytest.approx((found[:, :10] < 0).mean())
    assert result.empty_share > 0


def test_a_binary_index_loses_nothing_to_ties(faiss, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes, asked = np.packbits(X > 0, axis=1), np.packbits(Q > 0, axis=1)
    flat, graph = faiss.IndexBinaryFlat(32), faiss.IndexBinaryHNSW(32, 4)
    flat.add(codes[::-1].copy())  # so that it breaks ties the other way
    graph.add(codes)
    np.savez("bits.npz", codes=codes, asked=asked)
    np.save("flat.npy", 699 - flat.search(asked, 10)[1])
    how = "--key codes --queries bits.npz --queries-key asked --packed --metric hamming"
    exact = run_json("recall", "bits.npz", "flat.npy", *how.split())
    assert exact["recall"] == 1 > exact["recall_by_row"]
    found = graph.search(asked, 10)[1]
    with cut_into(3, 100):
        result = dhub.recall(dhub.load(codes, packed=True), found, queries=Q > 0, metric="hamming")
    check(result, cdist(Q > 0, X > 0, "hamming"), found.tolist(), 10)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_bits_and_sets_export_as_ann_benchmarks_keeps_them(metric, tmp_path):
    train, test = X > 0.5, Q > 0.5
    dhub.knn(train, 5, queries=test, metric=metric).export(tmp_path / "a.hdf5", X=train, queries=test)
    with h5py.File(tmp_path / "a.hdf5") as file:
        np.testing.assert_allclose(file["distances"], np.sort(cdist(test, train, metric))[:, :5], rtol=1e-6)
        if file.attrs["type"] == "dense":
            assert (file["train"].dtype, file["train"][:].tolist()) == (bool, train.tolist())
        else:
            sets = np.split(file["train"][:], np.cumsum(file["size_train"])[:-1])
            assert [each.tolist() for each in sets] == [np.flatnonzero(row).tolist() for row in train]


def test_a_repeat_counts_once_and_an_unsigned_empty_slot_is_empty():
    found = np.argsort(cdist(Q, X), axis=1)[:, :6]
    found[::2, 1], found[::3, 4] = found[::2, 0], -1
    with pytest.warns(dhub.DhubWarning, match="45 lists hold a row twice"):
        check(dhub.recall(X, found.astype(np.uint32), queries=Q), cdist(Q, X), found.tolist(), 6)


@pytest.mark.parametrize("queries", [None, Q.round()])
def test_a_sample_agrees_with_the_whole_on_its_rows(queries):
    rows, names = X.round(), [f"q{row}" for row in range(90)]
    found, how = dhub.knn(X, queries=None if queries is None else Q), {"queries": queries}
    how |= {} if queries is None else {"query_ids": names}
    whole, some = dhub.recall(rows, found, **how), dhub.recall(rows, found, sample=60, **how)
    picked = np.flatnonzero(~np.isnan(np.asarray(some.point_recall)))
    np.testing.assert_array_equal(some.point_recall[picked], whole.point_recall[picked])
    assert (len(picked), some.sample, whole.recall_interval) == (60, 60, None)
    assert some.recall_interval[0] < whole.recall < some.recall_interval[1]
    assert set(np.asarray(some.lost)) <= set(np.asarray(whole.lost))
    top = some.hubness.most_found[0]
    assert all(top["row"] in np.asarray(found.indices)[each["row"]] for each in top["listed_by"])
    assert some.worst_queries[0]["id"] == (None if queries is None else names[some.worst_queries[0]["row"]])
    assert dhub.recall(rows, found, sample=10**6, **how).recall_interval == pytest.approx([whole.recall] * 2)


def test_the_interval_covers_rare_failures_and_is_clopper_and_pearsons_on_bits():
    exact = binomtest(37, 40).proportion_ci()
    assert bounded_mean.interval(np.arange(40) < 37, 10**12, 0.95) == pytest.approx([exact.low, exact.high])
    rng = np.random.default_rng(0)
    recalls = rng.binomial(10, 0.98, 20_000) / 10 * (rng.random(20_000) > 0.01)
    ends = np.array([bounded_mean.interval(rng.choice(recalls, 100, replace=False), 20_000, 0.95) for _ in range(400)])
    assert ((ends[:, 0] <= recalls.mean()) & (recalls.mean() <= ends[:, 1])).mean() >= 0.95


def test_lists_that_cannot_be_these_are_refused_or_doubted():
    found = np.argsort(cdist(Q, X), axis=1)[:, :5]
    cases = [
        (found, None, "90 lists, and there are 700 rows of X"),
        (found[:50], Q, "50 lists, and there are 90 queries"),
        (found + 700, Q, "If the lists hold ids"),
        (found - 700, Q, "below -1"),
        (found / 2, Q, "Were its distances passed"),
    ]
    for lists, queries, message in cases:
        with pytest.raises(dhub.DhubError, match=message):
            dhub.recall(X, lists, queries=queries)
    with pytest.raises(dhub.DhubError, match="Hardly any entry is right"):
        dhub.recall(X, found[::-1], queries=Q)
    assert dhub.recall(X, found[::-1], queries=Q, accept="low-recall").recall < 0.05


def test_the_commands_read_every_export_a_store_and_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X), np.save("q.npy", Q)
    graph = dhub.knn(X.round(), 5, queries=Q, out="store")
    names = ["a.ivecs", "a.ibin", "a.bin", "a.npy", "a.parquet", "a.hdf5"]
    for name in names:
        graph.export(name, **{"X": X, "queries": Q} if name == "a.hdf5" else {})
    np.savetxt("a.csv", np.asarray(graph.indices), "%d", ",")
    expected = dhub.hubness(graph).to_dict()
    del expected["inputs"], expected["warnings"]
    for name in [*names, "a.csv", "store"]:
        assert run_json("hubness", name, "--n-corpus", 700).items() >= expected.items(), name
    words = "recall x.npy a.hdf5 --queries q.npy --fail-above miss_rate=0.1 --fail-above n_lost=700 --table t.csv -o r"
    failed, kept = CliRunner().invoke(cli, words.split(), catch_exceptions=False), dhub.open_result("r")
    assert (failed.exit_code, failed.stderr) == (1, f"Failed: miss_rate is {1 - kept.recall:.6g}, above 0.1.\n")
    assert kept.hubness.to_dict() == expected
    assert pd.read_csv("t.csv")["lost"].sum() == kept.n_lost
    assert str(kept) + "\n" == run(*kept.provenance["command"].split()[1:])
    np.savetxt("d.csv", np.asarray(graph.distances), "%.3f", ",")
    with pytest.raises(dhub.DhubError, match="no exact row number"):
        run("hubness", "d.csv")
