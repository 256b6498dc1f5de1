"""What `since` spares, what it says, and when it computes afresh. tests/exactness holds it to fresh runs."""

import tarfile

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dhub
from dhub.engine import validation
from tests.pipelines.commands import run, run_json
from tests.support import assert_same_result, contents, public_data

X = np.random.default_rng(0).normal(size=(420, 12)).astype(np.float32)
OLD, NEW = X[:400], X[2:405]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    dhub.audit(OLD, ids=np.arange(400), out=(path := tmp_path_factory.mktemp("since") / "earlier"))
    return path


def test_only_new_rows_and_those_that_lost_a_neighbour_are_searched(earlier):
    edited = NEW.copy()
    edited[50] = X[419]
    found = dhub.knn(edited, ids=np.arange(2, 405), since=earlier)
    distances = cdist(edited, edited) + np.diag(np.full(403, np.inf))
    np.testing.assert_array_equal(found.indices, np.argsort(distances, axis=1)[:, :10])
    told = found.provenance["since"]
    assert told["rows"] == {"X": {"kept": 397, "added": 5, "removed": 2, "changed": 1}}
    bereft = np.isin(np.argsort(cdist(OLD, OLD), axis=1)[:, 1:12], [0, 1, 52]).any(axis=1).sum()
    assert 6 < told["searches"][0]["lists_searched"] <= 6 + bereft


def test_new_queries_cost_their_own_lists_and_a_shuffle_none(earlier):
    asked = dhub.knn(OLD, queries=X[400:415])
    more = dhub.knn(OLD, queries=X[:399:-1], since=asked)
    assert_same_result(more, dhub.knn(OLD, queries=X[:399:-1]))
    assert more.provenance["since"]["searches"][0]["share_of_pairs"] == 5 / 20
    assert dhub.audit(OLD[::-1], since=earlier).provenance["since"]["searches"][0]["share_of_pairs"] == 0


def test_with_nothing_changed_nothing_is_computed_and_the_result_stands_alone(tmp_path, monkeypatch):
    first, fresh = dhub.audit(OLD, ids=list(map(str, range(400))), out=tmp_path / "a"), dhub.audit(NEW)
    with monkeypatch.context() as patched:
        patched.delattr("dhub.engine.session.Session.run")
        again = dhub.audit(OLD.astype(float), ids=list(map(str, range(400))), since=first, out=tmp_path / "b")
    assert_same_result(again, first)
    (tmp_path / "a").rename(tmp_path / "gone")
    assert_same_result(dhub.audit(NEW, since=again), fresh)


@pytest.mark.parametrize("given", [{"labels": np.arange(400) % 3}, {"k": 4}, {"ids": np.arange(400) + 1}], ids=str)
def test_the_same_rows_under_other_arguments_are_not_the_same_result(earlier, given):
    given = {"ids": np.arange(400)} | given
    found = dhub.audit(OLD, since=earlier, **given)
    assert_same_result(found, dhub.audit(OLD, **given))
    assert found.provenance["since"]["searches"][0]["lists_searched"] == 0


def test_hashes_that_the_survey_has_no_room_for_come_from_a_second_reading(earlier, monkeypatch):
    fresh = dhub.knn(NEW)
    monkeypatch.setattr(validation, "_ROOM_PER_HASH", 2**60)
    assert_same_result(dhub.knn(NEW, since=earlier), fresh)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"metric": "cosine"}, "has metric='euclidean', not 'cosine'"),
        ({"ties": "index"}, "has ties='hash', not 'index'"),
        ({"k": 11}, "need 11 neighbours, and the earlier result keeps 10"),
        ({"queries": X[:9]}, "with X alone, does not hold such lists"),
        ({"reduction": "ls"}, "has reduction=None, not 'ls'"),
        ({"reduction": "mp"}, "under mp, every row bears on every distance"),
        ({"reduction": "sinkhorn"}, "under sinkhorn"),
        ({"sample": 50}, "drawn anew"),
        ({"X": NEW + 1}, "so much has changed"),
        ({"X": NEW[:, :5]}, "has features=12, not 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_it_cannot_help_it_says_why_and_computes_afresh(earlier, given, reason):
    given = {"X": NEW} | given
    with pytest.warns(dhub.DhubWarning, match=f"computed afresh: .*{reason}"):
        found = dhub.audit(**given, since=earlier)
    assert_same_result(found, dhub.audit(**given))


def test_a_damaged_or_released_result_is_passed_over_and_left_as_it_is(tmp_path):
    dhub.knn(OLD, out=tmp_path / "damaged")
    chunks = contents(tmp_path / "damaged" / "arrays" / "basis.X")
    next(path for path in chunks if path.name != "zarr.json").write_bytes(b"")
    with pytest.warns(dhub.DhubWarning, match="it is damaged"):
        assert_same_result(dhub.knn(NEW, since=tmp_path / "damaged"), dhub.knn(NEW))
    with tarfile.open(public_data("../released/325e063/stores.tar.gz")) as stores:
        stores.extractall(tmp_path, filter="data")
    before = contents(old := tmp_path / "stores" / "audit")
    with pytest.warns(dhub.DhubWarning, match="another version of dhub wrote it"):
        assert_same_result(dhub.audit(NEW, since=old), dhub.audit(NEW))
    assert contents(old) == before


def test_the_command_and_its_refusals(earlier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("new.npy", NEW)
    before = contents(earlier)
    assert run_json("audit", "new.npy", "--since", earlier) == run_json("audit", "new.npy")
    dhub.diff(earlier, earlier, out="diff")
    refused = {
        ("--since", earlier, "--out", earlier, "--overwrite"): "overlaps the input",
        ("--since", earlier, "--out", earlier / "inside"): "overlaps the input",
        ("--since", earlier, "--report", earlier / "report.html"): "lie inside",
        ("--since", earlier, "--table", earlier / "rows.csv"): "overlaps the input",
        ("--since", "misspelt"): "misspelt does not exist",
        ("--since", "new.npy"): "is not a dhub result",
        ("--since", "diff"): "this is the result of diff",
    }
    for words, message in refused.items():
        with pytest.raises(dhub.DhubError, match=message):
            run("audit", "new.npy", *words)
    with pytest.raises(dhub.DhubError, match="not a ndarray"):
        dhub.knn(NEW, since=OLD)
    assert contents(earlier) == before
