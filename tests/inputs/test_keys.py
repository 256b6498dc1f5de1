"""In Python, an input combines with a key and a column's name as it does on the command line."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import dhub
from dhub.errors import InputError
from tests.inputs import writers
from tests.inputs.conftest import values
from tests.inputs.writers import LABELS, WORDS, X
from tests.pipelines.commands import run, run_json

N = 150
PCA, KINDS = X[:N, :5], np.array(["b", "t", "nk"])[LABELS[:N]]


@pytest.fixture(autouse=True)
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = writers.annotated(sp.csr_matrix(X))[:N].copy()
    cells.obsm["X_map"] = X[:N, :2]
    cells.write_h5ad("cells.h5ad")
    return cells


def test_every_kind_of_input_takes_a_key_and_a_column(cells):
    expected = dhub.audit(PCA, labels=KINDS, ids=WORDS[:N])
    for data in (cells, "cells.h5ad", dhub.load("cells.h5ad"), dhub.load(cells)):
        assert dhub.audit(data, key="obsm/X_pca", labels="kind") == expected
    assert dhub.audit(dhub.load("cells.h5ad", key="obsm/X_pca"), labels="kind") == expected


def test_every_function_takes_keys(cells):
    key = "obsm/X_pca"
    found = dhub.knn(cells, 3, key=key, queries=cells[:9], queries_key=key)
    np.testing.assert_array_equal(found.indices, dhub.knn(PCA, 3, queries=PCA[:9]).indices)
    assert "key='obsm/X_pca', queries_key='obsm/X_pca'" in found.provenance["command"]
    np.testing.assert_allclose(dhub.pairwise_distances(cells[:9], cells, key=key, Y_key=key), cdist(PCA[:9], PCA))
    chosen = dhub.select_p(cells, ps=[2], key=key, labels="kind")
    assert chosen == dhub.select_p(PCA, ps=[2], labels=KINDS, ids=WORDS[:N])
    found = dhub.distortion(cells, {"map": cells}, key=key, embedding_key="obsm/X_map", measures=["sigma"])
    assert found["map"].sigma == dhub.distortion(PCA, X[:N, :2], measures=["sigma"]).sigma
    with pytest.raises(InputError, match="queries_key does not apply"):
        dhub.audit(cells, queries_key=key)
    with pytest.raises(InputError, match="holds a single matrix"):
        dhub.audit(PCA, key=key)


def test_counts_go_beside_their_cells(cells):
    audit = dhub.audit(cells, key="obsm/X_pca")
    shuffled = cells[np.random.default_rng(0).permutation(N)].copy()
    shuffled.obs["k"] = audit.to_frame().set_index("id")["k_occurrence"]
    np.testing.assert_array_equal(shuffled.obs["k"][WORDS[:N]], audit.hubness.k_occurrence)


@pytest.mark.parametrize("name", ["named.tsv", "plain.h5", "plain.npz"])
def test_a_slice_of_a_loaded_array_takes_its_rows_of_a_column(opened, tmp_path, name):
    writers.WRITERS[name](tmp_path / name)
    loaded = dhub.load(name)
    dataset = opened(loaded[100:1100][50:], labels="label" if name == "named.tsv" else "y")
    np.testing.assert_array_equal(values(dataset), X[150:1100])
    np.testing.assert_array_equal(dataset.labels, LABELS[150:1100])
    with pytest.raises(InputError, match=r"neither a file nor a column.*(label|y)"):
        opened(loaded, labels="typo")


def test_a_column_never_comes_from_a_file_that_changed_after_loading(opened):
    np.savez("a.npz", X=X, y=LABELS)
    loaded = dhub.load("a.npz")
    np.savez("a.npz", X=X[::-1], y=LABELS[::-1], more=[1])
    with pytest.raises(InputError, match=r"has changed since load\(\)"):
        opened(loaded, labels="y")


def test_every_result_says_what_was_read(cells):
    left_out = ["obsm/X_map", "obsm/X_pca"]
    for result in (dhub.audit("cells.h5ad"), dhub.knn("cells.h5ad", out="graph.zarr"), dhub.open_result("graph.zarr")):
        read = result.to_dict()["inputs"]["X"]
        assert (read["key"], read["rows"], read["features"], read["left_out"]) == ("X", N, 24, left_out)
        assert "Read cells.h5ad [X]: 150 rows × 24 features, sparse float32; left out: obsm/X_map" in repr(result)
    found = run_json("audit", "cells.h5ad", "--report", "page.html")
    assert "inputs" not in found["hubness"]
    with open("page.html") as page:
        assert "left out: obsm/X_map, obsm/X_pca" in page.read()
    np.savez("odd.npz", **{"X": PCA, "\x1b[2J": KINDS == "b"})
    assert r"left out: \x1b[2J" in run("audit", "odd.npz")


def test_load_with_dasks_query_planning():
    np.save("x.npy", PCA)
    script = (
        "import dhub, dask.array as da; x = dhub.load('x.npy'); assert hasattr(x, 'expr');"
        "graphs = [dhub.knn(each, 2, queries=x[:1]) for each in (x, x[:99], x * 2 / 2)];"
        "print(x[1:].compute().shape, *(graph.indices.compute()[0, 1] for graph in graphs));"
        "print(dhub.pairwise_distances(x[:4]).compute().shape)"
    )
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    found = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    nearest, among_99 = (np.argsort(cdist(PCA[:1], PCA[:rows])[0])[1] for rows in (N, 99))
    assert found.splitlines() == [f"(149, 5) {nearest} {among_99} {nearest}", "(4, 4)"]
