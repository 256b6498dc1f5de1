"""Which columns of a table are the matrix: nothing that could hold the vectors is left out in silence."""

import base64
import hashlib
import json
import pickle
import re
import shlex
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from dhub.errors import InputError
from tests.inputs.conftest import refusal, values

_rng = np.random.default_rng(0)
#: Short in every spelling, and exact in float32.
X = (_rng.integers(-400, 400, (60, 24)) * (_rng.random((60, 24)) < 0.8) / 16).astype(np.float32)
TOKENS = _rng.integers(5, 400, len(X))
NOTES = [f'note {row}, "quoted"\nover two lines' for row in range(len(X))]


def joined(row, mark):
    return mark.join(map(str, row.tolist()))


def pgvector_sparse(row):
    return "{" + ",".join(f"{at + 1}:{row[at]}" for at in np.flatnonzero(row)) + "}/24"


def spark_text(row):
    filled = np.flatnonzero(row)
    return f"[{joined(row, ',')}]" if row[0] > 0 else f"(24,[{joined(filled, ',')}],[{joined(row[filled], ',')}])"


SPELLINGS = {
    "JSON": lambda row: json.dumps(row.tolist()),
    "JSON over lines": lambda row: json.dumps(row.tolist(), indent=2),
    "JSON of strings": lambda row: json.dumps(list(map(str, row))),
    "JSON object": lambda row: json.dumps({"values": row.tolist()}),
    "tuple": lambda row: str(tuple(row.tolist())),
    "list of NumPy's scalars": lambda row: str(list(row)),
    "NumPy's str": str,
    "NumPy's repr": repr,
    "batch of one": lambda row: str([row.tolist()]),
    "NumPy's batch of one": lambda row: repr(row[None]),
    "tensor": lambda row: f"tensor([{joined(row, ', ')}], device='cuda:0')",
    "R": lambda row: f"c({joined(row, ', ')})",
    "pgvector": lambda row: f"[{joined(row, ',')}]",
    "pgvector, sparse": pgvector_sparse,
    "Postgres": lambda row: "{" + joined(row, ",") + "}",
    "Spark": spark_text,
    "commas": lambda row: joined(row, ","),
    "spaces": lambda row: joined(row, " "),
    "semicolons": lambda row: joined(row, ";"),
    "pipes": lambda row: joined(row, "|"),
}
UNREAD = {
    "base64": lambda row: base64.b64encode(row.tobytes()).decode(),
    "base64 of bytes": lambda row: base64.b64encode(np.tile(row, 2).astype(np.int8).tobytes()).decode(),
    "base85": lambda row: base64.b85encode(row.astype(float).tobytes() * 2).decode(),
    "hex": lambda row: row.tobytes().hex(),
    "Postgres' bytea": lambda row: "\\x" + row.tobytes().hex(),
    "printed bytes": lambda row: str(row.tobytes()),
    "dictionary": lambda row: json.dumps({f"d{at}": value for at, value in enumerate(row.tolist())}),
    "wrapped": lambda row: json.dumps({"model": "m", "values": row.tolist()}),
    "two vectors": lambda row: str(row.reshape(2, -1).tolist()),
    "slashes": lambda row: joined(row, "/"),
    "XML": lambda row: "".join(f"<v>{value}</v>" for value in row),
    "decimal commas": lambda row: joined(row, " ").replace(".", ","),
}


def saved(frame, container, folder):
    path = folder / f"table.{container}"
    if container == "parquet":
        frame.to_parquet(path)
    elif container == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif container != "frame":
        frame.to_csv(path, sep="\t" if container == "tsv" else ",", index=container == "csv")
    return frame if container == "frame" else path


def table_with(cells):
    return pd.DataFrame({"text": NOTES, "n_tokens": TOKENS, "stuff": cells})


