"""A fitted remedy gives the reduction's own lists, and its vectors give them to any index."""

import pickle
import shlex
import shutil
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import dhub
from dhub.analyses.fit_remedy import serving
from dhub.engine.session import Session
from dhub.search.reductions.table import REDUCTIONS
from dhub.sklearn import KNeighborsTransformer
from tests import reference
from tests.pipelines.commands import run, run_json
from tests.retrieval.tasks import hub_ridden, unit, whitened
from tests.support import cut_into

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
        (lambda _: dhub.fit_remedy(X, "nnn", strength=0), "strength must be finite and above 0 for nnn"),
        (lambda _: dhub.fit_remedy(X, "whiten", metric="dot"), "needs the cosine metric"),
        (lambda _: dhub.fit_remedy(np.ones((9, 3)), "whiten"), "point in different directions"),
        (lambda _: dhub.fit_remedy(X, "nicdm", metric="cosine").corpus_vectors(), "--queries-like-corpus"),
        (lambda remedy: remedy.corpus_vectors(X[:, :5]), "have 5 features, and the corpus .* has 24"),
        (lambda remedy: dhub.fit_remedy(X[:, :5], remedy), "have 5 features, and the corpus .* has 24"),
        (lambda remedy: remedy.corpus_vectors(width=25), "width=25 is below the 26 columns"),
        (lambda remedy: remedy.write_arrays("a.npz"), "Only whiten has a mean"),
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


@pytest.mark.parametrize("strength", [0, 1, 10])
def test_whiten_follows_its_definition_everywhere(strength):
    remedy = dhub.fit_remedy(X * np.arange(1, 151)[:, None], "whiten", strength=strength)
    expected = 1 - whitened(QUERIES, X, strength) @ whitened(X, X, strength).T
    corpus, queries = remedy.corpus_vectors().compute(), remedy.query_vectors(QUERIES).compute()
    np.testing.assert_allclose(1 - queries @ corpus.T, expected, atol=2e-6)
    remedy.write_arrays("arrays.npz")
    arrays = np.load("arrays.npz")
    np.testing.assert_allclose(unit((unit(QUERIES) - arrays["mean"]) @ arrays["matrix"]), queries, atol=1e-6)
    np.testing.assert_array_equal(arrays["matrix"], remedy.matrix)
    remedy = dhub.fit_remedy(X, "whiten", strength=strength)
    with cut_into(3, 17):
        graph = dhub.knn(X, queries=QUERIES, reduction=remedy)
    np.testing.assert_array_equal(graph.indices, np.argsort(expected)[:, :10])
    np.testing.assert_allclose(graph.distances, np.sort(expected)[:, :10], atol=1e-12)
    np.testing.assert_allclose(dhub.pairwise_distances(QUERIES, X, reduction=remedy), expected, atol=1e-12)


def test_whiten_takes_sparse_rows_zero_rows_and_copies():
    rows = np.vstack([X * (abs(X) > 1), np.zeros(24), X[:1] * (abs(X[:1]) > 1)])
    graph = dhub.knn(scipy.sparse.csr_array(rows), 151, reduction="whiten")
    assert_same(graph, dhub.knn(rows, 151, reduction="whiten"))
    assert (graph.distances[150].compute() == 1).all()
    assert (graph.indices[0, 0].compute(), graph.distances[0, 0].compute()) == (151, 0)
    assert dhub.audit(rows, reduction="whiten").reduction == "whiten"


@pytest.mark.parametrize(("reduction", "metric"), [*SERVED, ("whiten", "cosine")])
def test_a_new_row_gets_the_vector_that_it_would_have_had(reduction, metric):
    remedy = dhub.fit_remedy(X, reduction, reference=None if reduction == "whiten" else BANK, metric=metric, out="kept")
    old = remedy.corpus_vectors().compute()
    for rows in (slice(20, 60), slice(7, 8)):
        again = dhub.open_result("kept").corpus_vectors(X[rows]).compute()
        # The fill is a root, which magnifies the bias's tolerance.
        np.testing.assert_allclose(again[:, :25], old[rows, :25], atol=2e-3 * old[:, min(24, old.shape[1] - 1)].std())
        np.testing.assert_allclose(np.linalg.norm(again, axis=1), np.linalg.norm(old[rows], axis=1), rtol=1e-3)
    np.testing.assert_array_equal(remedy.corpus_vectors().compute(), old)


