"""Relations that hold for every analysis and each of its inputs: the same result, or a stop with a way out.

The cases are made from the declarations, so a new analysis gets them unasked.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import dhub
from dhub import analyses
from dhub.results.call import flag_of
from tests.pipelines.commands import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")

RNG = np.random.default_rng(0)
DOCS, ASKS = [f"doc {row}" for row in range(48)], [f"ask {row}" for row in range(16)]
X = RNG.normal(size=(48, 10)) + np.arange(48)[:, None] % 3
Q = X[:16] + RNG.normal(size=(16, 10))


def vectors(ids, values):
    return pd.DataFrame(values).round(6).add_prefix("v").assign(id=ids)


def lists(ids, rows):
    nearest = np.argsort(cdist(rows, X) + RNG.random((len(rows), 48)))[:, :12]
    return pd.DataFrame({"id": ids, "neighbors": np.array(DOCS)[nearest].tolist()})


def table_for(parameter, with_queries):
    """By the parameter's name where that says what it holds, and else by its annotation."""
    name, ids = parameter.name, ASKS if parameter.name.startswith("query_") else DOCS
    if name == "qrels":
        return pd.DataFrame({"query-id": ASKS, "corpus-id": DOCS[:16], "score": 1})
    if name in ("found", "graph"):
        return FOUND if with_queries and name == "found" else GRAPH
    if parameter.usage.columns == "X's":
        return vectors(ASKS, Q) if name == "queries" else vectors(DOCS, X[::-1] * 1.1)
    if parameter.usage.metavar == "FILE|COLUMN":
        values = np.arange(len(ids)) % 3 + 1
        return pd.DataFrame({"id": ids, "value": DOCS if name == "documents" else values})
    return vectors(DOCS, X if name in ("X", "before", "after") else X[:, :9] ** 3)


FOUND, GRAPH = lists(ASKS, Q), lists(DOCS, X)
#: What an input is of no use without.
NEEDS = {"query_show": ["queries"], "query_labels": ["queries", "labels"], "query_groups": ["queries", "groups"]}
SETTINGS = {
    "compare": {"ps": [1], "reductions": ["ls"]},
    "duplicates": {"radius": 1.001 * pdist(X).min()},  # in a chain of near rows, the order decides which are kept
    "fit_remedy": {"reduction": "nnn", "metric": "cosine"},
    "select_p": {"ps": [1, 2]},
}
#: These name rows or results, and are no tables with ids of their own.
NO_TABLES = ("ids", "query_ids", "reduction", "since")


def inputs_of(name):
    parameters = analyses.declared(name).signature.parameters
    return {each.name: each for each in parameters.values() if each.usage.is_data and each.name not in NO_TABLES}


class Case:
    """A command with what it requires and one input, which the relations vary."""

    def __init__(self, name, varied):
        self.name, self.varied, self.declared = name, varied, analyses.declared(name)
        self.inputs = inputs_of(name)
        used = [
            each for each in self.inputs if self.inputs[each].is_required or each in (varied, *NEEDS.get(varied, ()))
        ]
        used += ["labels"] if name == "compare" else []
        self.tables = {each: table_for(self.inputs[each], "queries" in used) for each in used if each in self.inputs}
        self.paths = {each: self.saved(each, table) for each, table in self.tables.items()}
        self.table, self.flags = self.tables[varied], dict(SETTINGS.get(name, {}))
        if varied == "reference":
            self.flags |= {"reduction": "nnn", "metric": "cosine"}
        if name == "hubness":
            pd.DataFrame({"id": DOCS}).to_parquet("ids.parquet")
            self.flags |= {"ids": "ids.parquet"} | ({} if varied.startswith("query_") else {"self_join": True})
            if varied.startswith("query_"):
                self.paths["graph"] = self.saved("graph", FOUND)

    def saved(self, name, table, ending="parquet"):
        path = f"{name}-{len(list(Path().iterdir()))}.{ending}"
        if ending == "parquet":
            table.to_parquet(path, index=False)
        elif ending == "csv":
            table.to_csv(path, index=False)
        else:
            table.to_json(path, orient="records", lines=True, double_precision=15)
        if self.inputs[name].usage.metavar == "RESULT":
            dhub.audit(path, out=f"{path}.zarr")
            return f"{path}.zarr"
        return path

    def words(self, path=None):
        given = self.paths | self.flags | ({self.varied: path} if path else {})
        words = [self.name.replace("_", "-"), *(given.pop(each) for each in self.declared.positional)]
        for name, value in given.items():
            written = ",".join(map(str, value)) if isinstance(value, list) else value
            words += [flag_of(name)] if value is True else [flag_of(name), written]
        return words

    def figures(self, path=None, *flags):
        return dict(measures(run_json(*self.words(path), *flags)))

    def with_table(self, table, ending="parquet"):
        return self.figures(self.saved(self.varied, table, ending))