@pytest.mark.parametrize("container", ["csv", "tsv", "parquet", "frame"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_vector_in_a_cell_is_read(opened, tmp_path, spelling, container):
    dataset = opened(saved(table_with(list(map(SPELLINGS[spelling], X))), container, tmp_path))
    np.testing.assert_array_equal(values(dataset), X)
    assert (dataset.summary["key"], dataset.summary["left_out"][-2:]) == ("stuff", ["text", "n_tokens"])
    assert not dataset.warnings


@pytest.mark.parametrize("container", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("spelling", UNREAD)
def test_a_spelling_that_is_not_read_is_refused_by_name(opened, tmp_path, spelling, container):
    table = saved(table_with(list(map(UNREAD[spelling], X))), container, tmp_path)
    with pytest.raises(InputError, match=r"Column stuff .* --drop stuff"):
        opened(table)
    np.testing.assert_array_equal(values(opened(table, drop="stuff"))[:, 0], TOKENS)


@pytest.mark.parametrize("encode", [np.ndarray.tobytes, UNREAD["base64"]])
def test_the_advice_for_encoded_vectors_works(opened, encode):
    table = table_with(list(map(encode, X)))
    with pytest.raises(InputError) as refusal:
        opened(table)
    lines = re.findall(r"(numpy\S+ \S+) for (\w+)", str(refusal.value))
    (line,) = (line for line, kind in lines if (kind == "bytes") == isinstance(table.stuff[0], bytes))
    table["stuff"] = [eval(line, {"numpy": np, "base64": base64, "cell": cell}) for cell in table.stuff]
    np.testing.assert_array_equal(values(opened(table)), X)


@pytest.mark.parametrize("container", ["jsonl", "parquet"])
@pytest.mark.parametrize(("wrapper", "spell"), [("element", float), ("$numberDouble", str), ("N", str)])
def test_values_that_a_database_wraps_one_by_one(opened, tmp_path, container, wrapper, spell):
    table = table_with([[{wrapper: spell(value)} for value in row] for row in X.tolist()])
    np.testing.assert_array_equal(values(opened(saved(table, container, tmp_path), memory=2**16)), X)


@pytest.mark.parametrize("container", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("width", [16, 24])
def test_strings_of_bits(opened, tmp_path, container, width):
    cells = ["".join(map(str, row)) for row in (X[:, :width] > 0).astype(int)]
    np.testing.assert_array_equal(values(opened(saved(table_with(cells), container, tmp_path))), X[:, :width] > 0)


def test_token_ids_are_not_taken_for_the_vectors(opened):
    table = pd.DataFrame({"input_ids": list(np.tile(TOKENS[:, None], 32)), "embedding": list(X)})
    np.testing.assert_array_equal(values(opened(table)), X)
    with pytest.raises(InputError, match="Column embedding"):
        opened(table.assign(embedding=[row.tobytes() for row in X]))


@pytest.mark.parametrize(("width", "key"), [(24, None), (8, "stuff")])
def test_packed_bits_in_a_column_of_bytes(opened, width, key):
    bits = np.random.default_rng(0).random((len(X), 8 * width)) < 0.5
    table = table_with([row.tobytes() for row in np.packbits(bits, axis=1)])
    np.testing.assert_array_equal(values(opened(table, packed=True, key=key)), bits)
    with pytest.raises(InputError, match="stuff"):
        opened(table, key=key)


@pytest.mark.parametrize(
    ("head", "line"),
    [("", "[{commas}]"), ("", "doc{row},[{commas}]"), ("60 24\n", "{spaces}")],
    ids=["lists", "ids", "size"],
)
def test_lines_as_a_script_prints_them(opened, written, head, line):
    rows = X.astype(float) + 0.001 * np.eye(*X.shape)  # "1.001," could be a number with a decimal comma
    rows[:, 3] = np.round(1.304 + np.arange(len(X)) % 7, 3)
    lines = (line.format(row=at, commas=joined(row, ", "), spaces=joined(row, " ")) for at, row in enumerate(rows))
    np.testing.assert_array_equal(values(opened(written(head + "\n".join(lines), "out.txt"))), rows)


def test_a_value_that_sticks_to_the_id_is_not_lost(opened, written):
    rows = np.round(X.astype(float) / 100 + 0.00011, 5)
    path = written("".join(f"doc{at}: {joined(row, ', ')}\n" for at, row in enumerate(rows)), "out.txt")
    with pytest.raises(InputError, match=r"Column 0 .* joined to other text.*--separator"):
        opened(path)
    np.testing.assert_array_equal(values(opened(path, separator=":")), rows)
    with pytest.raises(InputError, match=r"column 1, holds '\{"):
        opened(written("".join(f"doc,{{{joined(row, ',')}}}\n" for row in rows)))


@pytest.mark.parametrize("header", ["", "label\n"])
def test_a_file_of_labels_may_start_and_end_with_a_gap(opened, written, header):
    labels = ["" if row in (0, 7, 59) else "ab"[row % 2] for row in range(60)]
    path = written(header + "".join(f"{label}\n" for label in labels), "labels.txt")
    assert opened(X, labels=path).labels.tolist() == labels


def test_a_second_header_of_numbers_is_no_row(opened, written):
    rows = X.astype(float) + 0.01
    path = written(pd.DataFrame(rows, columns=pd.MultiIndex.from_product([["a", "b"], range(12)])).to_csv())
    with pytest.raises(InputError, match=r"second header.*--header 2"):
        opened(path)
    np.testing.assert_array_equal(values(opened(path, header=2)), rows)


def test_a_time_or_a_table_in_long_form_is_noticed(opened):
    assert "like an id or a time" in refusal(opened, pd.DataFrame(np.c_[1.7e9 + 1.37 * np.arange(len(X)), X]))
    long = pd.DataFrame({"dim": np.tile(np.arange(24), len(X)), "value": X.ravel()})
    assert "one value of a vector" in refusal(opened, long)


SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def spark(sparse):
    def cell(at, row):
        filled = np.flatnonzero(row)
        return {"type": 0, "size": 24, "indices": filled, "values": row[filled].tolist()} if sparse(at) else None

    return pa.array([cell(at, row) or {"type": 1, "values": row.tolist()} for at, row in enumerate(X)], SPARK)


NESTED = {
    "list view": lambda: pa.array(X.tolist(), pa.list_view(pa.float32())),
    "large list view": lambda: pa.array(X.tolist(), pa.large_list_view(pa.float32())),
    "half": lambda: pa.FixedSizeListArray.from_arrays(X.astype(np.float16).ravel(), 24),
    "decimal": lambda: pa.array(X.tolist()).cast(pa.list_(pa.decimal128(12, 4))),
    "tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "batch of one": lambda: pa.array(X[:, None].tolist()),
    "list of text": lambda: pa.array(X.astype(str).tolist()),
    "dictionary of text": lambda: pa.array(map(str, X.tolist())).dictionary_encode(),
    "string view": lambda: pa.array(map(str, X.tolist()), pa.string_view()),
    "Spark, dense": lambda: spark(lambda at: False),
    "Spark, sparse": lambda: spark(lambda at: True),
    "Spark, mixed": lambda: spark(lambda at: at % 3),
    "struct": lambda: pa.array({"model": "m", "vector": row} for row in X.tolist()),
    "an API's answer": lambda: pa.array({"data": [{"index": 0, "embedding": row}]} for row in X.tolist()),
}


@pytest.mark.parametrize("kind", NESTED)
def test_arrow_types_that_hold_vectors(opened, tmp_path, kind):
    table = pa.table({"rating": TOKENS / 7, "stuff": NESTED[kind]()})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=25)
    for dataset in (opened(table.slice(0)), opened(tmp_path / "a.parquet")):
        np.testing.assert_array_equal(values(dataset), X)
        assert dataset.summary["sparse"] == (kind in ("Spark, sparse", "Spark, mixed"))


@pytest.mark.parametrize(
    "cells",
    [
        pa.array(map(np.ndarray.tobytes, X)),
        pa.array(map(np.ndarray.tobytes, X), pa.binary(96)),
        pa.array(map(pickle.dumps, X)),
        pa.array(X.reshape(60, 3, 8).tolist()),
        pa.array([list(enumerate(row)) for row in X.tolist()], pa.map_(pa.int32(), pa.float64())),
        pa.array([[{"at": at, "value": value} for at, value in enumerate(row)] for row in X.tolist()]),
        pa.array({"indices": list(range(24)), "values": row} for row in X.tolist()),
    ],
    ids=lambda cells: str(cells.type),
)
def test_arrow_types_that_are_not_read(opened, tmp_path, cells):
    pq.write_table(pa.table({"rating": TOKENS / 7, "stuff": cells}), tmp_path / "a.parquet")
    for key in (None, "stuff"):
        with pytest.raises(InputError, match=r"Column stuff of .*a\.parquet holds values of type"):
            opened(tmp_path / "a.parquet", key=key)
    pq.write_table(pa.table({"vector": list(X), "stuff": cells}), tmp_path / "a.parquet")
    assert "--drop stuff" in refusal(opened, tmp_path / "a.parquet")
    assert not opened(tmp_path / "a.parquet", key="vector").warnings


@pytest.mark.parametrize("cell", [lambda row: row[None], lambda row: sp.csr_array(row[None]), pd.Series, tuple])
def test_objects_in_a_data_frame(opened, cell):
    cells = np.empty(len(X), object)
    for at, row in enumerate(X):
        cells[at] = cell(row)
    np.testing.assert_array_equal(values(opened(table_with(cells))), X)


def test_sparks_dense_vectors_after_a_trip_through_pandas(opened):
    np.testing.assert_array_equal(values(opened(pa.table({"v": spark(lambda at: False)}).to_pandas())), X)


@pytest.mark.parametrize("mark", [" ", ","])
def test_whole_numbers_of_three_digits_are_not_one_long_number(opened, tmp_path, mark):
    pixels = _rng.integers(100, 255, X.shape)
    path = saved(table_with([joined(row, mark) for row in pixels]), "csv", tmp_path)
    np.testing.assert_array_equal(values(opened(path)), pixels)


@pytest.mark.parametrize(("cell", "message"), [(np.ndarray.tobytes, "Column stuff"), (str, "row 0, has a null vector")])
def test_vectors_that_start_late_are_noticed(opened, tmp_path, cell, message):
    with pytest.raises(InputError, match=message):
        opened(saved(table_with([None] * 40 + list(map(cell, X[40:]))), "parquet", tmp_path))


def test_one_feature_beside_long_text_stops(opened):
    table = table_with([hashlib.sha256(row).hexdigest() for row in X])
    assert "only one feature, n_tokens" in refusal(opened, table)
    assert not opened(table, keep="n_tokens").warnings


def test_pandas_own_types_are_no_features(opened):
    table = embedding().assign(bin=pd.cut(X[:, 0], 3), year=pd.Period("2020"), code=pd.Categorical(TOKENS))
    assert opened(table).summary["left_out"] == ["bin", "year", "code"]


HARMLESS = {
    "prose": lambda row: f"In {1900 + row}, 3.5% of the 1,200 people asked gave 4.5 of 5 stars, as on page 12 of 300.",
    "uuid": lambda row: str(uuid.uuid5(uuid.NAMESPACE_DNS, str(row))),
    "sha": lambda row: hashlib.sha256(bytes(row)).hexdigest(),
    "time": lambda row: f"2024-01-05 10:11:{row:02}.123456+01:00",
    "address": lambda row: f"192.168.{row}.1",
    "telephone": lambda row: f"030 55 {row} 12",
    "url": lambda row: f"https://example.org/2024/01/{row}/a-long-title-of-many-words-and-more?page=2",
    "path": lambda row: f"images/train/n01440764/ILSVRC2012_val_{row:08}_of_the_first_batch.JPEG",
    "version": lambda row: f"1.{row}.3",
    "embedding_model": lambda row: "sentence-transformers/all-MiniLM-L6-v2",
    "tags": lambda row: "['cat', 'dog']",
}


@pytest.mark.parametrize("container", ["csv", "parquet", "jsonl"])
def test_ordinary_text_is_left_out_without_fuss(opened, tmp_path, container):
    texts = {name: list(map(make, range(len(X)))) for name, make in HARMLESS.items()}
    dataset = opened(saved(pd.DataFrame({"a": X[:, 0], "b": X[:, 1], **texts}), container, tmp_path))
    np.testing.assert_array_equal(values(dataset), X[:, :2])
    assert not dataset.warnings


@pytest.mark.parametrize(
    "content",
    [
        "item;vector\n" + "".join(f"{at};{joined(row, '|')}\n" for at, row in enumerate(X)),
        "".join(f"w{at};{joined(row, '|')}\n" for at, row in enumerate(X)),
        "".join(f"w{at}\t{joined(row, ',')}\n" for at, row in enumerate(X)),
        "".join(f"w{at},{joined(row, ' ')}\n" for at, row in enumerate(X)),
        "".join(f"{at}\t[{joined(row, ',')}]\n" for at, row in enumerate(X)),
        "".join(f"w{at} {joined(row, ',')}\n" for at, row in enumerate(X)),
        "".join(f"item {at},{joined(row, ',')}\n" for at, row in enumerate(X)),
        "".join(f"{row.tolist()}\n" for row in X),
        "".join(f"[{joined(row, ' ')}]\n" for row in X),
        "name,embedding\n" + "".join(f"w{at},{row.tolist()}\n" for at, row in enumerate(X)),
        "Export of May\n\n" + table_with(X.tolist()).to_csv(sep=";", index=False).replace("\n", "\r\n"),
        pd.DataFrame({"embedding": list(X)}).to_csv(index=False),
        pd.DataFrame({"embedding": X.tolist()}).to_csv(index=False, header=False),
        table_with(X.tolist()).to_csv(index=False) + ",,\n,,\n",
    ],
    ids=lambda content: content[:24],
)
def test_the_separator_does_not_cut_vectors_up(opened, written, content):
    np.testing.assert_array_equal(values(opened(written(content))), X)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.1 0.2 ... 0.3]", r'line 42 \(row 40\), has "\.\.\." in stuff: the vector was shortened'),
        ("[0.1, 0.2, 0.", r"line 42 \(row 40\), .* cut off"),
        ("[0.1 0.2]", r"ragged: line 42 \(row 40\) has 2 values and row 0 has 24"),
        ("", r"line 42 \(row 40\), has a null vector"),
        (str([0.5] * 23 + [None]).replace(",", ""), r"line 42 \(row 40\), has a missing value"),
        (str([0.5] * 23 + [np.inf]).replace(",", ""), r"line 42 \(row 40\), holds 'inf'"),
    ],
)
def test_a_bad_vector_names_its_line(opened, tmp_path, cell, message):
    cells = [f"[{joined(row, ' ')}]" for row in X]
    cells[40] = cell
    with pytest.raises(InputError, match=message):
        opened(saved(pd.DataFrame({"n": TOKENS, "stuff": cells}), "csv", tmp_path))