def test_new_rows_and_a_width_on_the_command_line():
    for name, rows in {"old": range(130), "new": range(130, 150)}.items():
        pd.DataFrame({"id": [f"d{row}" for row in rows], "vector": list(X[rows])}).to_parquet(f"{name}.parquet")
    np.save("bank.npy", BANK)
    fit = "fit-remedy old.parquet --ids id --metric cosine --reduction sinkhorn"
    with pytest.raises(dhub.DhubError, match="no bank of queries"):
        run(*f"{fit} --vectors own.npy".split())
    run(*f"{fit} --vectors own.npy --queries-like-corpus".split())
    printed = " ".join(run(*f"{fit} --reference bank.npy --out kept".split()).split())
    assert printed.startswith("An untested remedy")
    assert "dhub evaluate old.parquet" in printed
    assert "suit float and 8-bit indexes" in printed
    run(*shlex.split("fit-remedy new.parquet --ids id --reduction kept --vectors added.parquet --width 32 --out added"))
    added, remedy = pd.read_parquet("added.parquet"), dhub.open_result("kept")
    assert added["id"].tolist() == [f"d{row}" for row in range(130, 150)]
    np.testing.assert_array_equal(np.stack(added["vector"]), np.pad(remedy.corpus_vectors(X[130:]), ((0, 0), (0, 6))))
    np.testing.assert_array_equal(dhub.open_result("added").corpus_vectors(X[:9]), remedy.corpus_vectors(X[:9]))
    remedy.write_vectors("python.parquet", X="new.parquet", ids="id", width=32)
    assert Path("python.parquet").read_bytes() == Path("added.parquet").read_bytes()
    assert remedy.query_vectors(QUERIES, width=32).compute()[0, 24:].tolist() == [1, 0, 0, 0, 0, 0, 0, 0]


def test_repeats_in_a_bank_count_once():
    log = np.vstack([BANK, *[BANK[:3]] * 50])
    with pytest.warns(dhub.DhubWarning, match="150 of the bank's 300 rows repeat an earlier one"):
        remedy = dhub.fit_remedy(X, "nnn", reference=log)
    expected = reference.bias("nnn", reference.distances(X, BANK), False, 0.75, None)[0]
    np.testing.assert_allclose(remedy.bias, expected)
    rounded = np.tile(log, 3) * (1 + 1e-6 * np.random.default_rng(0).normal(size=(300, 72)))
    assert dhub.fit_remedy(np.tile(X, 3), "nnn", reference=rounded, metric="cosine").n_reference == len(BANK)
    np.testing.assert_array_equal(*(dhub.knn(X, reduction="nnn", reference=each).distances for each in (log, BANK)))
    with pytest.raises(dhub.DhubError, match="leaves 3, and the reduction needs 10"):
        dhub.knn(X, reduction="nnn", reference=log[150:])


def test_an_export_checks_its_corpus_again_only_if_the_files_were_touched(monkeypatch):
    np.save("x.npy", X)
    checked, validate = [], serving.validate
    monkeypatch.setattr(serving, "validate", lambda *given: checked.append(given[1]) or validate(*given))
    run("fit-remedy", "x.npy", "--reduction", "whiten", "--vectors", "index.npy", "--out", "kept")
    assert not checked
    np.save("x.npy", X[::-1])
    with pytest.raises(dhub.DhubError, match="has changed since"):
        dhub.open_result("kept").write_vectors("again.npy")
    assert checked == ["X"]


def test_the_suggested_test_of_whiten_compares_it_with_cosine():
    np.savez("task.npz", corpus=X)
    np.save("QUERIES.npy", QUERIES)
    np.save("QRELS.npy", np.arange(len(QUERIES)))
    said = " ".join(str(dhub.fit_remedy("task.npz", "whiten")).split())
    assert "add --documents" in said
    words = said[said.index("dhub evaluate") : said.index(" If the rows")].split()[1:]
    assert run_json(*(word + ".npy" if word.isupper() else word for word in words))["metric"] == "cosine"