def measures(summary, prefix=""):
    """The numbers of a result, without row numbers and what is drawn by them, which follow the input's order."""
    for name, value in summary.items():
        if isinstance(value, dict) and name not in ("inputs", "audits", "chance"):
            yield from measures(value, f"{prefix}{name}.")
        elif isinstance(value, int | float) and name not in ("row", "seconds", "usual_unrelated"):
            yield prefix + name, value


def stop_of(case, *words):
    try:
        case.figures(*words)
    except dhub.DhubError as error:
        return str(error)
    return None


def cases(wanted=lambda parameter: True):
    found = [(name, each.name) for name in analyses.names() for each in inputs_of(name).values() if wanted(each)]
    return pytest.mark.parametrize("case", found, ids="-".join, indirect=True)


@pytest.fixture
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Case(*request.param)


@cases()
def test_the_order_of_rows_and_features_and_the_format_do_not_matter(case):
    expected = pytest.approx(case.figures(), rel=1e-4, abs=1e-9)
    shuffled = case.table.sample(frac=1, random_state=1)
    is_result = case.inputs[case.varied].usage.metavar == "RESULT"  # to a diff, swapped features are a change
    assert case.with_table(shuffled if is_result else shuffled.iloc[:, ::-1]) == expected
    for ending in ("csv", "jsonl"):
        path = case.saved(case.varied, case.table.iloc[::-1], ending)
        # A run in text has a line for each result, so lists in its cells may stop.
        if (case.name, case.varied) != ("evaluate", "found") or not stop_of(case, path):
            assert case.figures(path) == expected


@cases(lambda parameter: parameter.usage.metavar != "RESULT")
def test_a_repeated_row_or_a_lost_shard_gives_the_same_or_a_stop(case):
    Path("shards").mkdir()
    for part in (0, 2):
        case.table.iloc[part::3].to_parquet(f"shards/part-0000{part}-of-00003.parquet", index=False)
    with pytest.raises(dhub.DhubError):
        case.figures("shards")
    # An input that another is joined to may not lose or repeat an id in silence either.
    is_joined = case.inputs[case.varied].usage.columns != "X's" and case.varied not in ("X", "graph", "qrels")
    is_joined &= (case.name, case.varied) != ("evaluate", "found")  # as in TREC, a query without results scores 0
    for rows in ([0, *range(len(case.table) - 1)], range(1, len(case.table))) if is_joined else ():
        try:
            found = case.with_table(case.table.iloc[list(rows)])
        except dhub.DhubError:
            continue
        assert found == case.figures()


@cases(lambda parameter: parameter.usage.columns and "v0" in table_for(parameter, False))
def test_every_flag_that_a_message_offers_ends_that_message(case):
    expected = pytest.approx(case.figures(), rel=1e-4, abs=1e-9)
    case.table.rename(columns=lambda name: name.replace("v", "1")).to_csv("header.csv", index=False)
    case.table.assign(price=900 * RNG.random(len(case.table))).to_csv("price.csv", index=False)
    case.table.assign(title="é").to_csv("latin.csv", index=False, encoding="cp1252")
    for path, right in (("price.csv", "drop price"), ("latin.csv", "encoding cp1252"), ("header.csv", "header 1")):
        if (message := stop_of(case, path)) is None:  # queries take their corpus's columns
            assert case.figures(path) == expected
            continue
        offers = re.findall(r"(--[\w-]+) (price|cp1252|\d)", message.replace("(such as ", ""))
        (meant,) = (offer for offer in offers if " ".join(offer).endswith(right))
        assert case.figures(path, *meant) == expected
        assert message not in [stop_of(case, path, *offer) for offer in offers]


@cases()
def test_every_printed_command_runs(case):
    printed = run(*case.words(), "--out", "first.zarr")
    result = dhub.open_result("first.zarr")
    commands = [result.provenance["command"], *re.findall(r"^\s*(dhub .*)$", printed, re.MULTILINE)]
    for command in commands:
        assert run(*shlex.split(command)[1:])
