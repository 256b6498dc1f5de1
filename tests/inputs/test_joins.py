"""Ids and feature names: what an input carries, and how a second input is joined to it."""

import json

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray
from scipy.spatial.distance import cdist

import dhub
from dhub.storage import texts
from dhub.storage.inputs import open_dataset
from dhub.storage.inputs.ids import keys_of
from tests.inputs.conftest import refusal, values
from tests.pipelines.commands import run_json

RNG = np.random.default_rng(0)
N = 120
X, LABELS, ORDER = RNG.normal(size=(N, 12)), RNG.integers(0, 3, N), RNG.permutation(N)
IDS, GENES = np.array([f"d{row}" for row in range(N)]), np.array([f"g{at}" for at in range(12)])
ANSWERS = RNG.choice(N - 1, 20, replace=False)
Q, ASKS = X[ANSWERS] + 0.05 * RNG.normal(size=(20, 12)), np.array([f"q{row}" for row in range(20)])
LISTS, OWN = np.argsort(cdist(Q, X))[:, :10], np.argsort(cdist(X, X))[:, :11]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(ids=IDS, rows=X, name="id"):
    return pd.DataFrame({name: ids, "vector": list(rows)})


def cells(rows=X, ids=IDS, genes=GENES):
    return anndata.AnnData(rows, pd.DataFrame(index=ids), pd.DataFrame(index=genes))


def test_keys_are_equal_just_where_ids_are(monkeypatch):
    ids = np.array(
        ["7", "-3", "007", "", "é", "a" * 8, "a" * 9, "ab" * 9000, "a" * 8 + "b" * 8, "b" * 8 + "a" * 8], object
    )
    keys = keys_of(ids)
    assert len(set(keys)) == len(ids)
    assert [keys_of(ids[at : at + 1])[0] for at in range(len(ids))] == keys.tolist()
    assert keys_of(np.array([7.0, -3])).tolist() == keys[:2].tolist()
    assert keys_of(np.array([2**63 + 1], np.uint64)) == keys_of(np.array([str(2**63 + 1)], object))
    monkeypatch.setattr(texts, "HELD_BYTES", 10)
    assert keys_of(texts.TextSpool(ids).finish()).tolist() == keys.tolist()


def written(frame, path, **options):
    frame.to_parquet(path) if path.endswith("parquet") else frame.to_csv(path, **options)
    return path


def netcdf():
    xarray.DataArray(X, {"doc": IDS, "gene": GENES}, name="v").to_netcdf("x.nc")
    return "x.nc"


