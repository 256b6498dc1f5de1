"""Scores equal trec_eval's, and a remedy is recommended only where it helps."""

import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from click.testing import CliRunner
from scipy.stats import ttest_rel

import dhub
from dhub.cli.commands import dhub as cli
from tests import reference
from tests.pipelines.commands import run, run_json
from tests.retrieval.tasks import hub_ridden, whitened
from tests.support import awkward, cut_into

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
X, QUERIES, BANK = hub_ridden()
ROWS = np.arange(len(X))


@pytest.mark.parametrize(("k", "seed"), [(1, 0), (5, 1), (10, 2), (60, 3)])
def test_scores_equal_trec_eval(k, seed):
    rng, x, queries = np.random.default_rng(seed), *np.split(awkward("small integers", 100, 4, seed), [60])
    ids, names = [f"d{row}" for row in rng.permutation(60)], rng.permutation(40) + 100
    qrels = {
        str(name): {f"d{row}": int(rng.integers(-1, 4)) for row in rng.choice(66, rng.integers(1, 20), replace=False)}
        for name in [*names[3:], 999]
    }
    qrels[str(names[5])] = {"d1": 0}
    with cut_into(3, 17), pytest.warns(dhub.DhubWarning, match="relevant documents in qrels are not in X"):
        result = dhub.evaluate(x, queries, qrels, k=k, ids=ids, query_ids=names)

    lists = reference.lists(reference.distances(queries, x), k, self_join=False)
    scored = [row for row, name in enumerate(names) if max(qrels.get(str(name), {0: 0}).values()) > 0]
    ranked = {str(names[row]): {ids[found]: -float(at) for at, found in enumerate(lists[row])} for row in scored}
    theirs = {
        "recall@1": "recall_1",
        f"recall@{k}": f"recall_{k}",
        f"mrr@{k}": "recip_rank",
        f"ndcg@{k}": f"ndcg_cut_{k}",
    }
    expected = pytrec_eval.RelevanceEvaluator(
        qrels, {f"recall.1,{k}" if k > 1 else "recall.1", "recip_rank", f"ndcg_cut.{k}"}
    ).evaluate(ranked)
    frame = result.to_frame()
    assert (result.n_queries, result.n_left_out) == (len(scored), 40 - len(scored))
    assert frame["id"].tolist() == names.tolist()
    assert list(result.scores) == list(theirs)
    for name, measure in theirs.items():
        values = [expected[str(query)][measure] if row in scored else np.nan for row, query in enumerate(names)]
        np.testing.assert_allclose(frame[name], values, atol=1e-12)
        np.testing.assert_array_equal(result.query_scores[name], frame[name])
        assert result.scores[name] == pytest.approx(np.nanmean(values))

    outranks = Counter()
    for row in scored:
        wanted = {document for document, grade in qrels[str(names[row])].items() if grade > 0} & set(ids)
        found = [ids[each] for each in lists[row]]
        outranks.update(each for at, each in enumerate(found) if each not in wanted and wanted - set(found[:at]))
    assert [each["outranks"] for each in result.blockers] == sorted(outranks.values(), reverse=True)[:20]
    assert all(outranks[each["id"]] == each["outranks"] for each in result.blockers)
    for hub in result.hubness.top_hubs:
        assert all(hub["row"] in lists[each["row"]] and each["id"] == names[each["row"]] for each in hub["listed_by"])


def test_from_judgements_to_an_index_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("corpus", X), ("queries", QUERIES)):
        pd.DataFrame({"id": [f"{name[0]}{row}" for row in ROWS], "vector": list(rows)}).to_parquet(f"{name}.parquet")
    np.save("bank.npy", BANK)
    Path("qrels.csv").write_text("".join(f"q{row},c{row},1\n" for row in ROWS))
    words = shlex.split("evaluate corpus.parquet --ids id --queries queries.parquet --query-ids id --qrels qrels.csv")
    choosing = [*words, "--metric", "cosine", "--reference", "bank.npy", "--remedies"]

    assert run_json(*choosing, "--dry-run")["estimated_seconds"] > 0
    found = run_json(*choosing, "--out", "chosen", "--table", "scores.csv", "--report", "page.html")
    result = dhub.open_result("chosen")
    assert found == result.to_dict()
    assert result.gain_interval[0] > 0.05
    assert pd.read_csv("scores.csv")["ndcg@10"].mean() == pytest.approx(result.scores["ndcg@10"])
    assert result.recommendation in Path("page.html").read_text("utf-8")
    best = result.table.set_index("name").loc[result.recommendation]
    assert best["ndcg@10"] == result.table["ndcg@10"].max()
    assert run_json(*words, "--reduction", "chosen")["scores"]["ndcg@10"] == best["ndcg@10"]

    run(*shlex.split(result.command)[1:])
    unkept = run_json(*shlex.split(result.provenance["command"])[1:])
    assert unkept["table"] == found["table"]
    run(*shlex.split(unkept["command"].replace("index.parquet", "refitted.parquet"))[1:])
    for name in ("index.parquet", "refitted.parquet"):
        np.testing.assert_array_equal(
            np.stack(pd.read_parquet(name)["vector"]), result.remedy.corpus_vectors().compute()
        )
    with pytest.raises(FileExistsError, match="overlaps the input"):
        run(*words, "--table", "qrels.csv", "--overwrite")
    Path("qrels.csv").write_text("q0,c1,1\n" + "".join(f"q{row},c{row},1\n" for row in ROWS[1:]))
    with pytest.raises(FileExistsError, match="holds another result"):
        run(*choosing, "--out", "chosen")


