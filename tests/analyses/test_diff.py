"""Diffs of two audits, against counts by brute force."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist
from scipy.stats import binomtest

import dhub
from dhub.cli.commands import dhub as cli
from dhub.stats import changes
from tests.pipelines.commands import run, run_json
from tests.support import public_data

X = np.random.default_rng(0).normal(size=(420, 25))
IDS = np.array([f"doc-{row}" for row in range(420)], object)


def lists(rows):
    return np.argsort(cdist(rows, rows) + np.diag(np.full(len(rows), np.inf)), axis=1)[:, :10]


def counts(rows, ids):
    return dict(zip(ids, np.bincount(lists(rows).ravel(), minlength=len(rows)).tolist(), strict=True))


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Overnight, 5 rows go and 20 come, all are shuffled, and one of the new ones is the mean of all."""
    folder, order = tmp_path_factory.mktemp("nights"), np.random.default_rng(1).permutation(np.arange(5, 420))
    later = np.vstack([X[:-1], X.mean(axis=0)])[order]
    before = dhub.audit(X[:400], ids=IDS[:400], out=folder / "before")
    after = dhub.audit(later, ids=IDS[order], out=folder / "after")
    return folder, before, after, counts(X[:400], IDS[:400]), counts(later, IDS[order]), lists(later), order


def test_with_significance_1_every_crossing_is_listed_with_both_counts(nights):
    _, before, after, old, new, *_ = nights
    found = dhub.diff(before, after, significance=1)
    hubs = [{name for name, count in each.items() if count >= 20} for each in (old, new)]
    assert {hub["id"] for hub in found.new_hubs} == hubs[1] - hubs[0]
    assert {hub["id"] for hub in found.gone_hubs} == hubs[0] - hubs[1]
    assert found.turnover == {"new": len(hubs[1] - hubs[0]), "gone": len(hubs[0] - hubs[1])}
    risen = {name for name in new if new[name] > old.get(name, 0)}
    assert {hub["id"] for hub in found.risers} == risen - (hubs[1] - hubs[0])
    for hub in found.new_hubs + found.gone_hubs + found.risers:
        assert (hub["before"], hub["after"]) == (old.get(hub["id"]), new.get(hub["id"]))
    assert (found.joined_by, found.n_added, found.n_removed) == ("id", 20, 5)
    assert found.changes["skewness"] == after.hubness.skewness - before.hubness.skewness
    table = found.to_frame().set_index("id")
    assert table["after"].to_dict() == new
    assert table["before"].dropna().to_dict() == {name: old[name] for name in new if name in old}
    assert set(table.index[table["change"] == "new hub"]) == hubs[1] - hubs[0]


def test_only_the_planted_row_is_beyond_chance_and_its_listers_are_told(nights):
    _, before, after, _, _, later, order = nights
    found, back = dhub.diff(before, after), dhub.diff(after, before)
    (hub,) = found.new_hubs
    assert (hub["id"], hub["why"][0], found.risers, found.gone_hubs) == ("doc-419", "added", [], [])
    listers = np.flatnonzero((later == hub["row"]).any(axis=1))
    assert hub["new_lists"] == (order[listers] >= 400).sum()
    assert {each["id"] for each in hub["listed_by"]} <= set(IDS[order[listers]])
    assert [(each["id"], each["why"][0], each["after"]) for each in back.gone_hubs] == [("doc-419", "removed", None)]
    assert "1 new hub" in str(found)


def test_unrelated_is_the_share_of_pairs_of_lists_with_nothing_else_in_common(nights):
    _, before, after, *_, later, _ = nights
    few = [hub for hub in dhub.diff(before, after, significance=1).risers if 2 <= hub["after"] <= 16]
    assert few
    for hub in few:
        own = [set(row) for row in later.tolist() if hub["row"] in row]
        assert hub["unrelated"] == np.mean([len(a & b) == 1 for at, a in enumerate(own) for b in own[:at]])


def test_a_row_that_changes_under_its_id_is_caught_and_a_flood_of_listers_is_named():
    before, edited = dhub.audit(X), X.copy()
    quiet, top = int(np.argmin(before.hubness.k_occurrence)), before.hubness.top_hubs[0]["row"]
    edited[quiet] = 0
    assert [hub["row"] for hub in dhub.diff(before, dhub.audit(edited)).new_hubs] == [quiet]
    flood = X[top] + 0.5 * np.random.default_rng(2).normal(size=(200, 25))
    riser = dhub.diff(before, dhub.audit(np.vstack([X, flood]))).risers[0]
    assert (riser["row"], riser["why"][-1]) == (top, "new_listers")


