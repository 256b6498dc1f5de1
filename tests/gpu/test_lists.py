"""Lists from the card equal brute force, and the CPU's to the last bit."""

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.errors import DeviceError
from tests import reference
from tests.support import KINDS, awkward, cut_into, datasets, examples

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning", "ignore::RuntimeWarning:triton")
METRICS, TIES = ("euclidean", "cosine", "dot"), ("nearest", "index", "random")


def on_both(x, k, **how):
    """The card's indices."""
    graphs = (dhub.knn(x, k, seed=3, device=device, accept="fill-value", **how) for device in ("cuda", "cpu"))
    (indices, distances), (expected, expected_distances) = (dask.compute(g.indices, g.distances) for g in graphs)
    np.testing.assert_array_equal(indices, expected)
    assert distances.tobytes() == expected_distances.tobytes()
    return indices


def assert_exact(x, k, metric="euclidean", queries=None, ties="nearest"):
    distances = reference.distances(x if queries is None else queries, x, metric)
    expected = reference.lists(distances, k, self_join=queries is None, ties=ties, seed=3)
    np.testing.assert_array_equal(on_both(x, k, metric=metric, queries=queries, ties=ties), expected)


@pytest.mark.parametrize(("case", "kind"), list(enumerate(KINDS)))
def test_awkward_rows(case, kind, launches):
    x = awkward(kind, 150, (2, 33, 70)[case // 4], case, (np.float32, np.float64)[case % 2])
    queries = x[:40] if case % 4 == 3 else None
    assert_exact(x, (1, 5, 12, 3)[case % 4], METRICS[case % 3], queries, TIES[case // 2 % 3])
    assert launches["screen"]


@examples(4)
@given(x=datasets(200), metric=st.sampled_from(METRICS), blocks=st.integers(1, 2), data=st.data())
def test_any_rows(x, metric, blocks, data):
    queries = x[::3] * x.dtype.type(1.5) if data.draw(st.booleans()) else None
    with cut_into(blocks, 10**6):
        assert_exact(x, data.draw(st.sampled_from([1, 7, 25])), metric, queries, data.draw(st.sampled_from(TIES)))


@pytest.mark.parametrize(
    ("metric", "factor", "cell"),
    [("euclidean", 1e-110, 0), ("dot", 1e110, 0), ("cosine", 1e-300, 1e300), ("euclidean", 1, 3e38), ("dot", 1, -1e60)],
)
def test_bad_scales_and_huge_cells(metric, factor, cell, launches):
    x = awkward("gaussian", 100, 9, 0) * factor
    x[7, 2], x[8] = cell, 0
    if metric == "cosine":  # whose brute force would leave float64
        on_both(x, 4, metric=metric)
    else:
        assert_exact(x, 4, metric)
    assert launches["screen"]


def test_lists_that_hold_all_other_rows():
    assert_exact(awkward("small integers", 70, 3, 0), 69)


def test_rows_that_all_tie_do_not_fill_the_device():
    assert_exact(np.eye(120, dtype=np.float32), 2, ties="random")


@pytest.mark.parametrize(
    ("reduction", "metric", "kind", "split"),
    [
        ("ls", "euclidean", "copies", 0),
        ("nicdm", "cosine", "log-normal rows", 30),
        ("csls", "dot", "small integers", 0),
        ("dsl", "euclidean", "far clusters", 0),
        ("mp_gauss", "euclidean", "log-normal rows", 0),
    ],
)
def test_rescaled_lists(reduction, metric, kind, split, launches):
    x = awkward(kind, 120, 12, 1, np.float32)
    queries, x = x[:split] if split else None, x[split:]
    found = on_both(x, 5, metric=metric, queries=queries, reduction=reduction, reduction_k=4)
    values = reference.secondary(reduction, x, queries, q=4, metric=metric)[0]
    primary = reference.distances(queries if split else x, x, metric)
    np.testing.assert_array_equal(found, reference.lists(values, 5, self_join=not split, primary=primary))
    assert any(form.value for *_, form, _ in launches["screen"]), "the rescaled pass itself must use the card"


@pytest.mark.parametrize(
    ("reduction", "metric", "split"), [("nnn", "cosine", 30), ("inverted_softmax", "dot", 30), ("sinkhorn", "l2", 0)]
)
def test_lists_with_a_bias(reduction, metric, split, launches):
    x, bank = np.split(awkward("log-normal rows", 160, 12, 1, np.float32), [120])
    queries, x = x[:split] if split else None, np.vstack([x[split:], x[-5:]])
    remedy = dhub.fit_remedy(x, reduction, reference=bank, metric=metric)
    found = on_both(x, 5, queries=queries, reduction=remedy)
    primary = reference.distances(queries if split else x, x, metric.replace("l2", "euclidean"))
    expected = reference.lists(primary + remedy.bias.compute(), 5, self_join=not split, primary=primary)
    np.testing.assert_array_equal(found, expected)
    assert launches["screen"]


def pairs_measured(launches):
    return sum(len(rows) for _, _, rows, *_ in launches["measure"])


def test_sorted_rows_prune_as_well_as_any(launches):
    x = np.sort(awkward("gaussian", 600, 2, 0, np.float32), axis=0)
    with cut_into(1, 10**6):
        assert_exact(x, 1)
    assert pairs_measured(launches) < 70 * len(x)
    assert {left.values.element_size() for left, *_ in launches["screen"]} == {2}


def test_tight_clusters_move_to_the_float64_screen(launches):
    x = awkward("far clusters", 600, 8, 0)
    with cut_into(1, 10**6):
        assert_exact(x, 1)
    assert [launches["screen"][at][0].values.element_size() for at in (0, -1)] == [2, 8]
    assert len(launches["measure"][-1][2]) < len(x)


def test_rows_stream_through_a_device_that_is_too_small_for_them(launches):
    x = awkward("copies", 700, 4, 2, np.float32)
    with cut_into(1, 10**6), dask.config.set({"dhub.card-memory": "6MB"}):
        assert_exact(x, 2, "cosine")
    sizes = [len(rows.values) for (rows,) in launches["pack"]]
    assert len(sizes) > 1
    assert sum(sizes) == len(np.unique(x, axis=0)), "each part is copied once while there is room"


def test_a_device_that_miscalculates_stops_the_run(monkeypatch):
    from dhub.gpu import launch

    measure = launch.measure
    monkeypatch.setattr(launch, "measure", lambda *arguments: measure(*arguments) * (1 + 1e-9))
    with pytest.raises(DeviceError, match="does not confirm"):
        dhub.knn(awkward("gaussian", 30, 5, 0), 3, device="cuda")
