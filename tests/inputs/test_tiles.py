"""Tiles of distance matrices, and zarr chunks that are much taller than a read."""

import os
import re
from collections import Counter

import fsspec
import numpy as np
import pytest
import zarr

import dhub
from dhub.errors import InputError
from dhub.storage.inputs import convert, raw
from tests.inputs.conftest import refusal, values
from tests.inputs.writers import SPARSE, WRITERS, X

TALL = np.random.default_rng(0).integers(0, 99, (9000, 700)).astype(np.float32)
IN_TILES = [name for name in WRITERS if name not in SPARSE and re.search(r"npy|zarr|\.h5$|safetensors", name)]


@pytest.fixture
def fetched(monkeypatch):
    """How often each chunk is read from a local store."""
    counts, get = Counter(), zarr.storage.LocalStore.get

    async def counting(self, key, *args, **keywords):
        if key.startswith("c/"):
            counts[key] += 1
        return await get(self, key, *args, **keywords)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counting)
    return counts


def stored(tmp_path, rows, chunks):
    zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=chunks, compressors=None)
    return tmp_path / "x.zarr"


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("name", IN_TILES)
def test_a_tile_holds_its_rows_and_columns(opened, tmp_path, monkeypatch, name, remote):
    monkeypatch.setattr(raw, "_WORTH_A_SEEK", 0)
    monkeypatch.setattr(raw, "_WORTH_A_REQUEST", 0)
    monkeypatch.setattr(raw, "_PIECE_BYTES", 5000)
    WRITERS[name](tmp_path / name)
    url = f"memory://{tmp_path.name}/{name}" if remote else tmp_path / name
    if remote:
        fsspec.filesystem("memory").put(str(tmp_path / name), url, recursive=True)
    source = opened(url).source
    tile = source.read_tile(97, 613, 5, 17)
    assert tile.dtype == source.dtype
    np.testing.assert_array_equal(tile, X[97:613, 5:17])


def test_a_tile_of_a_wide_file_needs_only_its_own_bytes(opened, tmp_path):
    wide = TALL.reshape(900, -1)[:9]
    np.save(tmp_path / "x.npy", wide)
    source = opened(dhub.load(tmp_path / "x.npy")[2:]).source
    os.truncate(tmp_path / "x.npy", os.path.getsize(tmp_path / "x.npy") - 400)
    np.testing.assert_array_equal(source.read_tile(1, 7, 50, 90), wide[3:, 50:90])
    with pytest.raises(InputError, match="truncated: it ends in row 8"):
        source.read_tile(1, 7, 6950, 7000)


def test_a_zarr_tile_reads_only_the_chunks_that_it_touches(opened, tmp_path, fetched):
    square = TALL.ravel()[: 2400**2].reshape(2400, 2400)
    source = opened(stored(tmp_path, square, (1000, 500))).source
    np.testing.assert_array_equal(source.read_tile(1100, 1200, 900, 1100), square[1100:1200, 900:1100])
    assert fetched == {"c/1/1": 1, "c/1/2": 1}


@pytest.mark.parametrize("chunks", [(9000, 64), (4000, 300), (9000, 700)])
def test_tall_chunks_are_staged_with_one_decoding_each(opened, tmp_path, fetched, chunks):
    dataset = opened(stored(tmp_path, TALL, chunks), memory=80_000_000)
    assert dataset.source.chunk_rows < 4000
    np.testing.assert_array_equal(values(dataset), TALL)
    assert set(fetched.values()) == {1}


@pytest.mark.parametrize("chunks", [(9000, 64), (4000, 300), (9000, 700)])
def test_the_first_pass_decodes_each_chunk_once(tmp_path, fetched, chunks):
    dhub.pairwise_distances(stored(tmp_path, TALL, chunks), memory="4GB")
    assert set(fetched.values()) == {1}


def test_a_chunk_beyond_the_budget_is_refused_before_decoding(opened, tmp_path, fetched):
    with pytest.raises(InputError, match=r"needs 76 MB.*--memory"):
        opened(stored(tmp_path, TALL, TALL.shape), memory=50_000_000)
    assert not fetched


def test_missing_chunks_are_still_reported_from_a_copy(opened, tmp_path):
    path = stored(tmp_path, TALL, (9000, 64))
    (path / "c/0/3").unlink()
    assert "lacks 1 of its chunks" in refusal(opened, path)
    assert "--accept missing-chunks" in refusal(convert, path, tmp_path / "copy.zarr", memory=2**26)