CARRIERS = {
    "id": table,
    "_id": lambda: table(name="_id"),
    "index": lambda: pd.DataFrame(X, IDS),
    "Dask": lambda: dd.from_pandas(pd.DataFrame(X, IDS), 3, sort=False),
    "CSV's index": lambda: written(pd.DataFrame(X, IDS).add_prefix("v"), "x.csv"),
    "Parquet's index": lambda: written(pd.DataFrame(X, IDS).add_prefix("v"), "x.parquet"),
    "AnnData": cells,
    "xarray": lambda: xarray.DataArray(X, {"doc": IDS, "gene": GENES}),
    "xarray on Dask": lambda: xarray.DataArray(X, {"doc": IDS, "gene": GENES}).chunk(50),
    "netCDF": netcdf,
    "loaded": lambda: dhub.load(written(table(), "x.parquet")),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_an_input_carries_its_ids(opened, carrier):
    dataset = opened(CARRIERS[carrier](), labels=pd.Series(LABELS, IDS).iloc[ORDER])
    np.testing.assert_allclose(values(dataset), X)
    assert (list(dataset.ids), dataset.labels.tolist()) == (IDS.tolist(), LABELS.tolist())
    assert dataset.joins[0].endswith("by id, in another order")


def as_json(frame):
    with open("y.json", "w") as file:
        json.dump(dict(zip(frame.id, frame.label.tolist(), strict=True)), file)
    return "y.json"


SIDES = {
    "CSV": lambda y: written(y, "y.csv", index=False),
    "no header": lambda y: written(y, "y.csv", index=False, header=False),
    "other names": lambda y: written(y.set_axis(["barcode", "cell type"], axis=1), "y.tsv", sep="\t", index=False),
    "a stale index": lambda y: written(y, "y.parquet"),
    "index": lambda y: written(y.set_index("id").rename_axis(None), "y.csv"),
    "spaces": lambda y: written(y, "y.txt", sep=" ", index=False, header=False),
    "id last": lambda y: written(y[["label", "id"]].iloc[1:], "y.csv", index=False, header=False),
    "frame": lambda y: y,
    "dict": lambda y: dict(zip(y.id, y.label, strict=True)),
    "JSON": as_json,
}


@pytest.mark.parametrize("side", SIDES)
def test_labels_are_joined_by_id_and_may_have_further_rows(opened, side):
    labels = pd.DataFrame({"id": [*IDS, "more"], "label": [*LABELS, 9]}).iloc[[N, *ORDER]]
    assert opened(table(), labels=SIDES[side](labels)).labels.tolist() == LABELS.tolist()


def test_a_column_that_both_tables_have_joins_them(opened):
    labels = pd.DataFrame({"doc_id": np.arange(N) * 7, "label": LABELS}).iloc[ORDER].reset_index(drop=True)
    dataset = opened(table(np.arange(N) * 7, name="doc_id"), labels=labels)
    assert (dataset.labels.tolist(), dataset.ids) == (LABELS.tolist(), None)


@pytest.mark.parametrize("name", ["title", "id"])
def test_a_column_of_distinct_texts_joins_a_table_without_ids(opened, name):
    labels = written(pd.DataFrame({name: IDS, "label": LABELS}).iloc[ORDER], "y.csv", index=False)
    assert opened(table(name="title"), labels=labels).labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(("header", "kind"), [(True, int), (False, int), (True, float)])
def test_a_first_column_of_numbers_that_are_the_ids(opened, header, kind):
    labels = pd.DataFrame({"key": (3 * np.arange(N) + 1).astype(kind), "label": LABELS}).iloc[ORDER]
    path = written(labels, "y.csv", index=False, header=header)
    assert opened(table(3 * np.arange(N) + 1), labels=path).labels.tolist() == LABELS.tolist()


def test_a_frame_and_its_own_column_stay_together_whatever_its_ids(opened):
    frame = table(np.arange(N) + 1).assign(label=LABELS).iloc[ORDER]
    assert opened(frame, labels=frame.label).labels.tolist() == LABELS[ORDER].tolist()


def test_ids_and_labels_from_one_frame_stay_together(opened):
    frame = table().assign(label=LABELS).iloc[ORDER]
    assert opened(X, ids=frame.id, labels=frame.label).labels.tolist() == LABELS[ORDER].tolist()


def test_queries_from_a_wider_model_are_not_cut_to_size():
    wide = pd.DataFrame(X).add_prefix("emb_")
    assert "have 12 features, and X has 8" in refusal(dhub.knn, wide.iloc[:, :8], queries=wide)


def test_ids_that_match_in_part_or_repeat_stop(opened):
    labels = pd.Series(LABELS, [*IDS[:-2], "x", "y"])
    assert "lacks 2 of the 120 ids of the DataFrame, such as 'd118'" in refusal(opened, table(), labels=labels)
    assert opened(table(), labels=labels, join="position").labels.tolist() == LABELS.tolist()
    twice = pd.DataFrame({"id": [*IDS[:-1], "d5"], "label": LABELS})
    assert "1 id(s) repeat, such as 'd5'" in refusal(opened, table(), labels=twice)
    assert "repeat" in refusal(opened, table(twice.id), labels=pd.Series(LABELS, IDS))
    assert opened(table(twice.id)).ids is None


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_matrix])
def test_an_embedding_is_joined_a_band_at_a_time(opened, kind):
    other = cells(kind(X[ORDER]), IDS[ORDER])
    joined = open_dataset(other, beside=opened(table()), scratch=lambda: "joined", memory=2**13)
    np.testing.assert_array_equal(values(joined), X)


