"""Labels with gaps, and ids that stay in storage."""

import hashlib
import pickle
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest

import dhub
from dhub.storage import texts
from dhub.storage.inputs import convert, read_vector
from dhub.storage.inputs.store import StoreSource
from dhub.storage.inputs.vectors import gaps

ROWS = [[0.5, 1], [1.5, 2], [2.5, 4], [3.5, 8]]


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b", "a"],
        ["a", np.nan, "b", "a"],
        [1, None, 2, 1],
        np.array([1, np.nan, 2, 1]),
        np.ma.masked_equal([1, 0, 2, 1], 0),
        pd.array([1, None, 2, 1]),
        pd.Categorical(["a", None, "b", "a"]),
    ],
    ids=repr,
)
def test_gaps_in_labels_survive_every_way_in(opened, tmp_path, labels):
    table = pd.DataFrame(ROWS, columns=["u", "v"]).assign(label=labels)
    table.to_csv(tmp_path / "a.csv")
    table.to_parquet(tmp_path / "a.parquet")
    table.label.to_csv(tmp_path / "labels.csv", index=False)
    convert(ROWS, tmp_path / "a.zarr", labels=labels, memory=2**20)
    found = [opened(data, labels="label") for data in (table, tmp_path / "a.csv", tmp_path / "a.parquet")]
    found += [opened(ROWS, labels=given) for given in (labels, tmp_path / "labels.csv", tmp_path / "a.csv")]
    for dataset in (*found, opened(tmp_path / "a.zarr")):
        assert gaps(dataset.labels).tolist() == [False, True, False, False]
        assert dataset.labels[0] == dataset.labels[3] != dataset.labels[2]


@pytest.mark.parametrize("content", ["1\n\n2\n1\n", "1\nNA\n2\n1\n", "label\na\n\nb\na\n\n"])
def test_gaps_in_a_file_of_labels(opened, written, content):
    assert gaps(opened(ROWS, labels=written(content, "y.txt")).labels).tolist() == [False, True, False, False]


def test_weights_in_a_table_with_decimal_commas(written):
    path = written('file,weight\na.png,"0,5"\nb.png,2\n')
    assert read_vector(path, "weights").tolist() == [0.5, 2]


def test_stored_texts_are_indexed_like_an_array(monkeypatch):
    monkeypatch.setattr(texts, "HELD_BYTES", 200)
    monkeypatch.setattr(texts, "_BLOCK_BYTES", 100)
    expected = np.array([f"é'{row}" * (row % 40) for row in range(600)], object)
    stored = texts.TextSpool(expected).finish()
    assert isinstance(stored, texts.Texts)
    picks = np.random.default_rng(0).integers(-600, 600, (9, 7))
    for index in (slice(None), slice(5, 300), slice(7, 8), slice(9, 3), slice(None, None, -7), picks, expected > "é'4"):
        assert stored[index].tolist() == expected[index].tolist()
    assert (stored[-1], len(stored)) == (expected[-1], 600)
    assert pickle.loads(pickle.dumps(stored)).tolist() == expected.tolist()
    # Stored results recognise their ids by this digest.
    assert texts.digest(stored).digest() == hashlib.sha256(repr(expected.tolist()).encode()).digest()


@pytest.mark.parametrize("source", ["ids.txt", "a.csv", "ids.npy", "a.parquet", "a.zarr", "a.vec", "a.h5ad"])
def test_long_ids_stay_in_storage(tmp_path, monkeypatch, source):
    ids = [f"w{row:04}-" * 1000 for row in range(8000)]
    rows = np.random.default_rng(0).normal(size=(len(ids), 2))
    table = pd.DataFrame(rows, columns=["u", "v"]).assign(name=ids)
    monkeypatch.chdir(tmp_path)
    {
        "ids.txt": lambda: (tmp_path / source).write_text("\n".join(table.name)),
        "ids.npy": lambda: np.save(source, np.array(ids, "S")),
        "a.vec": lambda: (tmp_path / source).write_text("".join(f"{name} 0.5 1.5\n" for name in ids)),
        "a.h5ad": lambda: anndata.AnnData(rows, table[["name"]].set_index("name")).write_h5ad(source),
        "a.csv": lambda: table.to_csv(source),
        "a.parquet": lambda: table.to_parquet(source),
        "a.zarr": lambda: convert(rows, source, ids=table.name, memory=2**25),
    }[source]()
    data, named = (rows, source) if "ids" in source else (source, "name" if source in ("a.csv", "a.parquet") else None)
    tracemalloc.start()
    convert(data, "out.zarr", ids=named, memory=2**25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(map(len, ids)) * 0.75
    if source != "a.csv":
        assert list(StoreSource(str(tmp_path / "out.zarr")).vectors()["ids"]) == ids
        return
    audit = dhub.audit("out.zarr")
    assert audit.to_frame().id.tolist() == table.name.tolist()
    assert all(hub["id"] == table.name[hub["row"]] for hub in audit.hubness.top_hubs)


@pytest.mark.parametrize("title", ["sep=,\n", "A report,\n,\n", "# Exported today\n"])
def test_a_table_of_ids_may_have_a_title(written, title):
    assert list(read_vector(written(title + "id,year\na,2000\nb,2001\n", "ids.csv"), "ids")) == ["a", "b"]
