"""Dask arrays that have yet to be computed."""

import dask.array as da
import numpy as np

import dhub

X = np.random.default_rng(0).normal(size=(300, 12))
computed = []


def counted(block):
    computed.append(len(block))
    return block


def test_an_array_and_its_slices_are_computed_once():
    def table(x):
        return dhub.distortion(x, [x[:, :2], x[:, 3:9].astype(np.float32), x[:, -3:]], measures="sigma").to_dict()

    lazy = da.from_array(X, (100, 12)).map_blocks(counted, meta=X[:0])
    assert table(lazy)["embeddings"] == table(X)["embeddings"]
    assert sum(computed) == len(X)
