"""Results as objects: stored, pickled, repeated and outlived."""

import dataclasses
import gc
import json
import pickle

import numpy as np
import pytest

import dhub

X = np.random.default_rng(0).standard_normal((60, 20))
NAMES = {
    "dhub": dhub,
    "X": X,
    "Y": X[:, :5],
    "queries": X[::-1] + 0.5,
    "labels": np.arange(60) % 3,
    "query_labels": np.arange(60) % 3,
    "ids": [f"point {row}" for row in range(60)],
    "weights": np.arange(60),
    "graph": np.arange(60)[:, None] // 2,
}
CALLS = [
    "knn(X, 3, reduction='csls', queries=queries",
    "hubness(graph, n_corpus=60, self_join=False, hub_size=1.5",
    "hubness(graph, labels=labels, query_labels=labels, self_join=False",
    "select_p(X, ps=[1, float('inf')], labels=labels",
    "compare(X, labels, ps=[1, 2], reductions=['ls']",
    "distortion(X, Y, weights=weights, ids=ids",
    "distortion(X, Y, p=1, embedding_metric='euclidean'",
    "audit(X, 4, queries=queries, labels=labels, query_labels=query_labels, ids=ids, remedies=True",
    "audit(X, sample=30, seed=2",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_result_reopens_pickles_repeats_and_is_frozen(call, tmp_path):
    result = eval(f"dhub.{call}, out=out)", NAMES | {"out": tmp_path / "out.zarr"})
    repeated = eval(result.provenance["command"], dict(NAMES))
    for other in (dhub.open_result(tmp_path / "out.zarr"), pickle.loads(pickle.dumps(repeated))):
        assert type(other) is type(result)
        assert other.to_dict() == json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert repr(other) == repr(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, dataclasses.fields(result)[1].name, None)


def test_a_stored_input_with_labels_in_memory_repeats_as_a_call(tmp_path):
    np.save(tmp_path / "x.npy", X)
    result = dhub.audit(tmp_path / "x.npy", labels=NAMES["labels"])
    assert result.provenance["command"] == f"dhub.audit({str(tmp_path / 'x.npy')!r}, k=10, labels=labels)"


def test_arrays_outlive_their_result_and_scratch_goes_with_them(tmp_path):
    indices = dhub.knn([0, 1, 3, 7], 1, scratch=tmp_path).indices[:, 0]
    gc.collect()
    assert indices.compute().tolist() == [1, 0, 1, 2]
    del indices
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_points_of_weight_0_keep_their_rows_in_the_table():
    weights = np.arange(60) % 3
    for Y, column in ((X[:, :5], "sigma"), ({"a": X[:, :5], "b": X[:, :9]}, "sigma_a")):
        sigmas = dhub.distortion(X, Y, weights=weights).to_frame()[column]
        np.testing.assert_array_equal(sigmas.isna(), weights == 0)


def test_any_iterable_names_norms_and_reductions():
    found = dhub.compare(X, NAMES["labels"], ps=(p for p in [3]), reductions=np.array(["ls", "snn"]))
    assert (found.p["best_lp"], list(found.accuracy)[-2:]) == (3, ["ls", "snn"])
