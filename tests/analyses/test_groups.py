"""The tables of groups, against pandas on the lists and the per-point values."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import skew

import dhub
from dhub.analyses.hubness import by_group
from tests.pipelines.commands import run, run_json
from tests.support import cut_into

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(300, 24)), rng.normal(size=(80, 24))
GROUPS, ASKERS = rng.choice(["B", "T", "=NK", "é"], 300, p=[0.5, 0.3, 0.15, 0.05]), rng.choice(["T", "x", "B"], 80)


def edges_of(queries, groups, askers, k=10):
    distances = cdist(X, X) + np.diag([np.inf] * 300) if queries is None else cdist(queries, X)
    rows = np.argsort(distances, axis=1)[:, :k].ravel()
    return pd.DataFrame({"lister": np.repeat(askers, k), "row": rows, "listed": groups[rows]})


def check(result, edges, groups):
    counts = np.bincount(edges["row"], minlength=300)
    table, members = result.groups, pd.Series(counts).groupby(groups)
    expected = {
        "size": members.size(),
        "mean_k_occurrence": members.mean(),
        "skewness": members.apply(lambda own: skew(own) if own.std() > 0 else 0),
        "hub_share": members.apply(lambda own: (own >= result.hubness.hub_threshold).mean()),
        "antihub_share": members.apply(lambda own: (own == 0).mean()),
    }
    pd.testing.assert_frame_equal(
        table.loc[table["size"] > 0, list(expected)], pd.DataFrame(expected), check_dtype=False, check_names=False
    )
    mixing = pd.crosstab(edges["lister"], edges["listed"]).div(edges["lister"].value_counts(), axis=0)
    mixing = mixing.reindex(index=result.mixing.index, columns=result.mixing.columns).fillna(0)
    assert (set(mixing.index), set(mixing.columns)) == (set(edges["lister"].dropna()), set(members.groups))
    np.testing.assert_allclose(result.mixing, mixing)
    own = {name: mixing.loc[name, name] for name in mixing.index.intersection(mixing.columns)}
    assert table["own_share"].dropna().to_dict() == pytest.approx(own)
    listed = edges.groupby(["lister", "row"]).size().rename("lists").reset_index()
    hubs = listed.sort_values(["lister", "lists", "row"], ascending=[True, False, True]).groupby("lister").head(5)
    assert result.group_hubs[["group", "row", "lists"]].values.tolist() == hubs.values.tolist()
    assert result.group_hubs["k_occurrence"].tolist() == counts[hubs["row"]].tolist()


def test_a_self_join_is_split_by_group_and_reopens(tmp_path):
    dhub.audit(X, groups=GROUPS, out=tmp_path / "kept")
    result = dhub.open_result(tmp_path / "kept")
    check(result, edges_of(None, GROUPS, GROUPS), GROUPS)
    assert result.to_frame()["group"].tolist() == GROUPS.tolist()
    as_json = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert as_json["mixing"]["B"] == pytest.approx(result.mixing.loc["B"].to_dict())
    pd.testing.assert_frame_equal(dhub.hubness(result, groups=GROUPS).groups, result.groups)
    assert dhub.audit(X).groups is None


def test_many_groups_in_batches_and_rows_without_one():
    groups = np.where(rng.random(300) < 0.1, np.nan, rng.integers(0, 90, 300))
    batches = mock.patch.object(by_group, "_pairs_at_once", return_value=200)
    with cut_into(3, 50), batches, pytest.warns(dhub.DhubWarning, match="rows are in no group"):
        result = dhub.audit(X, groups=groups)
    whole = pd.array(groups).astype("Int64").to_numpy(object, na_value=None)
    check(result, edges_of(None, whole, whole), whole)
    assert f"({len(result.groups) - 30} more groups" in str(result)


def test_each_side_may_have_groups():
    edges = edges_of(Q, GROUPS, ASKERS)
    both = dhub.audit(X, queries=Q, groups=GROUPS, query_groups=ASKERS)
    check(both, edges, GROUPS)
    assert both.groups.loc["x", ["size", "queries"]].tolist() == [0, (ASKERS == "x").sum()]
    askers, corpus = dhub.audit(X, queries=Q, query_groups=ASKERS), dhub.audit(X, queries=Q, groups=GROUPS)
    columns = ["group", "row", "lists"]
    pd.testing.assert_frame_equal(askers.group_hubs[columns], both.group_hubs[columns])
    assert (askers.mixing, corpus.mixing, "group" in askers.to_frame()) == (None, None, False)
    top = edges[edges["listed"] == "T"]["row"].value_counts()
    assert corpus.group_hubs.query("group == 'T'")["lists"].tolist() == top.head(5).tolist()
    assert "its top hub" in str(askers)


def test_distortion_has_each_groups_means():
    weights, measures = rng.integers(0, 3, 300), ["sigma", "point_sigma", "local"]
    table = dhub.distortion(X, {"a": X[:, :2], "b": X[:, :9]}, groups=GROUPS, weights=weights, measures=measures)
    for result in (table, table["a"]):
        points = result.to_frame().drop(columns="row").groupby("group")
        pd.testing.assert_frame_equal(result.groups.drop(columns="size"), points.mean(), check_like=True)
        assert result.groups["size"].tolist() == points.size().tolist()
    assert set(table["a"].groups) == {"size", "sigma", "trustworthiness", "continuity", "overlap"}
    assert table.to_dict()["embeddings"]["a"]["groups"][0]["group"] == "=NK"
    audit, alone = dhub.audit(X, groups=GROUPS, embedding=X[:, :2]), dhub.distortion(X, X[:, :2], groups=GROUPS)
    pd.testing.assert_frame_equal(audit.groups[["size", "sigma", "overlap"]], alone.groups)


def test_the_commands_take_a_column_or_a_file_and_other_groups_are_another_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("f").assign(kind=GROUPS).to_csv("x.csv", index=False)
    pd.DataFrame(Q).add_prefix("f").assign(kind=ASKERS).to_csv("q.csv", index=False)
    pd.Series(GROUPS, name="kind").to_csv("groups.csv", index=False)
    np.save("y.npy", X[:, :2])
    words = "audit x.csv --groups kind --queries q.csv --query-groups kind --table t.csv -o kept"
    printed, kept = run(*words.split()), dhub.open_result("kept")
    check(kept, edges_of(Q, GROUPS, ASKERS), GROUPS)
    assert run(*kept.provenance["command"].split()[1:]) == printed
    assert "'=NK" in set(pd.read_csv("t.csv")["group"])
    assert len(run_json("distortion", "x.csv", "y.npy", "--groups", "groups.csv")["groups"]) == 4
    dhub.audit(X, groups=GROUPS, out="array")
    with pytest.raises(dhub.DhubError, match="overwrite"):
        dhub.audit(X, groups=GROUPS[::-1], out="array")
    with pytest.raises(dhub.DhubError, match="overlaps the input"):
        run("audit", "x.csv", "--groups", "groups.csv", "--table", "groups.csv", "--overwrite")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dhub.audit(X, groups=GROUPS[:7]), "300"),
        (lambda: dhub.audit(X, queries=Q, query_groups=GROUPS), "query_groups"),
        (lambda: dhub.audit(X, query_groups=ASKERS), "needs queries"),
        (lambda: dhub.audit(X, groups=GROUPS, sample=50), "does not combine with sample"),
        (lambda: dhub.audit(X, groups=[""] * 300), "all empty"),
        (lambda: dhub.distortion(X, X, groups=GROUPS, sample=50), "estimates only"),
        (lambda: dhub.distortion(X, X, groups=GROUPS, measures="stress"), "neither point_sigma"),
    ],
)
def test_groups_that_cannot_be_used_are_refused(call, message):
    with pytest.raises(dhub.DhubError, match=message):
        call()
