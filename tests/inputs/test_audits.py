"""Every format through the public functions and commands."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import dhub
from tests.inputs import writers
from tests.inputs.writers import LABELS, WORDS, WRITERS, X
from tests.pipelines.commands import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2 data")
CORPUS, QUERIES = X[:300], X[300:340]
#: Ties then fall alike whether or not a format has ids.
BY_ROW = ("--ties", "nearest")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def expected():
    return dhub.audit(X, ties="nearest")


def nearest(queries, corpus, k=10):
    return np.argsort(cdist(queries, corpus), kind="stable")[:, :k]


def stored_lists():
    return dhub.open_result("result.zarr").graph.indices.compute()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_audit(tmp_path, expected, name):
    WRITERS[name](tmp_path / name)
    found = run_json("audit", name, "--out", "result.zarr", *BY_ROW)
    np.testing.assert_array_equal(stored_lists(), nearest(X, X, 11)[:, 1:])
    for key in ("n", "d", "tie_share", "concentration", "intrinsic_dimension"):
        assert found[key] == pytest.approx(getattr(expected, key), rel=1e-5)
    for key in ("skewness", "hub_occurrence", "reciprocity", "histogram"):
        assert found["hubness"][key] == getattr(expected.hubness, key)


@pytest.mark.parametrize("name", ["fasttext.vec", "csr.h5ad"])
def test_hubs_are_shown_by_word_before_and_after_conversion(tmp_path, expected, name):
    WRITERS[name](tmp_path / name)
    word = WORDS[expected.hubness.top_hubs[0]["row"]]
    assert word in run("audit", name).partition("top hubs")[2]
    assert run_json("convert", name, "store.zarr")["rows"] == len(X)
    assert dhub.audit("store.zarr").to_frame().id.tolist() == WORDS
    assert dhub.audit(dhub.load(name)).hubness.top_hubs[0]["id"] == word


def test_conversion_keeps_label_and_id_columns():
    writers.frame().assign(name=WORDS, kind=LABELS).to_csv("table.csv", index=False)
    run("convert", "table.csv", "store.zarr", "--labels", "kind", "--ids", "name")
    found = run_json("audit", "store.zarr")
    assert found == dhub.audit(X, labels=LABELS, ids=WORDS).to_dict() | {"inputs": found["inputs"]}
    assert found["inputs"]["X"]["left_out"] == ["name", "kind"]


def test_ann_benchmarks_queries():
    writers.hdf5("ann.hdf5", {"train": CORPUS, "test": QUERIES, "neighbors": nearest(QUERIES, CORPUS)})
    run("audit", "ann.hdf5", "--queries", "ann.hdf5", "--queries-key", "test", "--out", "result.zarr", *BY_ROW)
    np.testing.assert_array_equal(stored_lists(), nearest(QUERIES, CORPUS))


@pytest.mark.parametrize("corpus", ["corpus.svm", "store.zarr"])
def test_libsvm_queries_take_the_corpuss_width_and_first_index(corpus):
    queries = QUERIES.copy()
    queries[:, [0, -1]] = 0  # alone, these look one-based and narrower
    dump_svmlight_file(CORPUS, LABELS[:300], "corpus.svm", zero_based=True)
    dump_svmlight_file(queries, LABELS[300:340], "queries.svm", zero_based=True)
    run("convert", "corpus.svm", "store.zarr")
    found, lists = (
        run_json("audit", corpus, "--queries", "queries.svm", "--out", "result.zarr", *BY_ROW),
        nearest(queries, CORPUS),
    )
    np.testing.assert_array_equal(stored_lists(), lists)
    assert found["hubness"]["bad_hubness"] == pytest.approx(np.mean(LABELS[lists] != LABELS[300:340, None]))


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        (["kind", "number"], ["--labels", "kind", "--ids", "number", "--query-labels", "kind"]),
        (["kind", "number"], ["--labels", "kind", "--ids", "number"]),
        ([], ["--labels", "kind", "--ids", "number"]),
        (["kind", "number"], ["--drop", "kind", "--drop", "number"]),
        ([], ["--drop", "kind", "--drop", "number"]),
    ],
)
@pytest.mark.filterwarnings("ignore:The labels go unused")
def test_csv_queries_leave_out_what_the_corpus_does(columns, flags):
    table = writers.frame().assign(kind=LABELS, number=np.arange(len(X)) * 7)
    table[:300].to_csv("corpus.csv", index=False)
    table[300:340][[*writers.frame(), *columns]].to_csv("queries.csv", index=False)
    run("audit", "corpus.csv", "--queries", "queries.csv", *flags, "--out", "result.zarr", *BY_ROW)
    np.testing.assert_array_equal(stored_lists(), nearest(QUERIES, CORPUS))


def test_queries_without_columns_ignore_the_corpuss_drop():
    writers.frame(CORPUS).assign(weight=0.5).to_csv("corpus.csv", index=False)
    np.save("queries.npy", QUERIES)
    run("audit", "corpus.csv", "--queries", "queries.npy", "--drop", "weight", "--out", "result.zarr", *BY_ROW)
    np.testing.assert_array_equal(stored_lists(), nearest(QUERIES, CORPUS))


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.filterwarnings("ignore:The labels go unused")
def test_csv_queries_without_a_header_may_have_the_label_column_or_not(labelled):
    table = np.c_[LABELS, X]
    np.savetxt("corpus.csv", table[:300], delimiter=",")
    np.savetxt("queries.csv", table[300:340, 1 - labelled :], delimiter=",")
    run("audit", "corpus.csv", "--queries", "queries.csv", "--labels", 0, "--out", "result.zarr", *BY_ROW)
    np.testing.assert_array_equal(stored_lists(), nearest(QUERIES, CORPUS))


def test_csv_queries_in_another_column_order_are_joined():
    writers.frame(CORPUS).to_csv("corpus.csv", index=False)
    writers.frame(QUERIES).iloc[:, ::-1].to_csv("queries.csv", index=False)
    found = dhub.knn("corpus.csv", queries="queries.csv")
    np.testing.assert_array_equal(found.indices, dhub.knn(CORPUS, queries=QUERIES).indices)


def test_splice_gives_the_audit_of_its_dense_rows(public_data):
    rows, labels = load_svmlight_file(public_data / "splice_scale")
    found, dense = run_json("audit", public_data / "splice_scale"), dhub.audit(rows.toarray(), labels=labels)
    assert (found["hubness"], found["accuracy"]) == (dense.hubness.to_dict(), dense.accuracy)