def test_each_row_of_the_table_is_that_remedy_on_a_bank_without_the_scored_queries():
    names = ["csls", "nnn", "inverted_softmax", "sinkhorn", "ls", "nicdm", "whiten"]
    leaky = np.vstack([QUERIES[:30].astype(np.float32) * 3, BANK])
    with pytest.warns(dhub.DhubWarning, match="20 of the bank's 270 rows equal a scored query"):
        result = dhub.evaluate(
            X, QUERIES, np.where(ROWS < 10, -1, ROWS), metric="cosine", reference=leaky, remedies=names
        )
    bank, d = np.delete(leaky, range(10, 30), 0), reference.distances(QUERIES[10:], X, "cosine")
    assert {row["reduction"] for row in result.rows} == {None, *names}
    for row in result.rows[1:]:
        if row["reduction"] in ("ls", "nicdm"):
            values = reference.secondary(row["reduction"], X, QUERIES[10:], bank, metric="cosine")[0]
        elif row["reduction"] == "whiten":
            values = 1 - whitened(QUERIES[10:], X, row["strength"]) @ whitened(X, X, row["strength"]).T
        else:
            to_bank = reference.distances(X, bank, "cosine")
            values = d + reference.bias(row["reduction"], to_bank, False, row["strength"], row["temperature"])[0]
        hits = reference.lists(values, 10, self_join=False) == ROWS[10:, None]
        assert row["ndcg@10"] == pytest.approx((hits / np.log2(np.arange(10) + 2)).sum(axis=1).mean())
    assert result.remedy.n_reference == 250


def test_shuffled_judgements_get_no_recommendation():
    result = dhub.evaluate(X, QUERIES, np.roll(ROWS, 1), metric="dot", reference=BANK, remedies=True)
    assert (result.remedy, result.recommendation, result.command) == (None, None, None)
    assert result.gain_interval[0] <= 0
    assert "does not show a gain" in " ".join(str(result).split())
    with pytest.raises(ValueError, match="recommends no remedy"):
        dhub.knn(X, reduction=result)


