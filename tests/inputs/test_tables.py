"""Each table format, written by its own library, and each kind of table in Python."""

import gzip
import json
import shutil
import struct

import arff
import dask.dataframe as dd
import datasets
import deltalake
import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from zmq.utils import z85

from dhub.errors import InputError
from dhub.storage.inputs import read_vector
from tests.inputs import writers
from tests.inputs.conftest import refusal, values
from tests.inputs.writers import LABELS, WORDS, X

datasets.disable_progress_bars()
KINDS = np.array(["cat", "dog", "fox"])[LABELS].tolist()


def frame(layout):
    vectors = pd.DataFrame({"n_tokens": LABELS * 7, "vector": list(X)})
    return (vectors if layout == "vector" else writers.frame()).assign(name=WORDS, kind=KINDS)


def arrow(table):
    return pa.Table.from_pandas(table, preserve_index=False)


def hugging_face(table):
    return datasets.Dataset.from_pandas(table, preserve_index=False)


def stream(table, path):
    with pa.ipc.new_stream(path, arrow(table).schema) as writer:
        writer.write_table(arrow(table), 500)


def appended(write):
    return lambda table, path: [write(arrow(table[start : start + 400]), path) for start in (0, 400, 800)]


FILES = {
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.ndjson.gz": lambda table, path: path.write_bytes(
        gzip.compress(pl.from_arrow(arrow(table)).write_ndjson().encode())
    ),
    "datasets.json": lambda table, path: hugging_face(table).to_json(path),
    "datasets.csv": lambda table, path: hugging_face(table).to_csv(path),
    "a.feather": lambda table, path: table.to_feather(path),
    "polars.arrow": lambda table, path: pl.from_arrow(arrow(table)).write_ipc(path),
    "stream.arrows": stream,
    "stream": stream,
    "saved": lambda table, path: hugging_face(table).save_to_disk(path, num_shards=3),
    "one split": lambda table, path: datasets.DatasetDict(train=hugging_face(table)).save_to_disk(path),
    "a.lance": appended(
        lambda part, path: lance.write_dataset(part, path, mode="append" if path.exists() else "create")
    ),
    "delta": appended(lambda part, path: deltalake.write_deltalake(path, part, mode="append")),
    "pages.parquet.gz": lambda table, path: table.to_parquet(path, compression="gzip"),
    "whole.parquet.gz": lambda table, path: path.write_bytes(gzip.compress(table.to_parquet())),
}
OBJECTS = {
    "pandas": lambda table: table,
    "pandas with Arrow's types": lambda table: arrow(table).to_pandas(types_mapper=pd.ArrowDtype),
    "Dask": lambda table: dd.from_pandas(table, npartitions=3),
    "polars": lambda table: pl.from_arrow(arrow(table)),
    "polars, lazy": lambda table: pl.from_arrow(arrow(table)).lazy(),
    "Arrow": arrow,
    "Arrow, stream": lambda table: arrow(table).to_reader(100),
    "Arrow, data set": lambda table: pa.dataset.dataset(arrow(table)),
    "Hugging Face": lambda table: hugging_face(table[::-1]).select(range(len(table) - 1, -1, -1)).with_format("numpy"),
}


def check(dataset):
    np.testing.assert_array_equal(values(dataset), X)
    assert (dataset.labels.tolist(), dataset.ids.tolist()) == (KINDS, WORDS)
    assert dataset.summary["left_out"][-2:] == ["name", "kind"]
    assert not dataset.warnings


@pytest.mark.parametrize("layout", ["vector", "columns"])
@pytest.mark.parametrize("name", FILES)
def test_files(opened, tmp_path, name, layout):
    FILES[name](frame(layout), tmp_path / name)
    check(opened(tmp_path / name, labels="kind", ids="name", memory=2**22))


@pytest.mark.parametrize("layout", ["vector", "columns"])
@pytest.mark.parametrize("kind", OBJECTS)
def test_objects(opened, kind, layout):
    check(opened(OBJECTS[kind](frame(layout)), labels="kind", ids="name", memory=2**22))


def test_series_of_vectors(opened):
    for series in (pd.Series(map(str, X.tolist())), pl.Series("v", X), hugging_face(frame("vector"))["vector"]):
        np.testing.assert_array_equal(values(opened(series)), X)


@pytest.mark.parametrize("name", ["a.jsonl", "a.feather", "stream.arrows", "whole.parquet.gz"])
def test_truncated_files_are_refused(opened, tmp_path, written, name):
    FILES[name](frame("vector"), tmp_path / name)
    content = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match=f"{name}.*(truncated|cut off)"):
        opened(written(content[: int(0.62 * len(content))], name))
    with pytest.raises(InputError, match=name):
        opened(written(b"", name))


