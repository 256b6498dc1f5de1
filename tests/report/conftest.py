import subprocess
import sys

import numpy as np
import pytest

import dhub
from dhub.rendering import html
from tests.retrieval.tasks import hub_ridden

#: Text that a page, an SVG or matplotlib would act on if it were not escaped.
MARKUP = [
    "<script>document.title=1</script>",
    "<img src=x onerror=alert(1)>",
    '"><b id=injected>&amp;',
    r"$\frac{$ and $x^2$",
    "{{ 7 * 7 }}</svg>",
    "漢字 \u202e\x1b[31m",
    "w" * 5000,
]


def render(result):
    return html.page(result._report())


@pytest.fixture(scope="session")
def points():
    return np.random.default_rng(0).normal(size=(280, 60))


@pytest.fixture(scope="session")
def results(points):
    """One of every kind of result, with markup wherever users' text goes."""
    X, labels, ids = points, (points[:, 0] > 0).astype(int), MARKUP * 40
    graph, copied = dhub.knn(X, reduction="ls"), np.vstack([X[:250].round(), np.zeros((30, 60))])
    (corpus, queries, bank), names = hub_ridden(140), MARKUP * 20
    how = {"ids": names, "query_ids": names, "metric": "cosine", "reference": bank, "remedies": True}
    evaluation = dhub.evaluate(corpus, queries, np.arange(140), **how)
    named = {"query_ids": [f"{name} {row}" for row, name in enumerate(names)]}
    return {
        "audit": dhub.audit(X, labels=labels, ids=ids, groups=ids, show=ids, remedies=True, embedding=X[:, :8]),
        "unlabelled remedies": dhub.audit(X, remedies=True, metric="cosine"),
        "copies": dhub.audit(copied, ids=ids, labels=ids, show=ids, metric="cosine"),
        "queries": dhub.audit(X, queries=X[:3] + 0.1, metric="dot", groups=np.arange(280), query_groups=MARKUP[:3]),
        "two points": dhub.audit([0, 1], k=1),
        "sampled": dhub.audit(X, ids=ids, sample=200, embedding=X[:, :8]),
        "undetermined": dhub.audit(X, sample=3),
        "evaluation": evaluation,
        "remedy": evaluation.remedy,
        "scores": dhub.evaluate(corpus, queries[:3], [0, -1, 2], ids=names),
        "found": (
            found := dhub.evaluate(corpus, queries, np.arange(140), found=dhub.knn(corpus, queries=queries), **named)
        ),
        "two searches": dhub.diff(dhub.evaluate(corpus, queries, np.arange(140), metric="dot", **named), found),
        "whiten": dhub.fit_remedy(corpus, "whiten", ids=names),
        "duplicates": dhub.duplicates(copied, ids=ids, show=ids),
        "knn": graph,
        "hubness": dhub.hubness(graph, labels=labels),
        "recall": dhub.recall(X, graph, ids=ids),
        "select_p": dhub.select_p(X, ps=[0.5, 2, np.inf], labels=labels),
        "compare": dhub.compare(X, labels, ps=[1, 2]),
        "distortion": dhub.distortion(X, X[:, :2].round(), ids=ids, groups=ids),
        "isometry": dhub.distortion(X, 2 * X),
        "one measure": dhub.distortion(X, X[:, :8], measures=["trustworthiness"]),
        "only extremes": dhub.distortion(X, [X[:, :8], X[:, :4]], measures=["extremes"]),
        "sampled distortion": dhub.distortion(X, X[:, :8], sample=50),
        "sampled table": dhub.distortion(X, [X[:, :8], X[:, :4]], sample=50),
        "table": dhub.distortion(X, {name: X[:, : 3 + at] for at, name in enumerate(MARKUP)}, ids=ids, groups=ids),
    }


@pytest.fixture(scope="session")
def pages(results):
    pairs = {"two audits": ("unlabelled remedies", "copies"), "audit and estimate": ("audit", "undetermined")}
    single = {name: render(result) for name, result in results.items()}
    return single | {name: render(dhub.diff(results[a], results[b])) for name, (a, b) in pairs.items()}


@pytest.fixture
def cli(tmp_path, points, request, monkeypatch):
    """Runs the command line in a folder that holds x.npy and its projection y.npy."""
    np.save(tmp_path / "x.npy", points)
    np.save(tmp_path / "y.npy", points[:, :8])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))

    def run(words, without=None):
        hide = f"import sys; sys.modules[{without!r}] = None; " if without else ""
        command = [sys.executable, "-c", hide + "from dhub.cli import main; main()", *words.split()]
        return subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=False)

    return run
