"""A graph in an AnnData, for scanpy."""

from unittest import mock

import anndata
import numba
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import dhub
from tests.test_docs import ROOT, blocks

RNG = np.random.default_rng(0)
KINDS = np.arange(150) % 3
X = (RNG.normal(size=(150, 60)) + 2 * RNG.normal(size=(3, 60))[KINDS]).astype(np.float32)
NAMES = np.array([f"cell {row}" for row in range(150)], object)


def uncompiled():
    """UMAP runs as plain Python, which on so few cells saves a minute of compiling. dhub must stay outside."""
    return mock.patch.object(numba.config, "DISABLE_JIT", True)


@pytest.fixture
def sc():
    return pytest.importorskip("scanpy")


@pytest.fixture
def adata():
    return anndata.AnnData(X, obs=pd.DataFrame({"kind": KINDS}, NAMES), obsm={"X_latent": X[:, :20]})


@pytest.mark.parametrize("k", [2, 14])
def test_it_is_the_graph_that_scanpy_finds_itself(sc, adata, k):
    with uncompiled():
        sc.pp.neighbors(adata, k + 1, use_rep="X_latent", metric="cosine", transformer="sklearn")
    dhub.knn(adata, k, key="obsm/X_latent", metric="cosine").add_to_anndata(adata, key_added="own")
    for name in ("distances", "connectivities"):
        np.testing.assert_allclose(adata.obsp[f"own_{name}"].toarray(), adata.obsp[name].toarray(), atol=2e-4)
    assert adata.uns["own"]["params"] == adata.uns["neighbors"]["params"]


def test_a_stored_graph_from_a_cluster_in_another_order_serves_leiden_and_umap_and_saves(sc, adata, tmp_path):
    order = RNG.permutation(150)
    per_cell = {"ids": NAMES[order], "labels": KINDS[order], "show": NAMES[order]}
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        dhub.audit(X[order], 14, reduction="csls", out=tmp_path / "audit", **per_cell)
    audit = dhub.open_result(tmp_path / "audit")
    assert audit.to_frame()["predicted"].tolist() == KINDS[order].tolist()
    audit.graph.add_to_anndata(adata)
    expected = dhub.knn(X, 14, reduction="csls").to_sparse(include_self=False)
    np.testing.assert_allclose(adata.obsp["distances"].toarray(), expected.toarray())

    with (
        uncompiled(),
        mock.patch.object(sc.Neighbors, "compute_neighbors", side_effect=AssertionError("a second search")),
    ):
        sc.tl.leiden(adata, flavor="igraph", n_iterations=2, resolution=0.3)
        sc.tl.umap(adata, maxiter=50)
    assert adjusted_rand_score(KINDS, adata.obs["leiden"]) == 1
    assert KNeighborsClassifier().fit(adata.obsm["X_umap"], KINDS).score(adata.obsm["X_umap"], KINDS) == 1
    assert "X_pca" not in adata.obsm

    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert (again.obsp["connectivities"] != adata.obsp["connectivities"]).nnz == 0
    assert again.uns["neighbors"]["dhub"]["reduction"] == "csls"


def test_the_documented_example_runs(sc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks(ROOT / "docs" / "pipelines.md", "python scanpy")
    umap = sc.tl.umap

    def brief_umap(adata):
        with uncompiled():
            umap(adata, maxiter=2)

    monkeypatch.setattr(sc.tl, "umap", brief_umap)
    exec(code, {})
    saved = anndata.read_h5ad("cells.h5ad")
    assert (saved.uns["neighbors"]["dhub"]["reduction"], saved.obsm["X_umap"].shape) == ("mp", (700, 2))
    assert adjusted_rand_score(saved.obs["bulk_labels"], saved.obs["leiden"]) > 0.3


def test_the_weights_are_umaps_among_copies_and_ties():
    adata = anndata.AnnData(RNG.integers(0, 3, (150, 3)).astype(np.float32))
    (graph := dhub.knn(adata, 6)).add_to_anndata(adata)
    lists = graph.to_sparse()
    with uncompiled():
        from umap.umap_ import fuzzy_simplicial_set

        given = {"knn_indices": lists.indices.reshape(150, 7), "knn_dists": lists.data.reshape(150, 7)}
        expected = fuzzy_simplicial_set(adata.X, 7, None, None, **given)[0]
    np.testing.assert_allclose(adata.obsp["connectivities"].toarray(), expected.toarray(), atol=2e-4)


def test_a_graph_of_the_same_cells_in_reverse_is_joined_and_copies_keep_their_edges(adata):
    adata.X = np.vstack([X[:149], X[:1]])
    reversed_cells = adata[::-1].copy()
    dhub.knn(adata, 5).add_to_anndata(reversed_cells)
    distances = reversed_cells.obsp["distances"]
    assert np.diff(distances.indptr).tolist() == [5] * 150
    assert (distances.indices[0], distances.data[0], reversed_cells.obsp["connectivities"][0, 149]) == (149, 0, 1)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lambda: dhub.knn(X[:100], ids=NAMES[:100]), "100 rows, and the AnnData 150"),
        (lambda: dhub.knn(X, queries=X), "without queries"),
        (lambda: dhub.knn(X, ids=["other", *NAMES[1:]]), "lacks 1 of the 150 ids.*'cell 0'.*join=\"position\""),
    ],
)
def test_a_graph_of_other_cells_is_refused_and_changes_nothing(adata, search, message):
    with pytest.raises(dhub.DhubError, match=message):
        search().add_to_anndata(adata)
    assert (list(adata.obsp), list(adata.uns)) == ([], [])


@pytest.mark.parametrize("how", [{}, {"ids": NAMES[::-1]}])
def test_without_ids_or_on_request_rows_go_by_position(adata, how):
    graph = dhub.knn(X, 5, **how)
    graph.add_to_anndata(adata, join="position" if how else None)
    assert adata.obsp["distances"].indices.tolist() == graph.indices.compute().ravel().tolist()
