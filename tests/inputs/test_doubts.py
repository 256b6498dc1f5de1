"""Inputs with two likely readings: each is read rightly, or stops with a way out that works."""

import json
import re
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist
from sklearn import datasets

import dhub
from tests.inputs.conftest import refusal, values
from tests.pipelines.commands import run_json

RNG = np.random.default_rng(0)
X, COUNTS = RNG.normal(size=(120, 16)).astype(np.float32), RNG.poisson(0.5, (120, 30))
WIDE, PRICE = pd.DataFrame(X).add_prefix("emb_"), 900 * RNG.random(120)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, rows) if path.endswith("npy") else pd.DataFrame({"v": list(rows)}).to_parquet(path)
    return path


@pytest.mark.parametrize(
    ("floats", "stored"),
    [
        ("float16", "u1"),
        ("float16", "i2"),
        ("bfloat16", "u1"),
        ("bfloat16", "u2"),
        ("float32", "u1"),
        ("float32", "i4"),
    ],
)
@pytest.mark.parametrize("scale", [1, 0.03])
def test_the_bytes_of_floats(opened, floats, stored, scale):
    rows = (scale * X).astype(ml_dtypes.bfloat16 if floats == "bfloat16" else floats)
    path = saved("x.parquet", rows.view(stored))
    assert f"--dtype {floats} " in refusal(dhub.knn, path)
    np.testing.assert_array_equal(values(opened(path, dtype=floats)), rows.astype(np.float32))


def test_whole_numbers_that_are_what_they_seem():
    for rows in (
        RNG.integers(0, 256, X.shape, np.uint8),
        (40 * X).clip(-127, 127).astype("i1"),
        (300 * X).astype("i2"),
    ):
        assert dhub.knn(rows).n_corpus == 120
    assert "--packed" in refusal(dhub.knn, np.packbits(RNG.random((120, 64)) < 0.5, axis=1), metric="hamming")


def test_folders_and_appended_arrays(opened):
    with open("appended.npy", "wb") as file:
        for part in np.split(X, 4):
            np.save(file, part)
    for row in range(120):
        saved(f"items/item{row}.npy", X[row])
    for name, part in zip(["07c1e2", "10ab3f", "2f9d44", "9e0b71"], np.split(X, 4), strict=True):
        saved(f"hashes/{name}-0.parquet", part)
    for path in ("appended.npy", "items", "hashes"):
        np.testing.assert_array_equal(values(opened(path)), X)
    saved("clip/img/img_0.npy", X), saved("clip/text/text_0.npy", X + 1)
    glob = re.search(r"as in '(.*)'", refusal(opened, "clip"))[1]
    np.testing.assert_array_equal(values(opened(glob)), X)
    saved("task/corpus.npy", X), saved("task/queries.npy", X[:9])
    assert dhub.knn("task", queries="task/queries.npy").n_corpus == 120


@pytest.mark.parametrize("log", ["metadata/v1.metadata.json", ".hoodie/hoodie.properties", "_delta_log/0.json"])
def test_the_folders_of_tables_that_keep_deleted_rows(opened, log):
    saved("table/data/day=1/part-0.parquet", X)
    Path("table", log).parent.mkdir()
    Path("table", log).write_text("{}")
    for path in ("table/data", "table/data/day=1", *([] if "delta" in log else ["table"])):
        assert "deleted rows" in refusal(opened, path)


def test_deletion_vectors_belong_to_whole_paths(opened, monkeypatch):
    import deltalake

    deltalake.write_deltalake("t", pa.table({"v": list(X), "part": ["a b"] * 60 + ["c"] * 60}), partition_by="part")
    (log,) = Path("t/_delta_log").glob("*.json")
    for file in Path("t").glob("*/*.parquet"):
        log.write_text(log.read_text().replace(file.name, "same.parquet"))
        file.rename(file.with_name("same.parquet"))
    urls = [each.absolute().as_uri() for each in sorted(Path("t").glob("*/*.parquet"))]
    masks = pa.table({"filepath": urls, "selection_vector": [[False] * 6, None]})
    monkeypatch.setattr(deltalake.DeltaTable, "deletion_vectors", lambda _: masks)
    assert sorted(values(opened("t"))[:, 0]) == sorted(X[6:, 0])


def test_sparks_vectors_in_delta_are_refused(opened, written):
    schema = {"type": "struct", "fields": [{"name": "v", "type": {"type": "udt", "class": "VectorUDT"}}]}
    Path("t").mkdir()
    written(json.dumps({"metaData": {"schemaString": json.dumps(schema)}}), "t/_delta_log/00000000000000000000.json")
    assert "vector_to_array" in refusal(opened, "t")


