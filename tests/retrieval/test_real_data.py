"""What dhub advises on real data. benchmarks/advice.py, banks.py, record.py and serving.py keep the whole record."""

from functools import cache

import numpy as np
import pytest
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file

import dhub
from benchmarks.banks import banks
from benchmarks.record import load_task
from tests.retrieval.tasks import ndcg
from tests.support import public_data

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")


@cache
def real(name):
    return dict(np.load(public_data(f"retrieval/{name}.npz")))


def judge(task, **how):
    return dhub.evaluate(task["corpus"], task["queries"], task["qrels"], metric="cosine", **how)


def gain_on_unseen(task, remedy):
    unseen = task | {"queries": task["unseen"], "qrels": task["unseen_qrels"]}
    return 100 * (judge(unseen, reduction=remedy).scores["ndcg@10"] - judge(unseen).scores["ndcg@10"])


@pytest.mark.parametrize(("name", "plain", "csls"), [("e5", 43.0, 44.3), ("minilm", 40.7, 42.1)])
def test_the_chosen_remedy_gains_on_unseen_queries(name, plain, csls):
    result = judge(task := real(name), reference=task["bank"], remedies=True)
    assert [100 * row["recall@1"] for row in result.rows[:2]] == pytest.approx([plain, csls], abs=0.1)
    assert result.gain > 0.015
    assert gain_on_unseen(task, result.remedy) > 1.5


@pytest.mark.parametrize("kind", ["100 queries", "a log with Zipf repeats"])
def test_a_bank_that_could_harm_does_not(kind):
    task = real("minilm")
    result = judge(task, reference=banks(task["bank"])[kind], remedies=True)
    assert result.table["gain"].min() < 0
    assert gain_on_unseen(task, result.remedy) >= 0


def judged(name):
    return load_task(public_data(f"judged/{name}.npz"))


def test_chunks_score_as_their_documents():
    task = judged("cranfield_chunks")
    assert 100 * judge(task, documents=task["documents"]).scores["ndcg@10"] == pytest.approx(35.3, abs=0.05)


def test_whiten_is_recommended_for_a_weak_model_alone():
    weak, good = (judge(judged(name), remedies=True) for name in ("scifact_static", "cranfield_minilm"))
    assert (weak.remedy.reduction, good.remedy) == ("whiten", None)
    assert weak.gain > 0.1


@pytest.mark.parametrize("name", ["e5", "minilm"])
def test_a_bank_that_was_split_off_the_judged_queries_is_noticed(name):
    task = real(name)
    half = task | {"queries": task["queries"][::2], "qrels": task["qrels"][::2]}
    with pytest.warns(dhub.DhubWarning, match="split in two"):
        result = judge(half, reference=task["queries"][1::2], remedies=True)
    assert {row["reduction"] for row in result.rows} == {None, "whiten"}


@pytest.mark.parametrize("reduction", ["sinkhorn", "whiten"])
def test_rows_that_come_later_score_as_after_a_full_fit(reduction):
    task = real("e5")
    late, how = np.arange(2000) % 10 == 0, {"reference": task["bank"]} if reduction == "sinkhorn" else {}
    early, full = (
        dhub.fit_remedy(x, reduction, metric="cosine", **how) for x in (task["corpus"][~late], task["corpus"])
    )
    index = np.empty_like(refitted := full.corpus_vectors().compute())
    index[~late], index[late] = early.corpus_vectors().compute(), early.corpus_vectors(task["corpus"][late]).compute()
    scores = [
        ndcg(np.argsort(-remedy.query_vectors(task["queries"]).compute() @ rows.T)[:, :10], task["qrels"]).mean()
        for remedy, rows in ((early, index), (full, refitted))
    ]
    assert abs(scores[0] - scores[1]) < 0.005


def test_an_audit_of_queries_recommends_nothing():
    task = real("e5")
    found = dhub.audit(task["corpus"][:200], queries=task["queries"][:100], metric="cosine", remedies=True).remedies
    assert min(row["robin_hood"] for row in found.rows) < found.rows[0]["robin_hood"]
    assert (found.recommendation, found.command) == (None, None)
    assert "dhub evaluate" in found.evidence


def test_cosine_is_tried_and_the_advice_without_labels_gains():
    faces = loadmat(public_data("labelled/warpAR10P.mat"))
    rows = dhub.audit(faces["X"], labels=faces["Y"].ravel(), remedies=True).remedies.rows
    accuracy = {row["name"]: round(100 * row["accuracy"], 1) for row in rows}
    assert accuracy["cosine"] > max(accuracy[row["name"]] for row in rows if row["p"] and not row["reduction"])
    advice = dhub.audit(faces["X"], remedies=True).remedies.recommendation
    assert (advice, accuracy["euclidean"], accuracy[advice]) == ("nicdm over cosine", 54.6, 72.3)


def test_a_norm_on_the_edge_of_the_grid_is_called_unproved():
    x = load_svmlight_file(public_data("splice_scale"))[0].toarray()
    found = dhub.select_p(x, ps=[1, 1.5, 2])
    assert (found.best_p, found.to_dict()["on_edge"]) == (1, True)
    assert "p = 1 is the edge of the grid, so one beyond it may do better still" in " ".join(str(found).split())
    assert not dhub.select_p(x, ps=[2]).on_edge
