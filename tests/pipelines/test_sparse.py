import anndata
import numpy as np
import pytest
from sklearn.manifold import Isomap
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer

import dhub

X = np.random.default_rng(0).normal(size=(120, 12))


def test_it_equals_scikit_learns_own_graph():
    ours, theirs = dhub.knn(X, 4).to_sparse(), KNeighborsTransformer(n_neighbors=4).fit_transform(X)
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-6)


def test_a_copy_stays_as_an_explicit_zero_after_the_point_itself():
    graph = dhub.knn([5, 5, 7], 1)
    assert graph.to_sparse().indices.tolist() == [0, 1, 1, 0, 2, 0]
    assert graph.to_sparse().data.tolist() == [0, 0, 0, 0, 0, 2]
    assert graph.to_sparse(include_self=False).data.tolist() == [0, 0, 2]


def test_queries_get_no_entry_for_themselves():
    matrix = dhub.knn([0, 1, 5], 2, queries=[4]).to_sparse()
    assert (matrix.shape, matrix.indices.tolist(), matrix.data.tolist()) == ((1, 3), [2, 1], [1, 3])


@pytest.mark.parametrize("signed", [{"metric": "dot"}, {"reduction": "csls"}, {"reduction": "dsl"}])
def test_signed_values_are_shifted_in_order(signed):
    graph = dhub.knn(X, 4, **signed)
    values, shifted = graph.distances.compute(), graph.to_sparse().data.reshape(-1, 5)
    assert values.min() < 0
    assert (shifted[:, 0] == 0).all()
    assert (np.diff(shifted) >= 0).all()
    np.testing.assert_array_equal(shifted[:, 1:], values - 2 * values.min())


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_a_classifier_votes_among_the_mp_neighbours():
    y, held_out = X[:100, 0] > 0, dhub.knn(X[:100], 3, queries=X[100:], reduction="mp")
    model = KNeighborsClassifier(3, metric="precomputed").fit(dhub.knn(X[:100], 3, reduction="mp").to_sparse(), y)
    np.testing.assert_array_equal(model.predict(held_out.to_sparse()), y[held_out.indices.compute()].sum(axis=1) >= 2)


def test_isomap_unrolls_a_spiral_from_the_mp_graph():
    angle = np.linspace(3, 12, 150)
    graph = dhub.knn(np.c_[angle * np.cos(angle), angle * np.sin(angle)], 5, reduction="mp").to_sparse()
    line = Isomap(n_neighbors=4, n_components=1, metric="precomputed").fit_transform(graph)
    assert abs(np.corrcoef(line[:, 0], angle)[0, 1]) > 0.99


def test_anndata_keeps_the_mp_graph(tmp_path):
    graph = dhub.knn(X, 6, reduction="mp")
    anndata.AnnData(X, obsp={"distances": graph.to_sparse(include_self=False)}).write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad").obsp["distances"]
    listed = np.take_along_axis(stored.toarray(), graph.indices.compute(), axis=1)
    np.testing.assert_array_equal(listed, graph.distances.compute())
    assert dhub.hubness(stored).to_dict()["histogram"] == dhub.hubness(graph).to_dict()["histogram"]