def test_genes_as_rows(opened):
    barcodes = ["".join(row) + "-1" for row in RNG.choice(list("ACGT"), (120, 16))]
    pd.DataFrame(COUNTS.T, [f"G{at}" for at in range(30)], barcodes).to_csv("counts.csv")
    scipy.io.mmwrite("matrix.mtx", sp.coo_matrix(COUNTS.T))
    Path("cells.tsv").write_text("\n".join(barcodes))
    for path in ("matrix.mtx", "counts.csv"):
        assert "--transpose" in refusal(opened, path)
        np.testing.assert_array_equal(values(turned := opened(path, transpose=True)), COUNTS)
    assert (turned.ids.tolist(), turned.feature_names[:2]) == (barcodes, ["G0", "G1"])


def test_distances_that_are_not_named_as_such():
    distances = cdist(X, X)
    assert "--metric precomputed" in refusal(dhub.audit, distances)
    assert dhub.knn(distances, metric="euclidean").n_corpus == 120
    assert "squareform" in refusal(dhub.audit, pdist(X, "cosine"))
    assert dhub.knn(PRICE).n_corpus == 120  # as many as 16 points have pairs
    assert "one side" in refusal(dhub.audit, np.triu(distances), metric="precomputed")
    sp.save_npz("graph.npz", dhub.knn(X).to_sparse(include_self=False))
    assert "dhub hubness" in refusal(dhub.audit, "graph.npz")
    assert run_json("hubness", "graph.npz")["skewness"] == dhub.hubness(dhub.knn(X)).skewness


def test_a_fill_value_stops():
    rows = X.copy()
    rows[7, 3] = 9.97e36
    assert "row 7, column 3" in refusal(dhub.knn, rows)
    assert dhub.knn(rows, accept="fill-value").n_corpus == 120


WORDS = [*["and", "bird", "cat", "class", "dog", "eel", "fox", "gnu", "hen", "ibis"]]
ODD = {
    "price": (WIDE.assign(price=PRICE), X),
    "16": (WIDE.assign(price=PRICE).set_axis(range(17), axis=1), X),
    "user": (WIDE.assign(user=RNG.permutation(10**4)[:120], label=COUNTS[:, 0]), X),
    "box": (WIDE.iloc[:, :3].assign(box=COUNTS[:, :4].tolist()), X[:, :3]),
    "class": (pd.DataFrame(COUNTS[:, :10], columns=WORDS), np.delete(COUNTS[:, :10], 3, axis=1)),
    "64": (pd.DataFrame(np.column_stack(datasets.load_digits(return_X_y=True))), datasets.load_digits().data),
}


@pytest.mark.parametrize("name", ODD)
def test_a_column_in_doubt(opened, name):
    table, expected = ODD[name]
    assert f"--drop {name}" in refusal(opened, table)
    np.testing.assert_array_equal(values(opened(table, drop=name)), expected)


@pytest.mark.parametrize(
    "load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_iris, datasets.load_digits]
)
def test_ordinary_tables_need_no_flag(opened, load):
    data = load(as_frame=True)
    data.data.to_csv("plain.csv", index=False)
    data.frame.to_csv("labelled.csv")
    data.frame.to_csv("bare.csv", index=False, header=False)
    for dataset in (opened("plain.csv"), opened("labelled.csv"), opened("bare.csv", labels=str(data.data.shape[1]))):
        np.testing.assert_allclose(values(dataset), data.data)


def test_an_audit_says_when_one_column_decides():
    with pytest.warns(dhub.DhubWarning, match="Column proline of the DataFrame decides the distances"):
        dhub.audit(datasets.load_wine(as_frame=True).data)
    assert not dhub.audit(datasets.load_iris(as_frame=True).data).to_dict()["warnings"]


@pytest.mark.parametrize(
    "document",
    [
        {"ids": [f"d{row}" for row in range(120)], "embeddings": X.tolist(), "uris": None, "included": ["embeddings"]},
        {"result": {"points": [{"id": row, "vector": v} for row, v in enumerate(X.tolist())]}, "status": "ok"},
    ],
    ids=["Chroma", "Qdrant"],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_the_line_that_converts_a_dump_works(opened, written, document, indent):
    eval(
        refusal(opened, written(json.dumps(document, indent=indent), "dump.json")).partition("Convert it: ")[2],
        {"pandas": pd},
    )
    np.testing.assert_array_equal(values(dataset := opened("table.parquet")), X)
    assert dataset.ids is not None


def test_comments_between_rows_sets_and_old_categories(opened, written):
    lines = (("## block\n" if row % 50 == 0 else "") + " ".join(map(str, X[row].tolist())) for row in range(120))
    np.testing.assert_array_equal(values(opened(written("\n".join(lines)))), X)
    with h5py.File("sets.hdf5", "w") as file:
        file.attrs.update(type="sparse", distance="jaccard")
        file.update(train=COUNTS.nonzero()[1], size_train=(COUNTS > 0).sum(axis=1))
    np.testing.assert_array_equal(values(opened("sets.hdf5")), COUNTS > 0)
    with h5py.File("old.h5ad", "w") as file:
        file.update(
            {"X": X[:3], "obs/kind": [1, -1, 0], "obs/__categories/kind": ["B", "T"], "var/_index": np.arange(16)}
        )
    assert opened("old.h5ad", labels="kind").labels.tolist() == ["T", "", "B"]