def test_a_matrix_of_distances_has_its_rows_and_columns_joined():
    distances = pd.DataFrame(cdist(X, X), IDS, IDS)
    found = dhub.knn(distances.iloc[:, ORDER], metric="precomputed")
    np.testing.assert_array_equal(found.indices, OWN[:, 1:])
    result = dhub.distortion(table(), distances.iloc[ORDER, ::-1], embedding_metric="precomputed", measures="sigma")
    assert result.sigma < 1e-9


def test_features_are_joined_by_name_also_from_a_converted_store():
    cells().write_h5ad("atlas.h5ad")
    run_json("convert", "atlas.h5ad", "atlas.zarr")
    queries = cells(sp.csr_matrix(np.c_[Q, Q[:, :1]][:, ::-1]), ASKS, [*GENES, "more"][::-1])
    for atlas in ("atlas.h5ad", "atlas.zarr"):
        graph = dhub.knn(atlas, queries=queries)
        np.testing.assert_array_equal(graph.indices, LISTS)
        assert "by name, without 1 further features" in repr(graph)
    assert "lacks 1 of the 12 feature names" in refusal(dhub.knn, cells(), queries=queries[:, :12])


@pytest.mark.parametrize("ids", [IDS, np.arange(N) + 1, ORDER, ORDER + 2**62, -ORDER - 5], ids=lambda ids: str(ids[0]))
def test_lists_may_hold_ids_or_rows_and_name_their_queries(ids):
    for lists in (ids[LISTS], LISTS):
        found = pd.DataFrame({"id": ASKS, "hits": lists.tolist()}).iloc[::-1]
        assert dhub.recall(table(ids), found, queries=table(ASKS, Q)).recall == 1
        np.save("found.npy", lists)
        for given in (lists, "found.npy"):
            assert dhub.recall(table(ids), given, queries=Q).recall == 1
    own = pd.DataFrame({"id": ids, "hits": ids[OWN].tolist()}).iloc[ORDER]
    assert dhub.hubness(own, self_join=True).skewness == pytest.approx(dhub.hubness(OWN[:, 1:]).skewness)


def test_an_export_holds_ids_and_an_earlier_result_is_joined_by_them():
    graph = dhub.knn(table(), queries=table(ASKS, Q))
    graph.export("truth.parquet")
    assert np.array_equal(np.stack(pd.read_parquet("truth.parquet").neighbors_id), IDS[LISTS])
    for found in (graph, "truth.parquet"):
        assert dhub.recall(table().iloc[ORDER], found, queries=table(ASKS, Q).iloc[::-1]).recall == 1


def test_lists_that_count_from_one_or_are_short():
    assert "--first-index 1" in refusal(dhub.hubness, OWN + 1)
    assert "--first-index 1" in refusal(dhub.hubness, OWN + 1, n_corpus=N + 1)
    assert dhub.hubness(OWN + 1, first_index=1, self_join=True).skewness == dhub.hubness(OWN[:, 1:]).skewness
    assert dhub.recall(X, LISTS + 1, queries=Q, found_first_index=1).recall == 1
    assert dhub.recall(X, [row[: 10 - at % 2 * 4] for at, row in enumerate(LISTS.tolist())], queries=Q).recall == 0.8
    assert "write -1" in refusal(dhub.recall, X, np.where(np.arange(10) > 7, N, LISTS), queries=Q)


def ndcg(*arguments, **options):
    return dhub.evaluate(*arguments, **options).scores["ndcg@10"]


