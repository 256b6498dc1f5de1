"""Every pass holds no more than its plan projects, and every analysis no more than its budget."""

import tracemalloc
from dataclasses import replace
from functools import cache
from unittest import mock

import dask
import numpy as np
import pytest
import scipy.sparse

import dhub
from dhub.engine import plan
from dhub.engine.session import Session

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")

BUDGET = 30 * 10**6
#: The schedule, the progress bar and the tasks themselves.
BOOKKEEPING = 300_000


@cache
def rows(form):
    rng = np.random.default_rng(0)
    if form.endswith("sparse"):
        return scipy.sparse.random_array((900 if "large" in form else 400, 8000), density=0.03, format="csr", rng=rng)
    if form == "skewed":
        light, heavy = (
            scipy.sparse.random_array((count, 8000), density=values / 8000, rng=rng)
            for count, values in ((3000, 5), (100, 3000))
        )
        return scipy.sparse.vstack([light, heavy], "csr")
    if form == "given":
        return abs(np.subtract.outer(*[rng.random(1500)] * 2))
    shape = {"dense": (400, 2048), "large dense": (2000, 3072), "narrow": (2500, 8), "many": (12_000, 6)}[form]
    return rng.standard_normal(shape, np.float32)


def labels(X):
    return np.arange(X.shape[0]) % 3


def image(X):
    return np.random.default_rng(1).standard_normal((X.shape[0], 2))


def reduced(name):
    return lambda X, **run: dhub.knn(X, 5, reduction=name, **run)


def under(metric):
    return lambda X, **run: dhub.knn(X, 5, metric=metric, **run)


ANALYSES = {
    "audit": lambda X, **run: dhub.audit(X, labels=labels(X), **run),
    "groups": lambda X, **run: dhub.audit(X, metric="correlation", groups=np.arange(X.shape[0]) // 2, **run),
    "recall": lambda X, **run: dhub.recall(
        X, (np.arange(X.shape[0])[:, None] + [1, 2, 3]) % X.shape[0], accept="low-recall", **run
    ),
    "duplicates": lambda X, **run: dhub.duplicates(X, **run),
    "sampled audit": lambda X, **run: dhub.audit(X, sample=100, **run),
    "queries": lambda X, **run: dhub.knn(X, 5, queries=X[:100], **run),
    "select_p": lambda X, **run: dhub.select_p(X, 5, ps=[1, 2, 3], **run),
    "compare": lambda X, **run: dhub.compare(X, labels(X), ps=[2], reductions=["ls"], **run),
    "distortion": lambda X, **run: dhub.distortion(X, image(X), measures=["sigma", "trustworthiness"], **run),
    "sampled distortion": lambda X, **run: dhub.distortion(X, image(X), measures="local", sample=100, **run),
    **{name: under(name) for name in ("cosine", "correlation", "hamming", "jaccard")},
    **{name: reduced(name) for name in ("mp", "mp_gauss", "nicdm", "snn")},
    "fit_remedy": lambda X, **run: dhub.fit_remedy(X, "sinkhorn", reference=X[:100], metric="cosine", **run),
    "evaluate": lambda X, **run: dhub.evaluate(X, X[:100], np.arange(100), reference=X[100:], reduction="nnn", **run),
}
CASES = [
    *(
        pytest.param(form, call, id=f"{name}, {form}")
        for name, call in ANALYSES.items()
        for form in ("dense", "sparse")
    ),
    *(pytest.param(form, ANALYSES["audit"], id=form) for form in ("large dense", "large sparse")),
    pytest.param("narrow", lambda X, **run: dhub.audit(X, 150, **run), id="long lists"),
    pytest.param("narrow", lambda X, **run: dhub.knn(X[3:], 20, since=dhub.knn(X[:-9], 20, **run), **run), id="since"),
    pytest.param("many", ANALYSES["mp"], id="mp from deep lists"),
    pytest.param("skewed", ANALYSES["queries"], id="a few heavy rows"),
    pytest.param("given", under("precomputed"), id="a given matrix"),
]


def excesses(call, X):
    """What went over its limit, as (what, measured, limit)."""
    run, found, peaks = Session.run, [], []

    def watched(session, name, title, *more, **named):
        before, peak = tracemalloc.get_traced_memory()
        peaks.append(peak)
        tracemalloc.reset_peak()
        table = run(session, name, title, *more, **named)
        projected = session.plans[-1].process_bytes
        found.append((title, tracemalloc.get_traced_memory()[1] - before - BOOKKEEPING, projected))
        found.append((f"{title}, as projected", projected, session.resources.pool_bytes))
        return table

    with dask.config.set(num_workers=2):
        # Kernels and modules are loaded before the measuring starts.
        call(X[:160, :160] if X.shape[0] == X.shape[1] else X[:160], memory=BUDGET)
        tracemalloc.start()
        try:
            with mock.patch.object(Session, "run", watched):
                call(X, memory=BUDGET)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert found
    return [each for each in [*found, ("the whole analysis", max(peaks), BUDGET)] if each[1] > each[2]]


@pytest.mark.parametrize(("form", "call"), CASES)
def test_memory_stays_within_the_projection_and_the_budget(form, call):
    assert not excesses(call, rows(form))


@pytest.mark.parametrize("form", ["large dense", "large sparse"])
def test_panels_without_a_limit_are_noticed(form):
    chosen = plan.plan

    def unlimited(work, resources, fixed=None):
        roomy = chosen(work, replace(resources, threads=1, pool_bytes=2**40), fixed)
        return replace(roomy, left_rows=2**30, right_rows=2**30)

    with mock.patch.object(plan, "plan", unlimited):
        assert "the whole analysis" in [what for what, *_ in excesses(ANALYSES["audit"], rows(form))]