@pytest.mark.parametrize(
    ("qrels", "given", "message"),
    [
        ({"q1": {"d1": 1}}, {}, "No query id in qrels matches: it has 'q1', and without --query-ids"),
        ({0: {"d1": 1}}, {"ids": ROWS + 1}, "No document id in qrels matches: it has 'd1', and --ids .* has '1', '2'"),
        ({0: {1: 0}}, {}, "none of the queries a relevant document"),
        ({0: {1: 1}}, {"ids": ROWS // 2}, "document '1' is the id of both rows 2 and 3"),
        (ROWS[1:], {}, "239 entries for 240 queries"),
        (ROWS + 1, {}, "gives 240 for query 239, which is no row of X"),
        (ROWS / 2, {}, "gives 0.5 for query 1"),
        ("absent.tsv", {}, "absent.tsv does not exist"),
        (ROWS, {"remedies": ["nnn"]}, "needs a bank of typical queries"),
        (ROWS, {"remedies": ["whitn"]}, "remedies must be one of .*whiten.*, not 'whitn'"),
        (ROWS, {"k": []}, "k must be a whole number"),
        (ROWS, {"reference": BANK}, "needs --remedies"),
        (ROWS, {"remedies": True, "reference": BANK[:, 1:]}, "23 features, and X has 24"),
        (ROWS, {"remedies": True, "reference": QUERIES}, "240 of the bank's 240 rows equal a scored query"),
        (ROWS, {"remedies": True, "reference": BANK, "reduction": "nnn"}, "does not combine"),
        ({0: 0}, {"remedies": True, "reference": BANK}, "at least 5 judged queries"),
    ],
)
def test_bad_input(qrels, given, message):
    with pytest.raises(dhub.DhubError, match=message):
        dhub.evaluate(X, QUERIES, qrels, **given)


def test_numbers_that_could_be_rows_or_ids_stop_the_run():
    with pytest.raises(dhub.DhubError, match="--join position"):
        dhub.evaluate(X, QUERIES, ROWS, ids=ROWS[::-1])
    by_rows = dhub.evaluate(X, QUERIES, ROWS, ids=ROWS[::-1], join="position")
    names = [f"d{row}" for row in ROWS]
    assert by_rows.scores == dhub.evaluate(X, QUERIES, names, ids=names).scores


def test_a_gain_that_may_be_luck_is_not_recommended():
    corpus, queries, bank = hub_ridden()
    result = dhub.evaluate(corpus, queries[:6], np.arange(6), metric="cosine", reference=bank, remedies=True)
    assert result.gain_interval[0] < 0 < result.gain
    assert (result.recommendation, result.remedy) == (None, None)


def test_several_cutoffs_come_from_one_run_and_gate_a_pipeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, values in {"x": X, "q": QUERIES, "qrels": ROWS}.items():
        np.save(f"{name}.npy", values)
    words = shlex.split("evaluate x.npy --queries q.npy --qrels qrels.npy -k 10,100")
    found, alone = run_json(*words), [dhub.evaluate(X, QUERIES, ROWS, k=k) for k in (10, 100)]
    assert found["scores"] == alone[0].scores | alone[1].scores
    assert found["blockers"] == alone[0].blockers
    for margin, status in ((-0.01, 0), (0.01, 1)):
        limits = ["--fail-below", "recall@100=0.5", "--fail-below", f"ndcg@10={found['scores']['ndcg@10'] + margin}"]
        assert CliRunner().invoke(cli, [*words, *limits]).exit_code == status
    bare, named = run_json("evaluate", "--remedies", *words[1:]), run_json(*words, "--remedies", "snn,whiten")
    assert {row["reduction"] for row in bare["table"]} == {None, "whiten"}
    assert {row["reduction"] for row in named["table"]} == {None, "snn", "whiten"}


def test_repeated_queries_count_once_in_the_choice():
    answers = np.random.default_rng(0).permutation(len(X))[:30]
    how = {"metric": "cosine", "reference": BANK, "remedies": True}
    once = dhub.evaluate(X, QUERIES[:30], answers, **how)
    rounded = np.tile(QUERIES[:30], (10, 1)) * (1 + 1e-7 * np.random.default_rng(1).normal(size=(300, X.shape[1])))
    often = dhub.evaluate(X, rounded, np.tile(answers, 10), **how)
    assert often.gain_interval == pytest.approx(once.gain_interval)
    assert "30 distinct queries among 300" in often.evidence


def test_unit_vectors_get_a_remedy_that_an_index_can_serve():
    corpus, queries, bank = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, QUERIES, BANK))
    result = dhub.evaluate(corpus.astype(np.float16), queries, ROWS, reference=bank, remedies=True)
    scores = (result.remedy.query_vectors(queries) @ result.remedy.corpus_vectors().T).compute()
    assert (scores.argmax(axis=1) == ROWS).mean() > result.scores["recall@1"] + 0.05


def test_two_evaluations_are_paired_by_query(tmp_path):
    names, order = np.array([f"q{row}" for row in ROWS]), np.random.default_rng(0).permutation(len(X))
    first = dhub.evaluate(X, QUERIES, ROWS, query_ids=names, k=[10, 50], out=tmp_path / "first")
    narrow = dhub.evaluate(X[:, :12], QUERIES[order, :12], ROWS[order], query_ids=names[order], out=tmp_path / "second")
    found = dhub.diff(first, narrow)
    old, new = first.to_frame()["ndcg@10"][order].to_numpy(), narrow.to_frame()["ndcg@10"].to_numpy()
    assert found.intervals["ndcg@10"] == pytest.approx(tuple(ttest_rel(new, old).confidence_interval()))
    assert found.differences == pytest.approx(
        {name: value - first.scores[name] for name, value in narrow.scores.items()}
    )
    assert [row["after"] - row["before"] for row in found.lost] == pytest.approx(np.sort(new - old)[:20])
    assert all(row["id"] == names[order][row["row"]] for row in found.gained)
    np.testing.assert_array_equal(found.to_frame()["ndcg@10"], new - old)
    assert "points of ndcg@10 below the first" in str(found).splitlines()[0]
    words = ["diff", str(tmp_path / "first"), str(tmp_path / "second")]
    assert run_json(*words, "--out", tmp_path / "diff", "--report", tmp_path / "diff.html") == found.to_dict()
    assert dhub.open_result(tmp_path / "diff").to_dict() == found.to_dict()
    assert CliRunner().invoke(cli, [*words, "--fail-below", "ndcg@10=-0.01"]).exit_code == 1
    for other, message in [
        (dhub.evaluate(X, QUERIES[1:], ROWS[1:], query_ids=names[1:]), "1 are in only one, such as 'q0'"),
        (dhub.evaluate(X, QUERIES[order], ROWS[order]), "different judgements"),
        (dhub.evaluate(X, QUERIES, ROWS, k=3), "no cut-off in common"),
        (dhub.knn(X), "the second result is none"),
    ]:
        with pytest.raises(dhub.DhubError, match=message):
            dhub.diff(first, other)