def test_numbers_in_judgements_are_ids_or_rows_or_a_stop():
    corpus = table(np.arange(N) + 1)
    assert ndcg(corpus, table(ASKS, Q), dict(zip(ASKS, ANSWERS + 1, strict=True))) == 1
    assert ndcg(table(), Q, dict(enumerate(ANSWERS))) == 1
    assert "--join id" in refusal(ndcg, corpus, Q, ANSWERS + 1)
    assert ndcg(corpus, Q, ANSWERS + 1, join="id") == ndcg(corpus, Q, ANSWERS, join="position") == 1
    assert ndcg(table(), table(ASKS, Q), pd.Series(IDS[ANSWERS], ASKS).iloc[::-1]) == 1


def test_a_query_does_not_find_the_document_with_its_own_id():
    rows = np.vstack([X, Q])
    for ids, asks in ((IDS, ASKS), (np.arange(N), N + np.arange(20))):
        qrels = dict(zip(asks, ids[ANSWERS], strict=True))
        assert ndcg(table([*ids, *asks], rows), table(asks, Q), qrels) == 1
        assert ndcg(table([*ids, *asks], rows), table(asks, Q), dict(zip(asks, asks, strict=True))) == 1
    # The same numbers for other vectors are other rows, which stay in the way.
    second = {int(answer): int(row[1]) for answer, row in zip(ANSWERS, LISTS, strict=True)}
    assert ndcg(table(np.arange(N)), table(ANSWERS, Q), second, join="id") == pytest.approx(1 / np.log2(3))


@pytest.mark.parametrize(
    "content",
    ['q0 0 "Heroes"_(album) 1\n', 'qid\tdocno\tscore\tlabel\nq0\t"Heroes"_(album)\t0.1\t1\nq0\tb\t0.9\t0\n'],
)
def test_judgements_keep_quotes_and_prefer_a_label_to_a_score(tmp_path, content):
    (tmp_path / "qrels.txt").write_text(content)
    result = dhub.evaluate([0, 5], [1], "qrels.txt", k=2, ids=['"Heroes"_(album)', "b"], query_ids=["q0"])
    assert result.scores["recall@1"] == 1


def test_a_shuffled_index_against_a_plain_one_stops_until_it_is_settled():
    frame, labels = pd.DataFrame(X).iloc[ORDER], pd.Series(LABELS)
    frame.to_csv("x.csv"), labels.to_csv("y.csv", header=["label"])
    for data, side in ((frame, labels), ("x.csv", "y.csv")):
        with pytest.raises(dhub.DhubError, match="--join id"):
            dhub.audit(data, labels=side)
        for way, expected in (("id", LABELS[ORDER]), ("position", LABELS)):
            right = dhub.audit(X[ORDER], labels=expected).hubness.bad_hubness
            assert dhub.audit(data, labels=side, join=way).hubness.bad_hubness == right


@pytest.mark.parametrize("ids", [np.arange(1, N + 1), np.arange(1.0, N + 1)], ids=["whole", "floats"])
def test_numbered_ids_under_another_name_or_beside_a_gap(ids):
    pd.DataFrame(X).add_prefix("f").assign(sample_id=np.arange(1, N + 1)).to_csv("x.csv", index=False)
    side = pd.DataFrame({"SampleID": ids, "label": LABELS}).iloc[ORDER]
    if ids.dtype == float:
        side = pd.concat([side.rename(columns={"SampleID": "sample_id"}), pd.DataFrame({"label": [0]})])
    side.to_csv("y.csv", index=False)
    assert dhub.audit("x.csv", labels="y.csv").hubness.bad_hubness == dhub.audit(X, labels=LABELS).hubness.bad_hubness


def test_numbered_features_in_another_order_are_never_taken_by_position():
    shuffled = pd.DataFrame(Q).iloc[:, np.random.default_rng(0).permutation(12)]
    for corpus in (pd.DataFrame(X), pd.DataFrame(X).add_prefix("f")):
        with pytest.raises(dhub.DhubError, match="feature names"):
            dhub.knn(corpus, queries=shuffled.add_prefix("F"))
    pd.DataFrame(X).to_csv("x.csv"), shuffled.to_csv("q.csv")
    assert np.array_equal(dhub.knn("x.csv", queries="q.csv").indices.compute(), LISTS)