def test_vectors_that_numpy_shortened_are_refused(opened, tmp_path):
    with pytest.raises(InputError, match=r"line 2 .* shortened"):
        opened(saved(table_with(list(np.tile(X, 64))), "csv", tmp_path))


@pytest.mark.parametrize("container", ["csv", "tsv"])
def test_a_vector_may_be_wrapped_over_hundreds_of_lines(opened, tmp_path, container):
    wide = np.tile(X[:4], 41) / 1024
    path = saved(pd.DataFrame({"v": list(wide), "n": TOKENS[:4]}), container, tmp_path)
    np.testing.assert_allclose(values(opened(path)), wide, atol=1e-7)


def test_a_vector_may_be_longer_than_the_csv_modules_limit(opened, tmp_path):
    wide = np.tile(X[:3], 1200)
    np.testing.assert_array_equal(values(opened(saved(pd.DataFrame({"v": wide.tolist()}), "csv", tmp_path))), wide)


def embedding():
    return pd.DataFrame(X).add_prefix("emb_")


def test_a_short_list_does_not_displace_the_columns(opened):
    table = embedding().assign(box=[[1, 2, 3, 4]] * len(X))
    with pytest.raises(InputError, match=r"--drop box .* --key box"):
        opened(table)
    np.testing.assert_array_equal(values(opened(table, drop="box")), X)
    dataset = opened(embedding().assign(place="(48.1, 11.5)"))
    np.testing.assert_array_equal(values(dataset), X)
    assert dataset.summary["left_out"] == ["place"]