@pytest.mark.parametrize("name", ["a.jsonl", "a.feather", "datasets.csv"])
def test_a_table_beside_the_matrix_gives_labels(tmp_path, name):
    FILES[name](frame("vector").rename(columns={"kind": "label"}), tmp_path / name)
    assert read_vector(tmp_path / name, "labels", rows=len(X)).tolist() == KINDS


def test_deleted_rows_are_gone(opened, tmp_path):
    table = frame("vector")
    for name in ("a.lance", "delta"):
        FILES[name](table, tmp_path / name)
    lance.dataset(tmp_path / "a.lance").delete("kind = 'cat'")
    deltalake.DeltaTable(tmp_path / "delta").delete("kind = 'cat'")
    for name in ("a.lance", "delta"):
        dataset = opened(tmp_path / name, ids="name")
        rows = [WORDS.index(word) for word in dataset.ids]
        assert sorted(rows) == np.flatnonzero(LABELS).tolist()
        np.testing.assert_array_equal(values(dataset), X[rows])


def test_a_deletion_vector_is_honoured(opened, tmp_path):
    """Spark marks deleted rows in place. deltalake only reads such marks, so this one follows Delta's protocol."""
    options = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, arrow(frame("vector")), configuration=options)
    gone, log = [3, 4, 700, 701], tmp_path / "_delta_log"
    roaring = struct.pack("<IQIIIHHI4H", 1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16, *gone)
    marks = {"storageType": "i", "pathOrInlineDv": z85.encode(roaring).decode(), "sizeInBytes": 40, "cardinality": 4}
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    removed = {"path": added["path"], "dataChange": True}
    (log / f"{1:020}.json").write_text(lines([{"remove": removed}, {"add": added | {"deletionVector": marks}}]))
    np.testing.assert_array_equal(values(opened(tmp_path)), np.delete(X, gone, axis=0))


@pytest.mark.parametrize(("write", "mapping"), [("delta", "none"), ("delta", "name"), ("hive", None)])
def test_a_partition_column_gives_labels(opened, tmp_path, write, mapping):
    table = frame("columns").assign(kind=[kind.replace("cat", "a cat/50%") for kind in KINDS], year=2020 + LABELS)
    if write == "delta":
        options = {"delta.columnMapping.mode": mapping}
        deltalake.write_deltalake(tmp_path / "t", arrow(table), partition_by=["kind", "year"], configuration=options)
    else:
        table.to_parquet(tmp_path / "t", partition_cols=["kind", "year"])
    for column in ("kind", "year"):
        dataset = opened(tmp_path / "t", labels=column, ids="name")
        rows = [WORDS.index(word) for word in dataset.ids]
        np.testing.assert_array_equal(values(dataset), X[rows])
        assert dataset.labels.tolist() == table[column][rows].tolist()


def test_a_saved_data_set_is_read_without_its_caches(opened, tmp_path):
    FILES["saved"](frame("vector"), tmp_path / "saved")
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"name": "other"})
    assert any(path.name.startswith("cache") for path in (tmp_path / "saved").iterdir())
    np.testing.assert_array_equal(values(opened(tmp_path / "saved")), X)


def test_a_compressed_batch_beyond_the_budget_gets_a_warning(opened, tmp_path):
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(np.zeros(10**7, np.float32), 1000)})
    for compression, warned in (("lz4", True), ("uncompressed", False)):
        pa.feather.write_feather(table, tmp_path / "a.feather", compression=compression)
        assert ("batches of 40 MB" in str(opened(tmp_path / "a.feather", memory=2**26).warnings)) == warned


def test_splits_are_named(opened, tmp_path):
    splits = hugging_face(frame("vector")).train_test_split(200, shuffle=False)
    splits.save_to_disk(tmp_path / "both")
    with pytest.raises(InputError, match="train, test"):
        opened(splits)
    with pytest.raises(InputError, match=r"both/train, .*both/test"):
        opened(tmp_path / "both")
    np.testing.assert_array_equal(values(opened(tmp_path / "both/test")), X[-200:])


