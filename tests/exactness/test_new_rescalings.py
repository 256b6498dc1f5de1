"""A rescaling that brings only its formula is searched exactly, and gets no other's bounds."""

from unittest import mock

import numpy as np
import pytest

import dhub
from dhub.gpu import backend
from dhub.metrics.base import Costs, Metric, Screens
from dhub.metrics.metric import EUCLIDEAN
from dhub.rescalings.base import Rescaling
from dhub.search.reductions import scales
from dhub.search.reductions.table import REDUCTIONS, Rescaled
from tests import reference
from tests.regions import clustered, in_regions
from tests.support import awkward, cut_into


def one_sided(d, x, y, width):
    return d / y[0]


def off_the_scale(d, x, y, width):
    return abs(d - 2 * x[0])


def shifted(d, x, y, width):
    return 3 * d - y[0]


RESCALINGS = {
    "not symmetric": (Rescaling("new", one_sided, "exactly"), {}),
    "under cosine": (Rescaling("new", one_sided, "nearly"), {"metric": "cosine"}),
    "not monotone": (Rescaling("new", off_the_scale, None), {"p": 0.5}),
    "signed": (Rescaling("new", shifted, "exactly", signed=True), {"metric": "dot"}),
}


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("name", RESCALINGS)
def test_its_lists_are_those_of_brute_force(name, ordered):
    (rescaling, how), n = RESCALINGS[name], 700
    x = clustered("separate", n, 5, 0) if ordered else awkward("log-normal rows", n, 40, 0)
    reduction = Rescaled(name="new", meaning="", statistics=scales.last_distance, rescaling=rescaling)
    with mock.patch.dict(REDUCTIONS, new=reduction), in_regions(20, 70) if ordered else cut_into(3, 150):
        graph = dhub.knn(x, 5, reduction="new", **how)
    distances, own = reference.distances(x, **how), np.diag(np.full(n, np.inf))
    scale = np.sort(distances + own, axis=1)[:, 9]
    values = rescaling.value(distances, [scale[:, None]], [scale], 1) + own
    np.testing.assert_array_equal(graph.indices, np.lexsort((distances, values))[:, :5])


def test_without_a_rule_it_stays_off_the_gpu():
    assert backend.obstacle([EUCLIDEAN], mock.Mock(magnitude=1), False, RESCALINGS["signed"][0]) == "new"


def test_a_metric_must_say_whether_it_obeys_the_triangle_inequality():
    with pytest.raises(TypeError, match="triangle"):
        Metric("new", None, "l2", Screens(("canonical",), ("canonical",), "canonical"), Costs(1, 1, 1), degree=2)