def test_a_rise_is_a_binomial_tail_and_ordinary_newcomers_seldom_alarm():
    expected = 100 * binomtest(40, 45, 2 / 3, alternative="greater").pvalue
    assert changes.chance_of_rise(np.array([5]), np.array([40]), 2, 100) == pytest.approx(expected)
    rng = np.random.default_rng(0)
    for draw, least in ((lambda: rng.pareto(2, 2020) * 30, 0.03), (lambda: rng.lognormal(2, 0.7, 2020), 0.02)):
        nights = [rng.poisson(draw()) for _ in range(1500)]
        fired = np.mean([changes.chance_of_newcomer(each[20:], each[:20]).min() <= 0.05 for each in nights])
        assert least < fired < 0.065
    assert changes.chance_of_newcomer(np.full(500, 10), np.array([10, 11])).min() > 0.01


def test_a_join_by_number_and_a_sample_are_told(nights):
    with pytest.warns(dhub.DhubWarning, match="Only one of the audits has ids"):
        assert dhub.diff(nights[1], dhub.audit(X[:400])).alarms == []
    with pytest.warns(dhub.DhubWarning, match="sampled audit"):
        found = dhub.diff(nights[1], dhub.audit(X[:400], sample=300))
    assert (found.alarms, found.new_hubs) == (None, None)
    as_numbers, as_text = (dhub.audit(X[:400], ids=np.arange(400).astype(kind)) for kind in (int, str))
    assert dhub.diff(as_numbers, as_text).n_added == 0


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"ids": ["doc-0", *IDS[:399]]}, "repeat.*doc-0"),
        ({"ids": np.arange(400)}, "no id in common"),
        ({"metric": "cosine"}, "differ in metric, which is euclidean and then cosine"),
        ({"k": 5}, "differ in k"),
        ({"reduction": "ls"}, "differ in reduction"),
        ({"queries": X[400:]}, "Only the second audit has queries"),
    ],
)
def test_audits_that_cannot_be_compared_stop_it(nights, how, message):
    with pytest.raises(dhub.DhubError, match=message):
        dhub.diff(nights[1], dhub.audit(X[:400], **how))


def test_the_command_fails_on_a_new_hub_and_keeps_its_result(nights, monkeypatch):
    monkeypatch.chdir(nights[0])
    words = "diff before after --fail-above new_hubs=0 --fail-above robin_hood=0.5 --out kept --table rows.csv --json"
    failed = CliRunner().invoke(cli, words.split(), catch_exceptions=False)
    assert (failed.exit_code, failed.stderr) == (1, "Failed: new_hubs is 1, above 0.\n")
    assert json.loads(failed.stdout) == dhub.open_result("kept").to_dict() == run_json("diff", "before", "after")
    assert len(Path("rows.csv").read_text().splitlines()) == 416
    assert "No hub has changed" in run("diff", "after", "after", "--fail-above", "new_hubs=0")
    refused = {
        "before after --out before --overwrite": "overlaps the input",
        "before after --fail-above speed=1": "does not measure",
        "before kept": "the second is a diff result",
        "before after --significance 5": "at most 1",
    }
    for words, message in refused.items():
        with pytest.raises(dhub.DhubError, match=message):
            run("diff", *words.split())
    with pytest.raises(dhub.DhubError, match="only the hubness of one"):
        dhub.diff(nights[1].hubness, nights[2])


def test_an_audit_that_the_first_release_stored_serves(tmp_path):
    if not (archive := public_data("../released/325e063/stores.tar.gz")).exists():
        pytest.skip("The first release's stores are not beside the public data")
    with tarfile.open(archive) as stores:
        stores.extractall(tmp_path, filter="data")
    old = dhub.open_result(tmp_path / "stores" / "audit")
    found = dhub.diff(dhub.audit(X[:120], 5, ids=IDS[:120]), old, significance=1)
    assert {hub["id"] for hub in found.new_hubs} <= set(IDS[np.asarray(old.hubness.hubs)])
    assert found.new_hubs[0]["after"] == old.hubness.k_occurrence[found.new_hubs[0]["row"]].compute()
