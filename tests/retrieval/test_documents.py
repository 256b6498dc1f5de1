"""A document scores as its best chunk, and another tool's results score as they were given."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import dhub
from dhub.analyses.evaluate import ranking
from tests import reference
from tests.pipelines.commands import run, run_json
from tests.retrieval.tasks import hub_ridden, ndcg, whitened
from tests.support import awkward, cut_into

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
X, QUERIES, BANK = hub_ridden()
ROWS = np.arange(len(X))
IDS, QUERY_IDS = (np.array([f"{letter}{row}" for row in ROWS]) for letter in "dq")
FOUND = np.argsort(reference.distances(QUERIES[:, :16], X[:, :16]))[:, :12]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def best_documents(values, documents, k):
    return np.array([list(dict.fromkeys(documents[order]))[:k] for order in np.argsort(values, kind="stable")])


def chunked():
    """One document has 1,000 chunks that lie nearer to half of the queries than any other."""
    rng = np.random.default_rng(0)
    chunks = np.vstack([np.repeat(X, 3, axis=0), np.tile(QUERIES[:120].mean(axis=0), (1000, 1))])
    order = rng.permutation(len(chunks))
    return (chunks + 0.2 * rng.normal(size=chunks.shape))[order], np.append(np.repeat(ROWS, 3), [999] * 1000)[order]


@pytest.fixture(params=[10**6, 0], ids=["by longer lists", "by the best chunks"])
def _either_way(request, monkeypatch):
    monkeypatch.setattr(ranking, "_LONGEST", request.param)


@pytest.mark.usefixtures("_either_way")
def test_every_remedy_is_exact_however_many_chunks_a_document_has():
    chunks, documents = chunked()
    names = ["csls", "nnn", "nicdm", "whiten"]
    with cut_into(2, 500):
        result = dhub.evaluate(
            chunks, QUERIES, ROWS, documents=documents, metric="cosine", reference=BANK, remedies=names
        )
    plain, to_bank = (reference.distances(*sides, "cosine") for sides in ((QUERIES, chunks), (chunks, BANK)))
    for row in result.rows:
        if (name := row["reduction"]) == "whiten":
            values = -whitened(QUERIES, chunks, row["strength"]) @ whitened(chunks, chunks, row["strength"]).T
        elif name == "nicdm":
            values = reference.secondary(name, chunks, QUERIES, BANK, metric="cosine")[0]
        else:
            values = plain + (reference.bias(name, to_bank, False, row["strength"], None)[0] if name else 0)
        assert row["ndcg@10"] == pytest.approx(ndcg(best_documents(values, documents, 10), ROWS).mean(), abs=1e-12)
    counts = pd.Series(best_documents(plain, documents, 10).ravel()).value_counts()
    assert result.hubness.to_frame().set_index("id")["k_occurrence"][counts.index].tolist() == counts.tolist()
    assert (result.n_corpus, result.n_documents, result.blockers[0]["id"]) == (1720, 241, 999)


@pytest.mark.usefixtures("_either_way")
def test_tied_chunks_keep_their_order():
    chunks, queries = np.split(awkward("small integers", 700, 3, 0), [600])
    documents, answers = np.minimum(np.arange(600) % 100, 6), np.arange(100) % 7
    result = dhub.evaluate(chunks, queries, answers, documents=documents, k=7)
    expected = ndcg(best_documents(reference.distances(queries, chunks), documents, 7), answers)
    np.testing.assert_allclose(result.to_frame()["ndcg@7"], expected)


def test_from_a_table_of_chunks_to_an_index():
    chunks = np.repeat(X, 2, axis=0) + 0.1 * np.random.default_rng(0).normal(size=(480, 24))
    table = {"id": [f"c{row}" for row in range(480)], "page": np.repeat(ROWS + 500, 2), "vector": list(chunks)}
    pd.DataFrame(table).to_parquet("chunks.parquet")
    for name, values in {"queries": QUERIES, "bank": BANK, "qrels": ROWS + 500}.items():
        np.save(f"{name}.npy", values)
    line = "evaluate chunks.parquet --ids id --documents page --queries queries.npy --qrels qrels.npy --metric cosine"
    words = shlex.split(f"{line} --reference bank.npy --remedies")
    assert run_json(*words, "--dry-run")["estimated_seconds"] > 0
    run(*shlex.split(run_json(*words, "--out", "chosen")["command"])[1:])
    index = pd.read_parquet("index.parquet")
    assert index["id"].tolist() == table["id"]
    np.testing.assert_array_equal(np.stack(index["vector"]), dhub.open_result("chosen").remedy.corpus_vectors())
    lists = np.argsort(reference.distances(QUERIES, chunks, "cosine"))[:, :20]
    for found in (lists, np.array(table["id"])[lists], table["page"][lists]):
        np.save("found.npy", found)
        scored = run_json(*shlex.split(line), "--found", "found.npy")
        assert scored["scores"] == scored["exact_scores"]


def trec(lists=FOUND, sign=-1, form="{} Q0 {} {} {} mine\n"):
    lines = [
        form.format(QUERY_IDS[row], IDS[each], at + 1, sign * at) for row in ROWS for at, each in enumerate(lists[row])
    ]
    return "".join(np.random.default_rng(0).permutation(lines))


def written(name, content, encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding))
    return name


def parquet(frame):
    frame.to_parquet("found.parquet")
    return "found.parquet"


FORMS = {
    "rows": lambda: FOUND,
    "ids": lambda: IDS[FOUND].tolist(),
    "TREC": lambda: written("run.txt", trec()),
    "TREC from Windows": lambda: written("run.tsv", trec(form="{}\tQ0\t{}\t{}\t{}\tmine\r\n"), "utf-8-sig"),
    "TREC with equal scores": lambda: written("run.trec", trec(sign=0)),
    "CSV": lambda: written("run.csv", "query-id,corpus-id,rank,score\n" + trec(form="{},{},{},{}\n")),
    "from a spreadsheet": lambda: written(
        "run.csv", "sep=;\nMy index;;;\n;;;\nquery-id;corpus-id;rank;score\n" + trec(form="{};{};{};{},125\n")
    ),
    "JSON": lambda: written(
        "run.json",
        json.dumps({QUERY_IDS[row]: {IDS[FOUND[row, at]]: -at for at in range(11, -1, -1)} for row in ROWS[::-1]}),
    ),
    "a column of lists": lambda: parquet(pd.DataFrame({"id": QUERY_IDS, "found": list(IDS[FOUND])})[::-1]),
    "knn": lambda: dhub.knn(X[:, :16], 12, queries=QUERIES[:, :16]),
}


@pytest.mark.parametrize("form", FORMS)
def test_found_lists_are_scored_beside_exact_search(form):
    result = dhub.evaluate(X, QUERIES, ROWS, ids=IDS, query_ids=QUERY_IDS, found=FORMS[form]())
    exact, theirs = ndcg(np.argsort(reference.distances(QUERIES, X))[:, :10], ROWS), ndcg(FOUND[:, :10], ROWS)
    np.testing.assert_allclose(result.to_frame()["ndcg@10"], theirs)
    assert result.exact_scores["ndcg@10"] == pytest.approx(exact.mean())
    assert result.intervals["ndcg@10"] == pytest.approx(tuple(ttest_rel(theirs, exact).confidence_interval()))
    assert "below exact search" in " ".join(str(result).split())


def test_empty_places_repeats_and_missing_queries_find_nothing():
    lists = {0: [0, 0, 1], 1: [-1, -1, -1], 2: [5, 5, 2]}
    qrels = {0: {0: 1, 9999: 1}, 1: {1: 1}, 2: {2: 1}, 3: {3: 1}}
    with pytest.warns(dhub.DhubWarning, match="no results for 1 of the 4 scored queries"):
        result = dhub.evaluate(X, QUERIES[:4], qrels, k=3, found=lists)
    assert result.to_frame()["recall@3"].tolist() == [0.5, 0, 1, 0]
    assert result.to_frame()["mrr@3"].tolist() == [1, 0, 0.5, 0]


def test_the_exact_lists_tell_whether_numbers_are_ids_or_rows():
    ids = np.random.default_rng(0).permutation(len(X))
    qrels = {row: {int(ids[row]): 1} for row in ROWS}
    for found, reading in ((FOUND, "rows"), (ids[FOUND], "ids")):
        result = dhub.evaluate(X, QUERIES, qrels, ids=ids, found=found)
        assert result.found["read_as"] == reading
        assert result.scores["ndcg@10"] == pytest.approx(ndcg(FOUND[:, :10], ROWS).mean())
    with pytest.raises(dhub.DhubError, match="the exact lists do not tell"):
        dhub.evaluate(X, QUERIES, qrels, ids=ids, found=np.random.default_rng(1).integers(0, 240, (240, 10)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: {"found": written("run", trec().replace(" d", " x"))}, "No document id in run matches: it has 'x"),
        (lambda: {"found": written("run", trec().replace("q", "x"))}, "No query id in run matches: it has 'x"),
        (lambda: {"found": written("run", trec().replace(" d7 ", " x "))}, "1 of the .* results in run are not among"),
        (lambda: {"found": written("run", trec().replace("q7 ", "x "))}, "match only in part"),
        (lambda: {"found": written("run", trec(sign=1))}, "scores rise with the rank"),
        (lambda: {"found": written("run", trec() + "q1 Q0 d1\n")}, "line 2,881, has 3 cell"),
        (lambda: {"found": written("run", "q1 0 d1 1\n")}, "no line of a run"),
        (lambda: {"found": written("run", "")}, "holds no results"),
        (lambda: {"found": "absent.txt"}, "absent.txt does not exist"),
        (lambda: {"found": FOUND.T, "found_transpose": True}, "--found-transpose does not apply"),
        (lambda: {"found": FOUND[1:]}, "239 lists for 240 queries"),
        (lambda: {"found": FOUND[:, :5]}, "at most 5 results, and k is 10"),
        (lambda: {"found": FOUND / 7}, "are not among the corpus's"),
        (lambda: {"found": FOUND, "remedies": True}, "does not combine with found"),
        (lambda: {"documents": QUERY_IDS}, "No document id in qrels matches: it has 'd0'.* --documents .* has 'q0'"),
        (lambda: {"documents": IDS[ROWS % 5]}, "k=10 exceeds the 5 documents"),
        (lambda: {"documents": IDS[1:]}, "239 documents for 240 rows"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(dhub.DhubError, match=message):
        dhub.evaluate(X, QUERIES, IDS, ids=IDS, query_ids=QUERY_IDS, **given())


def test_no_search_finds_the_document_with_the_query_s_own_id():
    corpus, ids = np.vstack([X, QUERIES]), np.append(IDS, QUERY_IDS)
    how = {"query_ids": QUERY_IDS, "metric": "cosine"}
    d = reference.distances(QUERIES, corpus, "cosine")
    lists = np.argsort(d)[:, :11]
    d[ROWS, ROWS + len(X)] = np.inf
    tried = dhub.evaluate(corpus, QUERIES, IDS, ids=ids, reference=X + 0.1, remedies=["csls", "nnn"], **how)
    bias = reference.bias("csls", reference.distances(corpus, X + 0.1, "cosine"), False)[0]
    expected = [ndcg(np.argsort(values)[:, :10], ROWS).mean() for values in (d, d + bias)]
    assert [row["ndcg@10"] for row in tried.rows[:2]] == pytest.approx(expected)
    for rows in ({"ids": ids}, {"documents": ids}):
        assert dhub.evaluate(corpus, QUERIES, IDS, found=lists, **rows, **how).scores == tried.scores


@pytest.mark.parametrize(
    "name", ["{:03}".format, "1.{}".format, lambda at: str(2**63 + at)], ids=["zeros", "dots", "long"]
)
def test_documents_that_look_like_numbers_stay_as_they_are_written(name):
    documents = [name(row // 2) for row in ROWS.tolist()]
    qrels = {query: {document: 1} for query, document in zip(QUERY_IDS.tolist(), documents, strict=True)}
    pd.DataFrame(X).add_prefix("f").assign(id=IDS, doc=documents).to_csv("x.csv", index=False)
    pd.DataFrame({"id": IDS, "doc": documents, "remark": "none"}).to_csv("side.csv", index=False)
    Path("side.txt").write_text("\n".join(documents))
    expected = dhub.evaluate(X, QUERIES, ROWS // 2, documents=ROWS // 2).scores
    for given in ("doc", "side.csv", "side.txt"):
        drop = [] if given == "doc" else ["doc"]
        found = dhub.evaluate("x.csv", QUERIES, qrels, query_ids=QUERY_IDS, documents=given, drop=drop)
        assert found.scores == pytest.approx(expected)


def test_distances_in_place_of_scores_are_refused():
    distances = reference.distances(QUERIES, X)
    run = {
        query: {IDS[row]: own[row] for row in np.argsort(own)[:10]}
        for query, own in zip(QUERY_IDS, distances, strict=True)
    }
    with pytest.raises(dhub.DhubError, match="negate"):
        dhub.evaluate(X, QUERIES, ROWS, ids=IDS, query_ids=QUERY_IDS, found=run)
