"""Estimates from a sample: the sampled rows' own values are exact, and every text says that the rest is estimated."""

import numpy as np
import pytest
import scipy.sparse
from scipy.stats import binomtest

import dhub
from benchmarks import sampling as study
from dhub.errors import InputError
from dhub.stats.sampling import draw
from tests import reference
from tests.exactness.test_neighborhoods import local_measures, ranks
from tests.support import cut_into

rng = np.random.default_rng(0)
N = 400
LABELS = rng.integers(0, 2, N)
X = rng.normal(size=(N, 12)) + 0.6 * LABELS[:, None]


def lists_of(distances, k):
    return np.argsort(distances + np.diag(np.full(len(distances), np.inf)), axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize("k", [2, 10])
def test_accuracy_is_that_of_the_sampled_rows_among_all(k):
    found = dhub.audit(X, k, labels=LABELS, sample=80, seed=3)
    votes = LABELS[lists_of(reference.distances(X), 5)].sum(axis=1) >= 3
    correct = (votes == LABELS)[draw(N, 80, 3)]
    assert found.accuracy == correct.mean()
    ends = np.array(binomtest(correct.sum(), 80).proportion_ci())
    assert found.accuracy_interval == pytest.approx(found.accuracy + (ends - found.accuracy) * (1 - 80 / N) ** 0.5)
    assert "Accuracy: about" in str(found)
    assert found.hubness.skewness == dhub.audit(X, k, sample=80, seed=3).hubness.skewness


@pytest.mark.filterwarnings("ignore:.*rows have no label")
def test_rows_without_a_label_are_not_scored():
    some = np.where(np.arange(N) % 3, LABELS, np.nan)
    whole, exact = (dhub.audit(X, labels=some, sample=size) for size in (N, None))
    assert whole.accuracy_interval == [exact.accuracy] * 2
    some[draw(N, 20, 0)] = np.nan
    with pytest.warns(dhub.DhubWarning, match="No sampled row has a label"):
        assert dhub.audit(X, labels=some, sample=20).accuracy is None


@pytest.mark.parametrize("form", ["dense", "ties", "sparse", "precomputed", "weighted"])
def test_local_measures_are_those_of_the_sampled_rows_among_all(form):
    x = X.round() if form in ("ties", "sparse") else X
    y, kept = x[:, :4], np.arange(N) % 4 > 0 if form == "weighted" else np.ones(N, bool)
    dx, dy, n = reference.distances(x[kept]), reference.distances(y[kept]), kept.sum()
    given = {"sparse": scipy.sparse.csr_array(x), "precomputed": dx}.get(form, x)
    how = {"precomputed": {"metric": form}, "weighted": {"weights": kept.astype(float)}}.get(form, {})
    with cut_into(3, 50):
        found = dhub.distortion(given, y, measures="local", k=6, sample=70, seed=2, **how)
    picked, expected = draw(n, 70, 2), local_measures(dx, dy, 6)
    for name in ("trustworthiness", "continuity", "overlap"):
        assert getattr(found, name) == pytest.approx(expected[f"point_{name}"][picked].mean(), abs=1e-14)
        low, high = getattr(found, f"{name}_interval")
        assert low < expected[name] < high
    rx, ry = ranks(dx)[picked], ranks(dy)[picked]
    assert found.imbalance == pytest.approx([2 / n * ry[rx == 1].mean(), 2 / n * rx[ry == 1].mean()])
    assert all(low < each < high for each, (low, high) in zip(found.imbalance, found.imbalance_interval, strict=True))
    assert found.q_nx[0] == ((rx == 1) & (ry == 1)).sum() / 70
    assert found.beats_chance
    assert found.point_overlap is None


def test_a_sample_of_every_row_gives_the_exact_local_measures():
    whole, exact = (dhub.distortion(X, X[:, :3], measures="local", sample=size) for size in (N + 1, None))
    for name in ("trustworthiness", "continuity", "overlap"):
        assert getattr(whole, f"{name}_interval") == pytest.approx([getattr(exact, name)] * 2)
    assert whole.r_nx == pytest.approx(exact.r_nx)


def test_an_audits_tie_rule_does_not_move_its_embeddings_overlap():
    x = X.round()
    found = dhub.audit(x, embedding=x[:, :3], sample=80).distortion
    assert found.overlap_interval == dhub.distortion(x, x[:, :3], sample=80).overlap_interval


def test_no_pass_meets_all_pairs():
    x = np.random.default_rng(1).normal(size=(30_000, 4))
    plan = dhub.distortion(x, x[:, :2], measures="all", sample=50, dry_run=True)
    assert {each["pairs"] for each in plan.passes} == {0, 50 * 30_000}


def test_the_best_needs_a_paired_lead():
    maps = {"eight": X[:, :8], "two": X[:, :2], "same": 2 * X[:, :8]}
    found = dhub.distortion(X, maps, sample=80, measures="local")
    assert (found.best, found.rivals) == (None, ["same"])
    assert "does not tell which embedding is best" in str(found)
    lead = found.leads["two"]["overlap"]
    assert lead["mean"] == pytest.approx(found["eight"].overlap - found["two"].overlap)
    assert 0 < lead["interval"][0] < lead["mean"] < lead["interval"][1]
    assert found.table["overlap_interval"]["two"] == found["two"].overlap_interval
    for measures in (None, "sigma", "continuity", "imbalance"):
        clear = dhub.distortion(X, {"two": X[:, :2], "eight": X[:, :8]}, sample=80, measures=measures)
        assert clear.best == "eight"
        assert "(estimate)" in str(clear).splitlines()[0]


def test_a_map_that_keeps_no_sampled_neighbour_can_still_beat_chance():
    x = np.random.default_rng(1).normal(size=(20_000, 10))
    found = dhub.distortion(x, x[:, :2], measures="local", k=1, sample=100)
    assert found.overlap == 0
    assert found.beats_chance


def test_what_a_sample_cannot_estimate_is_refused():
    with pytest.raises(InputError, match="which a sample can estimate"):
        dhub.distortion(X, X[:, :2], measures="worst_case", sample=50)


def test_the_intervals_hold_where_a_few_rows_are_far_off():
    x = np.random.default_rng(1).normal(size=(3000, 6))
    sound, flawed = (study.point_values(x, y) for y in (x, study.misplaced(x, 0.002)))
    for name, values in flawed.items():
        for m in (30, 300):
            assert study.mean_coverage(values, m, 400)["covered"] >= 0.94
            assert study.mean_coverage(sound[name] - values, m, 400, paired=True)["covered"] >= 0.94
    near_one = study.mean_coverage(flawed["trustworthiness"], 300, 400)
    assert near_one["student"] < 0.9
    assert near_one["width"] < 0.02