def test_json_lines_beside_other_shards_are_notes(opened, tmp_path, written):
    FILES["a.jsonl"](frame("vector"), written("", "shards/1.jsonl"))
    shutil.copy(tmp_path / "shards/1.jsonl", tmp_path / "shards/2.jsonl")
    assert opened(tmp_path / "shards").source.shape == (2400, 24)
    np.save(tmp_path / "shards/1.npy", X[:9])
    assert opened(tmp_path / "shards").summary["left_out"] == ["file 1.jsonl", "file 2.jsonl"]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_json_lines_whose_types_and_keys_change(opened, written):
    rows = [{"id": row, "meta": {"topic": KINDS[row]}, "v": [row, 0]} for row in range(3000)[: len(X)]]
    rows[1100] = {"v": [0.5, 1], "id": "last", "meta": {"topic": None, "more": 1}}
    dataset = opened(
        written("\ufeff" + lines(rows).replace("\n", "\r\n\r\n"), "a.jsonl"), labels="meta.topic", ids="id"
    )
    assert values(dataset)[[5, 1100]].tolist() == [[5, 0], [0.5, 1]]
    assert dataset.ids[[5, 1100]].tolist() == ["5", "last"]
    assert dataset.labels[[5, 1100]].tolist() == [KINDS[5], ""]
    late = [{"a": 0.5, "b": row / 7} | ({"v": [1, 2, 3]} if row > 900 else {}) for row in range(1000)]
    assert "the key v holds numbers" in refusal(opened, written(lines(late), "late.jsonl"))
    np.testing.assert_array_equal(values(opened(written(lines(X.tolist()), "bare.jsonl"))), X)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"v": [1, 2', "line 901, is not a whole JSON value"),
        ('{"w": [1, 2]}', r"line 901 \(row 900\), has a null vector"),
        ('{"v": [1, "x"]}', r"line 901 \(row 900\), holds 'x'"),
        ('{"v": [1, 2, 3]}', r"line 901 \(row 900\) has 3 values"),
    ],
)
def test_bad_json_lines_name_the_place(opened, written, bad, message):
    good = lines([{"v": [1, 2.5]}] * 900)
    with pytest.raises(InputError, match=message):
        opened(written(f"{good}{bad}\n{good}", "a.jsonl"))


@pytest.mark.parametrize("options", [{}, {"orient": "records"}, {"orient": "records", "indent": 1}])
def test_the_advice_for_one_json_document_works(opened, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    frame("vector").to_json("a.json", **options)
    with pytest.raises(InputError, match="one JSON document") as refusal:
        opened("a.json")
    eval(str(refusal.value).partition("Convert it: ")[2], {"pandas": pd})
    np.testing.assert_array_equal(values(opened("table.parquet")), X)


@pytest.mark.parametrize("sparse", [False, True])
def test_arff(opened, written, sparse):
    attributes = [(f"f {at}", "REAL") for at in range(24)] + [("name", "STRING"), ("class", ["cat", "dog", "fox"])]
    rows = [[*row, f"it's {name}", kind] for row, name, kind in zip(X.tolist(), WORDS, KINDS, strict=True)]
    data = [{at: value for at, value in enumerate(row) if value} for row in rows] if sparse else rows
    content = arff.dumps({"description": "notes", "relation": "a test", "attributes": attributes, "data": data})
    dataset = opened(written(content, "a.txt" if sparse else "a.arff"), labels="class", ids="name")
    np.testing.assert_array_equal(values(dataset), X)
    assert (dataset.labels.tolist(), dataset.ids[3]) == (KINDS, "it's w3")


def test_arff_details(opened, written):
    head = (
        "@RELATION\tx\n@ATTRIBUTE\ta\tINTEGER\n@attribute t date 'yyyy-MM-dd'\n@attribute class{p,q}\n@DATA\n% note\n"
    )
    dataset = opened(written(head + "1.5\t2024-01-05 p\n2, ?, ?\n", "a.arff"), labels="class")
    assert (values(dataset).tolist(), dataset.labels.tolist()) == ([[1.5], [2]], ["p", ""])
    for row, message in (("?,?,p", r"line 8 \(row 1\), column a, has a missing"), ("1,?", "line 8, is not valid ARFF")):
        with pytest.raises(InputError, match=message):
            opened(written(f"{head}1,?,p\n{row}\n", "a.arff"))


def test_libsvm_with_several_labels(opened, tmp_path):
    rows, classes = X[:50] * (np.arange(50) != 9)[:, None], (X[:50, :3] > 0) * (np.arange(50) % 9 > 0)[:, None]
    dump_svmlight_file(rows, sp.csr_matrix(classes), str(tmp_path / "a.txt"), multilabel=True)
    dataset = opened(tmp_path / "a.txt")
    np.testing.assert_array_equal(values(dataset), rows)
    assert dataset.labels.tolist() == [",".join(map(str, np.flatnonzero(row))) for row in classes]
    assert "each set of them counts as one class" in dataset.warnings[0]


@pytest.mark.parametrize("flaw", ['5" disk', "blank", "padded", "none"])
def test_both_csv_parsers_agree_across_blocks(opened, written, flaw):
    table = writers.frame().assign(name=[f'{word},\n"x"' if row % 3 else word for row, word in enumerate(WORDS)])
    change = {'5" disk': 'w900 5" disk\n', "blank": "w900\n" + "," * 24 + "\n", "padded": ' "w900"\n'}
    dataset = opened(written(table.to_csv(index=False).replace("w900\n", change.get(flaw, "w900\n"))), ids="name")
    np.testing.assert_array_equal(values(dataset), X)
    assert [name.removesuffix(' 5" disk') for name in dataset.ids] == table.name.tolist()
