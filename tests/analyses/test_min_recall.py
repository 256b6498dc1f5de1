"""What `min_recall` refuses, when it runs the exact search, and how every output says that lists are approximate."""

import json
import logging
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import dhub
from dhub.engine.probing import search
from dhub.engine.session import Session
from dhub.search import approximate
from dhub.sklearn import KNeighborsTransformer
from tests.regions import curved, probing

X = curved(2000)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    out, classes = tmp_path_factory.mktemp("approximate") / "audit.zarr", (X[:, 0] > 0).astype(int)
    with probing():
        dhub.audit(X, min_recall=0.85, labels=classes, groups=classes, ids=np.arange(2000) + 7, out=out)
    return dhub.open_result(out)


@pytest.mark.parametrize("value", [0, 1, 95, -0.5, float("nan"), "high", True])
def test_a_goal_must_be_a_share(value):
    with pytest.raises(ValueError, match="min_recall"):
        dhub.knn(X, min_recall=value)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"metric": "manhattan"}, "not manhattan"),
        ({"p": 0.5}, "serves the metrics"),
        ({"reduction": "mp_gauss"}, "mp_gauss takes its statistics from all pairs"),
        ({"remedies": True}, "combine with remedies"),
        ({"sample": 100}, "combine with sample"),
        ({"embedding": X[:, :2]}, "combine with embedding"),
        ({"X": scipy.sparse.csr_array(X)}, "is sparse"),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_what_it_does_not_serve_is_refused(how, cause, dry_run):
    with pytest.raises(ValueError, match=f"{cause}.*Leave min_recall out"):
        dhub.audit(**{"X": X} | how, min_recall=0.9, dry_run=dry_run)


@pytest.mark.parametrize("reduction", [None, "ls", "mp"])
def test_small_data_gets_the_exact_lists(reduction):
    graph, exact = (dhub.knn(X[:600], reduction=reduction, min_recall=goal) for goal in (0.9, None))
    assert (graph.exact, graph.recall, graph.recall_interval) == (True, 1, [1, 1])
    assert repr(graph).startswith("The exact 10 nearest")
    np.testing.assert_array_equal(graph.indices.compute(), exact.indices.compute())


def test_noise_is_noticed_before_any_row_is_moved():
    run, titles = Session.run, []

    def until_exact(session, name, title, *more):
        titles.append(title)
        if title.startswith("Neighbours"):
            raise KeyboardInterrupt
        return run(session, name, title, *more)

    noise = np.random.default_rng(0).standard_normal((300_000, 48), np.float32)
    with mock.patch.object(Session, "run", until_exact), pytest.raises(KeyboardInterrupt):
        dhub.knn(noise, min_recall=0.9)
    assert "Trying the regions" in titles
    assert "Finding regions" not in titles


def test_every_output_says_so(audited, tmp_path):
    recall, exact = audited.graph.recall, dhub.audit(X, ids=np.arange(2000) + 7)
    assert 0.85 < recall < 1
    for result in (audited, audited.graph, audited.hubness, dhub.hubness(audited), dhub.diff(exact, audited)):
        assert "approximate lists" in repr(result).partition(".\n")[0]
        assert "approximate lists" in result._repr_html_()
        assert json.loads(json.dumps(result.to_dict()))["approximate"]["recall"] == recall
    assert "approximate" not in repr(exact)
    assert "apparent anti-hubs" in repr(audited)
    assert "approximate lists" in audited.plot().get_suptitle()
    audited.write_report(tmp_path / "report.html")
    assert "with no approximate search" not in (tmp_path / "report.html").read_text()
    audited.write_table(tmp_path / "points.csv")
    for table in (pd.read_csv(tmp_path / "points.csv"), audited.groups, audited.disagreements):
        np.testing.assert_allclose(table["list_recall"], recall)


def test_the_reported_recall_is_what_recall_finds(audited):
    low, high = audited.graph.recall_interval
    assert low - 0.01 < dhub.recall(X, audited, ids=np.arange(2000) + 7).recall < high + 0.01


def test_approximate_lists_are_neither_ground_truth_nor_a_start(audited, tmp_path):
    with pytest.raises(ValueError, match="ground truth"):
        audited.graph.export(tmp_path / "truth.ivecs")
    assert not list(tmp_path.iterdir())
    with pytest.warns(dhub.DhubWarning, match="its lists are approximate"):
        updated = dhub.knn(X, since=audited)
    np.testing.assert_array_equal(updated.indices.compute(), dhub.knn(X).indices.compute())
    with probing(), pytest.warns(dhub.DhubWarning, match="min_recall does not start from earlier"):
        assert not dhub.knn(X, min_recall=0.85, since=updated).exact


@pytest.mark.parametrize("reduction", [None, "nicdm", "mp"])
def test_the_transformer_passes_it_on(reduction):
    with probing(), mock.patch.object(search, "search", side_effect=search.search) as probed:
        fitted = KNeighborsTransformer(n_neighbors=10, reduction=reduction, min_recall=0.85).fit(X)
    exact = KNeighborsTransformer(n_neighbors=10, reduction=reduction).fit(X)
    assert probed.call_count == (2 if reduction == "nicdm" else 1)
    assert 0.85 <= fitted.recall_ < exact.recall_ == 1
    for rows in (X, curved(50, seed=1)):
        found, expected = (each.transform(rows).astype(bool) for each in (fitted, exact))
        assert found.multiply(expected).sum() > 0.8 * expected.sum()


def test_a_dry_run_gives_both_times():
    many = np.broadcast_to(curved(4000), (2500, 4000, 24))
    lazy = pytest.importorskip("dask.array").from_array(many, (25, 4000, 24), name=False).reshape(-1, 24)
    exact, probed = (dhub.knn(lazy, min_recall=goal, memory="4GB", dry_run=True) for goal in (None, 0.95))
    assert exact.approximate_seconds < exact.estimated_seconds / 5
    assert probed.estimated_seconds == probed.approximate_seconds < probed.exact_seconds / 5
    assert probed.bytes_written > lazy.nbytes
    assert "--min-recall 0.95" in repr(exact)
    assert "the exact search is as fast" in repr(dhub.knn(X, min_recall=0.95, dry_run=True))


@pytest.mark.parametrize(("how", "said"), [({}, True), ({"p": 1}, False)])
def test_a_long_exact_run_says_what_it_would_save(caplog, how, said):
    with (
        caplog.at_level(logging.INFO, "dhub"),
        mock.patch.object(approximate, "_LONG", 1),
        mock.patch("dhub.search.since.searches.search", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        dhub.knn(curved(1_000_000), **how)
    assert ("--min-recall 0.95" in caplog.text) == said
