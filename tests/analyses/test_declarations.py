"""What every analysis gets from its declaration. A new one must add its calls here."""

import shlex

import numpy as np
import pandas as pd
import pytest

import dhub
from dhub import analyses
from dhub.cli.commands import dhub as cli
from dhub.results.call import flag_of
from tests.pipelines.commands import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")

RNG = np.random.default_rng(0)
X, QUERIES, BANK = RNG.standard_normal((80, 30)), RNG.standard_normal((20, 30)), RNG.standard_normal((40, 30))
MEMORY = {
    "X": X,
    "Y": X[:, :5],
    "queries": QUERIES,
    "reference": BANK,
    "labels": np.arange(80) % 3,
    "groups": np.arange(80) % 4,
    "weights": np.arange(80.0),
    "ids": np.array([f"doc {row}" for row in range(80)]),
    "query_ids": np.array([f"query {row}" for row in range(20)]),
    "query_labels": np.arange(20) % 3,
    "query_groups": np.arange(20) % 2,
    "qrels": np.arange(20),
    "found": np.argsort(-QUERIES @ X.T)[:, :5],
    "graph": np.argsort(-X @ X.T)[:, :5],
}
#: For each analysis: the names of its data, and its settings.
CALLS = {
    "audit": (
        "X queries labels query_labels ids groups query_groups",
        {"k": 4, "p": np.inf, "ties": "random", "seed": 3},
    ),
    "compare": ("X labels", {"ps": [1.0, 3.0], "reductions": [], "exact_test": True}),
    "diff": ("before after", {"significance": 1}),
    "distortion": ("X Y weights ids groups", {"measures": ["sigma", "local"], "embedding_metric": "manhattan"}),
    "duplicates": ("X queries ids query_ids", {"radius": 6.5, "seed": 2}),
    "evaluate": ("X queries qrels ids query_ids reference", {"metric": "cosine", "reduction": "nnn", "k": 3}),
    "fit_remedy": ("X reference ids", {"reduction": "nnn", "strength": 0.5, "metric": "dot"}),
    "hubness": ("graph labels ids groups", {"k": 3, "self_join": True, "hub_size": 1.5}),
    "knn": ("X queries ids query_ids", {"k": 3, "reduction": "csls", "reduction_k": 4}),
    "recall": ("X found queries ids query_ids", {"metric": "dot", "sample": 10}),
    "select_p": ("X labels", {"ps": [0.5, np.inf], "by": "hubs"}),
}
every_analysis = pytest.mark.parametrize("name", analyses.names())


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, values in MEMORY.items():
        np.save(f"{name} file.npy", values)
    audits = {"before": dhub.audit(X[:70]), "after": dhub.audit(X)}
    dhub.audit(X[:70], out="before file.zarr"), dhub.audit(X, out="after file.zarr")
    return MEMORY | audits


def call(name, data, on_disk=False, **options):
    names, settings = CALLS[name]
    paths = {each: f"{each} file.{'npy' if each in MEMORY else 'zarr'}" for each in names.split()}
    return getattr(dhub, name)(
        **{each: paths[each] if on_disk else data[each] for each in paths}, **settings, **options
    )


def assert_same(first, second):
    assert first.to_dict() == second.to_dict()
    assert first._stored.manifest["content"] == second._stored.manifest["content"]


@every_analysis
def test_the_recorded_call_repeats_a_run_on_arrays(name, data):
    result = call(name, data)
    assert_same(eval(result.provenance["command"], {"dhub": dhub, **data}), result)


@every_analysis
def test_the_recorded_command_repeats_a_run_on_files(name, data):
    result = call(name, data, on_disk=True)
    program, *words = shlex.split(result.provenance["command"])
    run(*words, "--out", "again.zarr", "--report", "again.html")
    assert program == "dhub"
    assert_same(again := dhub.open_result("again.zarr"), result)
    assert again.provenance["command"] == result.provenance["command"]


@every_analysis
def test_a_dry_run_gives_the_same_plan_in_python_and_writes_nothing(name, data, tmp_path):
    words, before = shlex.split(call(name, data, on_disk=True).provenance["command"])[1:], set(tmp_path.iterdir())
    plan = call(name, data, on_disk=True, dry_run=True, out="planned.zarr")
    printed = run_json(*words, "--dry-run", "--out", "planned.zarr", "--report", "planned.html")
    assert [each["title"] for each in plan.passes] == [each["title"] for each in printed["passes"]]
    assert plan.to_dict().keys() == printed.keys()
    assert "Estimated time" in repr(plan)
    assert set(tmp_path.iterdir()) == before


@every_analysis
def test_the_text_the_cell_and_the_report_have_the_same_headline(name, data, tmp_path):
    result = call(name, data)
    result.write_report("report.html")
    headline = repr(result).splitlines()[0].removesuffix(".")
    for page in (result._repr_html_(), (tmp_path / "report.html").read_text("utf-8")):
        assert f"<h2>{headline}</h2>" in page
        assert "<img " in page
        assert "<table" in page or name == "knn"


@every_analysis
def test_every_keyword_is_a_flag_with_help(name):
    declared, command = analyses.declared(name), cli.get_command(None, name.replace("_", "-"))
    flags = {each.opts[0] for each in command.params if getattr(each, "help", None)}
    keywords = set(declared.signature.keywords) - {"client", *declared.positional}
    assert set(map(flag_of, keywords)) <= flags
    assert analyses.summary(name)[:40] in run("--help")


@pytest.mark.parametrize("with_queries", [False, True])
def test_the_recommended_command_runs_and_leaves_the_groups_out_of_the_features(with_queries, data):
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    table = pd.DataFrame(rng.standard_cauchy((600, 30)) + 2 * labels[:, None]).add_prefix("x")
    table = table.assign(kind=labels, batch=np.arange(600) % 7 * 1000)
    table[:300].to_csv("corpus.csv", index=False), table[300:].to_csv("asked.csv", index=False)
    asked = "--queries asked.csv --query-labels kind --query-groups batch" if with_queries else ""
    advice = run_json(*f"audit corpus.csv --labels kind --groups batch {asked} --remedies".split())["remedies"]
    run(*shlex.split(advice["command"])[1:])
    promised = next(row for row in advice["table"] if row["name"] == advice["recommendation"])
    assert dhub.hubness("neighbors.zarr").skewness == promised["skewness"]


def test_python_takes_the_read_options_and_records_them(data):
    pd.DataFrame(X).add_prefix("x").assign(price=1000.5 * np.arange(80)).to_csv("table.csv", sep=";", index=False)
    graph = dhub.knn("table.csv", drop=["price"], separator=";")
    np.testing.assert_array_equal(graph.indices, dhub.knn(X).indices)
    assert graph.provenance["command"] == "dhub knn table.csv -k 10 --drop price --separator ';'"


def test_a_report_from_python_replaces_only_a_report(data, tmp_path):
    result = dhub.audit("X file.npy", out="kept.zarr")
    (tmp_path / "notes.html").write_text("mine")
    for path, overwrite in (("notes.html", False), ("X file.npy", True), ("kept.zarr/zarr.json", True)):
        with pytest.raises(FileExistsError):
            result.write_report(path, overwrite=overwrite)
    assert (tmp_path / "notes.html").read_text() == "mine"
    result.write_report("notes.html", overwrite=True)
    result.write_report("notes.html")
    assert "Hubness is" in (tmp_path / "notes.html").read_text("utf-8")
