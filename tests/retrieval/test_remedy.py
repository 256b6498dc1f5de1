"""A fitted remedy gives the reduction's own lists, and its vectors give them to any index."""

import pickle
import shutil
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import dhub
from dhub.engine.session import Session
from dhub.search.reductions.table import REDUCTIONS
from dhub.sklearn import KNeighborsTransformer
from tests.pipelines.commands import run, run_json
from tests.retrieval.tasks import hub_ridden

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
X, QUERIES, BANK = hub_ridden(150)
SERVED = [(name, metric) for name in ("csls", "nnn", "inverted_softmax", "sinkhorn") for metric in ("cosine", "dot")]
SERVED += [("ls", "cosine"), ("nicdm", "cosine")]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pairs(monkeypatch):
    """The pairs of each pass that has run."""
    seen, original = [], Session.run

    def counting(self, name, title, fold, space, rows, columns, *others, **keywords):
        seen.append(rows.count * columns.count)
        return original(self, name, title, fold, space, rows, columns, *others, **keywords)

    monkeypatch.setattr(Session, "run", counting)
    return seen


def assert_same(graph, other):
    np.testing.assert_array_equal(graph._lists(), other._lists())


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_stored_remedy_gives_the_same_lists_without_a_pass_over_the_corpus(reduction, pairs):
    how = {"reference": BANK if REDUCTIONS[reduction].takes_reference else None, "reduction_k": 7}
    dhub.fit_remedy(X, reduction, out="remedy", **how)
    expected = [dhub.knn(X, queries=rows, reduction=reduction, **how) for rows in (QUERIES[:2] * 2, None)]
    pairs.clear()
    assert_same(dhub.knn(X, queries=QUERIES[:2] * 2, reduction=dhub.open_result("remedy")), expected[0])
    assert max(pairs) < len(X) ** 2 / 4
    assert_same(dhub.knn(X, reduction="remedy"), expected[1])


def test_mp_is_still_exact_for_queries_far_larger_than_the_corpus():
    remedy, queries = dhub.fit_remedy(X, "mp"), QUERIES[:5] * np.array([[1], [1], [1], [1], [1e4]])
    assert_same(dhub.knn(X, queries=queries, reduction=remedy), dhub.knn(X, queries=queries, reduction="mp"))


@pytest.mark.parametrize("reduction", ["mp", "mp_gauss", "sinkhorn"])
def test_the_transformer_fits_once_and_can_be_pickled(reduction, pairs):
    saved = pickle.dumps(KNeighborsTransformer(reduction=reduction).fit(X))
    expected = dhub.knn(X, 6, queries=QUERIES[:1], reduction=reduction).indices.compute()[0]
    pairs.clear()
    np.testing.assert_array_equal(pickle.loads(saved).transform(QUERIES[:1]).indices, expected)
    assert max(pairs) < len(X) ** 2 / 4


@pytest.mark.parametrize(("reduction", "metric"), SERVED)
def test_a_flat_index_ranks_as_the_remedy_does(reduction, metric):
    corpus = X * np.linspace(0, 3, len(X))[:, None]
    corpus[100:] = corpus[np.arange(50) % 10 + 80]
    remedy = dhub.fit_remedy(corpus, reduction, reference=BANK, metric=metric)
    documents, queries = remedy.corpus_vectors().compute(), remedy.query_vectors(QUERIES).compute()
    assert (documents.dtype, documents.shape[1]) == (np.float32, X.shape[1] + 1 + (metric == "cosine"))
    assert (queries[:, X.shape[1] :] == remedy.query_columns).all()
    expected = dhub.knn(corpus, queries=QUERIES, reduction=remedy).indices.compute()
    for kind in (faiss.METRIC_INNER_PRODUCT, faiss.METRIC_L2)[: 1 + (metric == "cosine")]:
        assert (faiss.knn(queries, documents, 10, kind)[1] == expected).mean() > 0.998