@pytest.mark.parametrize("labelled", [{}, {"label": TOKENS % 3}])
def test_an_odd_column_stops_with_flags_that_work(opened, labelled):
    table = embedding().assign(**{"gc content": TOKENS / 400}, **labelled)
    (name,) = shlex.split(re.search(r"--drop (.*), or", refusal(opened, table))[1])
    np.testing.assert_array_equal(values(dropped := opened(table, drop=name)), X)
    assert not dropped.warnings
    assert not opened(table, keep=name).warnings


@pytest.mark.parametrize("place", [0, 7, 16])
@pytest.mark.parametrize("header", [False, "V"])
@pytest.mark.parametrize("ids", [100_001 + np.arange(400), np.cumsum(_rng.integers(1, 4, 400))], ids=["1", "gaps"])
def test_an_id_is_refused_wherever_it_stands(opened, written, place, header, ids):
    counts = _rng.integers(0, 40, (400, 16))
    table = pd.DataFrame(np.insert(counts, place, ids, axis=1)).add_prefix(header or "")
    path = written(table.to_csv(header=bool(header), index=False))
    with pytest.raises(InputError, match=f"Column {header or ''}{place} .* like an i"):
        opened(path)
    np.testing.assert_array_equal(values(opened(path, drop=place)), counts)


def test_whole_numbers_in_the_middle_do_not_pass_in_silence(opened, written):
    table = pd.DataFrame(X[:, :6] + 0.01)
    table.insert(3, "kind", TOKENS % 3)
    assert "--drop 3" in refusal(opened, written(table.to_csv(header=False, index=False)))
    assert opened(table.set_axis([*"abc", "rooms", *"def"], axis=1)).source.shape[1] == 7
    counts = np.insert(_rng.integers(0, 40, (400, 16)), 5, _rng.permutation(400) * 7, axis=1)
    assert "--drop 5" in refusal(opened, written(pd.DataFrame(counts).to_csv(header=False, index=False)))


def test_numbers_saved_as_text_in_a_typed_table(opened, tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1].astype(str), "postcode": TOKENS.astype(str)})
    path = saved(table, "parquet", tmp_path)
    assert "--drop postcode" in refusal(opened, path)
    np.testing.assert_array_equal(values(opened(path, drop="postcode")), X[:, :2])
    np.testing.assert_array_equal(values(opened(path, keep="postcode"))[:, 2], TOKENS)
