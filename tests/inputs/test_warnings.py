"""Warnings about an input: when they are given, and that they stay with what is stored."""

import h5py
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import dhub
from dhub.storage.inputs import convert
from dhub.storage.inputs.formats import npz


@pytest.fixture
def flawed(tmp_path, monkeypatch):
    """Two shards whose reader notices something only as it streams."""
    read = npz.read

    def wary(request):
        contents = read(request)

        def blocks(rows):
            yield from rows
            contents.warnings.append(f"{request.name} looks odd.")

        contents.rows = blocks(contents.rows)
        return contents

    monkeypatch.setattr(npz, "read", wary)
    (folder := tmp_path / "shards").mkdir()
    for name in "ab":
        np.savez(folder / name, np.random.default_rng(0).normal(size=(20, 3)))
    return folder


def test_a_warning_is_given_once_and_kept(flawed, tmp_path):
    expected = [f"{flawed}/a.npz looks odd."]
    with pytest.warns(dhub.DhubWarning, match="looks odd"):
        loaded = dhub.load(flawed)
    with pytest.warns(dhub.DhubWarning, match="looks odd"):
        convert(flawed, tmp_path / "kept.zarr", memory=2**20)
    for data in (flawed, loaded, tmp_path / "kept.zarr"):
        with pytest.warns(dhub.DhubWarning, match="looks odd"):
            assert dhub.knn(data, k=2).provenance["warnings"] == expected


@pytest.fixture
def points():
    return np.random.default_rng(0).normal(size=(200, 6))


@pytest.mark.filterwarnings("error::dhub.DhubWarning")
def test_a_file_that_names_its_metric(tmp_path, points):
    with h5py.File(path := tmp_path / "toy.hdf5", "w") as file:
        file.attrs["distance"] = "angular"
        file.update(train=points, test=points[:5], neighbors=np.zeros((5, 10), int))
    convert(path, tmp_path / "toy.zarr", memory=2**20)
    for data in (path, tmp_path / "toy.zarr", dhub.load(path)):
        assert dhub.knn(data).metric == "cosine"
    for chosen in ({"metric": "euclidean"}, {"p": 2}):
        assert dhub.knn(path, **chosen).metric == "euclidean"


@pytest.mark.filterwarnings("error::dhub.DhubWarning")
def test_similarities_given_as_distances(points):
    distances, gram = cdist(points, points, "cosine"), points @ points.T
    for matrix in (1 - distances, gram, np.exp(-9 * cdist(points, points))):
        with pytest.raises(dhub.DhubError, match="looks like similarities"):
            dhub.knn(matrix, metric="precomputed")
    with pytest.raises(dhub.DhubError, match="looks like a graph"):
        dhub.knn(kneighbors_graph(points, 9, mode="distance").toarray(), metric="precomputed")
    for matrix in (distances, -gram):
        assert dhub.knn(matrix, metric="precomputed").to_dict()["warnings"] == []


@pytest.mark.filterwarnings("error::dhub.DhubWarning")
def test_affinities_given_as_distances(points):
    distances = kneighbors_graph(points, 14, mode="distance")
    gaussian, fuzzy, lists = distances.copy(), distances.copy(), distances.data.reshape(-1, 14)
    gaussian.data = np.exp(-(distances.data**2))
    fuzzy.data = np.exp(lists.min(axis=1, keepdims=True) - lists).ravel()
    for graph in (gaussian, fuzzy + fuzzy.T - fuzzy.multiply(fuzzy.T)):
        with pytest.raises(dhub.DhubError, match=r"affinities.*hubness\(-graph\)"):
            dhub.hubness(graph, k=5)
        dhub.hubness(-graph, k=5)
    assert dhub.hubness(-gaussian, k=5) == dhub.hubness(distances, k=5)
    dhub.hubness(distances.maximum(distances.T), k=5)