def test_the_files_for_an_index():
    ids = [f"doc {row}" for row in range(len(X))]
    pd.DataFrame({"name": ids, "vector": list(X)}).to_parquet("corpus.parquet")
    np.savez("task.npz", bank=BANK, asked=QUERIES)
    fit = (
        "fit-remedy corpus.parquet --ids name --metric cosine --reduction nnn --reference task.npz --reference-key bank"
    )
    written = "--vectors v.parquet --queries task.npz --queries-key asked --query-vectors q.npy --table bias.csv"
    assert run_json(*f"{fit} {written} --strength 0.6 --out remedy".split())["strength"] == 0.6
    remedy = dhub.open_result("remedy")
    vectors, table = remedy.corpus_vectors().compute(), pd.read_parquet("v.parquet")
    assert table["id"].tolist() == pd.read_csv("bias.csv")["id"].tolist() == ids
    np.testing.assert_array_equal(np.stack(table["vector"]), vectors)
    np.testing.assert_allclose(pd.read_csv("bias.csv")["bias"], remedy.bias.compute(), rtol=1e-12)
    np.testing.assert_array_equal(np.load("q.npy"), remedy.query_vectors(QUERIES).compute())
    np.testing.assert_array_equal(np.load("q.npy")[:1], remedy.query_vectors(QUERIES[0]).compute())
    for again in ((), ["--overwrite"]):
        run("fit-remedy", "corpus.parquet", "--ids", "name", "--reduction", "remedy", "--vectors", "v.zarr", *again)
        np.testing.assert_array_equal(zarr.open_array("v.zarr")[:], vectors)
    assert run(*remedy.provenance["command"].split()[1:]) == f"{remedy}\n"
    for taken in ("v.zarr", "q.npy"):
        with pytest.raises(FileExistsError, match="--overwrite"):
            remedy.write_vectors(taken)
    with pytest.raises(FileExistsError, match="overlaps the input"):
        remedy.write_vectors("corpus.parquet", overwrite=True)
    with pytest.raises(FileExistsError, match="overlaps the input"):
        dhub.knn(X, reduction=remedy, out="remedy", overwrite=True)


def test_a_remedy_finds_its_corpus_again_and_notices_a_change(monkeypatch):
    np.save("corpus.npy", X)
    how = {"reference": BANK, "metric": "cosine"}
    expected = dhub.fit_remedy(X, "nnn", out="of memory", **how).corpus_vectors().compute()
    np.testing.assert_array_equal(dhub.open_result("of memory").corpus_vectors().compute(), expected)
    remedy, sparse = dhub.fit_remedy("corpus.npy", "nnn", **how), scipy.sparse.csr_array(X)
    monkeypatch.chdir("of memory")
    np.testing.assert_array_equal(remedy.corpus_vectors().compute(), expected)
    shutil.move("../corpus.npy", "../moved.npy")
    with pytest.raises(FileNotFoundError, match=r"no longer at .*corpus\.npy"):
        remedy.corpus_vectors()
    for given in (Path("../moved.npy"), sparse):
        np.testing.assert_array_equal(remedy.corpus_vectors(given).compute(), expected)
    np.save("../corpus.npy", X[::-1])
    with pytest.raises(ValueError, match="not the corpus that this remedy was fitted to"):
        remedy.corpus_vectors()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: dhub.fit_remedy(X, "sinkhorn", temperature=0), "temperature must be finite and above 0, not 0"),
        (lambda _: dhub.fit_remedy(X, "nnn", strength=-1), "strength must be finite and above 0"),
        (lambda _: dhub.fit_remedy(X, "csls", temperature=1), "belongs to inverted_softmax and sinkhorn, not to csls"),
        (lambda _: dhub.fit_remedy(X, "sinkhorn", reference=BANK[:, :5]), "reference have 5 features, and X has 24"),
        (lambda _: dhub.fit_remedy(X, "nnn", reference=BANK[:3]), "the 3 rows of reference offer 3"),
        (lambda _: dhub.fit_remedy(X, None), "Name the reduction"),
        (lambda _: dhub.fit_remedy(X, "sinkorn"), "must be one of .*sinkhorn, not 'sinkorn'"),
        (lambda _: dhub.fit_remedy(X, "nnn").corpus_vectors(), "No vector index can serve nnn over euclidean"),
        (lambda _: dhub.fit_remedy(X, "snn", metric="cosine").query_vectors(X), "No vector index can serve snn"),
        (lambda _: dhub.fit_remedy(X, "snn").write_table("t.csv"), "snn has no bias or scale"),
        (lambda remedy: dhub.knn(X[::-1], reduction=remedy), "fitted to another corpus"),
        (lambda remedy: dhub.audit(X[1:], reduction=remedy), "fitted to a corpus of 150 × 24, and the array is 149"),
        (lambda remedy: dhub.knn(X, reduction=remedy, metric="dot"), "fitted under cosine, not dot"),
        (lambda remedy: dhub.knn(X, reduction=remedy, reference=BANK), "already fitted, so it takes no reference"),
        (lambda remedy: dhub.knn(X, reduction=dhub.knn(X)), "this is a knn result"),
        (lambda remedy: dhub.audit(X, reduction=remedy, remedies=True), "does not combine"),
        (lambda remedy: remedy.query_vectors(X[:, :5]), "queries have 5 features, and the corpus has 24"),
        (lambda remedy: remedy.query_vectors(X * np.nan), "NaN in row 0"),
        (lambda remedy: remedy.write_vectors("v.txt"), "ends in .npy, .parquet, .zarr"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(dhub.DhubError, match=message):
        call(dhub.fit_remedy(X, "nnn", reference=BANK, metric="cosine"))
