"""The nightly check: what broke is named, and ordinary edits raise no alarm."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist

import dhub
from dhub.cli import process
from dhub.cli.commands import dhub as cli
from tests.support import public_data

rng = np.random.default_rng(0)
X, QUERIES = rng.normal(size=(500, 12)), rng.normal(size=(200, 12))
IDS = np.array([f"doc-{row}" for row in range(500)], object)
OTHER_MODEL = X @ np.linalg.qr(rng.normal(size=(12, 12)))[0]
#: Tonight's rows and ids, the first alarm's cause, and the number of changed vectors.
NIGHTS = {
    "slipped": (np.roll(X, 1, axis=0), IDS, "moved", 500),
    "a quarter from another model": (np.vstack([X[:375], OTHER_MODEL[375:]]), IDS, "changed", 125),
    "truncated": (X[:40], IDS[:40], "missing", 0),
    "exported twice": (np.vstack([X, X[:100]]), [*IDS, *(IDS[:100] + "b")], "copies", 0),
    "rounded anew": (X.astype(np.float32), IDS, None, 500),
    "a few edited": (np.vstack([OTHER_MODEL[:5], X[5:]]), IDS, None, 5),
}


def named_lists(rows, ids, queries):
    distances = cdist(rows if queries is None else queries, rows)
    distances += np.diag(np.full(len(rows), np.inf)) if queries is None else 0
    owners = ids if queries is None else range(len(queries))
    return {owner: {ids[row] for row in own} for owner, own in zip(owners, np.argsort(distances)[:, :10], strict=True)}


@pytest.mark.parametrize("queries", [None, QUERIES], ids=["self-join", "queries"])
@pytest.mark.parametrize("night", NIGHTS)
def test_the_alarm_names_the_cause(night, queries):
    rows, ids, cause, changed = NIGHTS[night]
    reordered = None if queries is None else queries[::-1]
    found = dhub.diff(dhub.audit(X, ids=IDS, queries=queries), dhub.audit(rows, ids=ids, queries=reordered))
    assert (next((alarm["cause"] for alarm in found.alarms), None), found.n_changed) == (cause, changed)
    assert str(found).startswith("Alarm: " if cause else "No alarm")
    assert found.to_frame()["vector_changed"].sum() == changed
    if cause != "copies":  # brute force does not break their ties in the same way
        old, new = named_lists(X, IDS, queries), named_lists(rows, ids, queries)
        assert found.list_overlap == pytest.approx(np.mean([len(old[key] & new[key]) for key in new]) / 10)


def test_added_rows_of_another_model_stand_apart_and_a_new_subject_does_not():
    task = np.load(public_data("retrieval/minilm.npz"))
    rows, is_new = task["corpus"].astype(np.float32), task["groups"] == "matplotlib"
    before, added = dhub.audit(rows[~is_new], metric="cosine"), rows[is_new]
    for batch, stands_apart in ((added, False), (added[:, ::-1], True)):
        found = dhub.diff(before, dhub.audit(np.vstack([rows[~is_new], batch]), metric="cosine"))
        assert ("apart" in [alarm["cause"] for alarm in found.alarms]) == stands_apart


def test_the_same_rows_in_another_order_have_the_same_lists():
    rows, order = X.copy(), rng.permutation(500)
    rows[-30:] = rows[0]
    found = dhub.diff(dhub.audit(rows, ids=IDS), dhub.audit(rows[order], ids=IDS[order]), significance=1)
    assert (found.list_overlap, found.n_changed, found.alarms, found.turnover) == (1, 0, [], {"new": 0, "gone": 0})


def test_without_ids_a_shift_asks_for_them():
    assert "--ids" in dhub.diff(dhub.audit(X), dhub.audit(X[1:])).alarms[0]["text"]


def test_a_query_that_is_asked_again_and_again_makes_no_hub():
    repeated = np.vstack([QUERIES, QUERIES[[0] * 300]])
    assert dhub.diff(dhub.audit(X, queries=QUERIES), dhub.audit(X, queries=repeated)).alarms == []


def test_limits_hold_from_above_and_from_below(tmp_path):
    stores = [str(tmp_path / name) for name in ("before", "after")]
    for rows, store in zip((X, np.roll(X, 1, axis=0)), stores, strict=True):
        dhub.audit(rows, ids=IDS, out=store)
    for limit, message in (("--fail-above=alarms=0", "another id"), ("--fail-below=list_overlap=0.9", "below 0.9")):
        failed = CliRunner().invoke(cli, ["diff", *stores, limit], catch_exceptions=False)
        assert (failed.exit_code, message in failed.stderr) == (1, True)
        assert CliRunner().invoke(cli, ["diff", stores[0], stores[0], limit]).exit_code == 0


def test_a_bug_does_not_exit_like_an_alarm(monkeypatch, capsys):
    monkeypatch.setattr(process, "_set_up_output", lambda: None)
    monkeypatch.setattr(process.signal, "signal", lambda *_: None)
    monkeypatch.setattr(process.sys, "unraisablehook", process.sys.unraisablehook)
    monkeypatch.setattr(process.dhub, "main", lambda **_: 1 / 0)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    with pytest.raises(SystemExit, match="70"):
        process.main()
    assert "ZeroDivisionError" in capsys.readouterr().err
