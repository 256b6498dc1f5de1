"""`show`: results quote the rows that they name."""

import csv
import html
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dhub
from dhub.storage import texts
from dhub.storage.inputs import open_dataset
from tests.pipelines.commands import run, run_json

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 30))
IDS = np.array([f"doc-{row}" for row in range(120)], object)
TEXTS = np.array([f'Text {row}, "quoted"; and more' for row in range(120)], object)
TEXTS[[0, 5, 6, 7, 8, 119]] = "", "NA", "007", "", "nan", ""
TABLE = pd.DataFrame({"id": IDS, "text": TEXTS, "vector": list(X)})
HOSTILE = '=1+1 <script>alert(1)</script> $\\frac{$ \x1b[2J\x07 \u202e "a"\n\tb'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page_of(result):
    result.write_report("page.html")
    return Path("page.html").read_text("utf-8")


def saved(table, path):
    if path.endswith("/"):
        Path(path).mkdir()
        for part in range(3):
            table[40 * part : 40 * part + 40].to_parquet(f"{path}{part}.parquet", index=False)
    elif path.endswith("jsonl"):
        table.to_json(path, orient="records", lines=True)
    elif path.endswith("parquet"):
        table.to_parquet(path, index=False)
    else:
        table.to_csv(path, index=False, sep="," if path.endswith("csv") else "\t")
    return path


def as_lines(path):
    Path(path).write_text("".join(f"{text}\n" for text in TEXTS))
    return path


WITH_GAPS = TABLE.replace({"text": {"": None}})
SHUFFLED = WITH_GAPS[["id", "text"]].sample(frac=1, random_state=0)
WAYS = {
    "list": lambda: (X, list(WITH_GAPS["text"])),
    "series": lambda: (TABLE, SHUFFLED.set_index("id")["text"]),
    "dict": lambda: (TABLE, dict(SHUFFLED.to_numpy())),
    "column": lambda: (WITH_GAPS, "text"),
    "categories": lambda: (saved(WITH_GAPS.astype({"text": "category"}), "x.parquet"), "text"),
    "shards": lambda: (saved(WITH_GAPS, "x/"), "text"),
    "loaded": lambda: (dhub.load(saved(WITH_GAPS, "x.parquet")), "text"),
    "csv column": lambda: (saved(pd.DataFrame(X).add_prefix("v").assign(text=TEXTS), "x.csv"), "text"),
    "lines": lambda: (X, as_lines("texts.txt")),
    "lone column": lambda: (X, saved(WITH_GAPS[["text"]], "texts.csv")),
    **{
        name: lambda name=name: (TABLE[["id", "vector"]], saved(SHUFFLED.assign(title="t"), name))
        for name in ("texts.csv", "texts.tsv", "texts.txt", "texts.jsonl", "texts.parquet", "texts/")
    },
}


@pytest.mark.parametrize("held", [2**23, 100], ids=["held", "stored"])
@pytest.mark.parametrize("way", WAYS)
def test_texts_come_as_labels_do_and_stay_as_they_are(way, held, monkeypatch):
    monkeypatch.setattr(texts, "HELD_BYTES", held)
    data, show = WAYS[way]()
    dataset = open_dataset(data, texts=show, scratch=lambda: "scratch", memory=2**26)
    assert (list(dataset.texts), dataset.source.shape) == (list(TEXTS), (120, 30))


@pytest.mark.parametrize(
    ("show", "message"),
    [
        ("title", "--show title is neither a file nor a column"),
        (TEXTS[:5], "There are 5 texts for 120 rows"),
        (pd.Series(TEXTS[1:], IDS[1:]), "lacks 1 of the 120 ids"),
        ([["a", "b"]] * 120, "one text for each row"),
    ],
)
def test_texts_that_do_not_fit_stop_the_run(show, message):
    with pytest.raises(dhub.DhubError, match=message):
        dhub.audit(TABLE, show=show)


def test_a_hub_stands_with_its_label_and_group_beside_its_listers():
    how = {"labels": np.arange(120) % 2, "groups": [f"group {row % 3}" for row in range(120)]}
    audit = dhub.audit(TABLE, show="text", out="audit", embedding=X[:, :2], **how)
    lists, hub = audit.graph.indices.compute(), audit.hubness.top_hubs[0]
    for each in audit.hubness.most_found:
        row = each["row"]
        assert (each["text"], each["label"], each["group"]) == (TEXTS[row], row % 2, f"group {row % 3}")
        assert all(row in lists[one["row"]] and one["text"] == TEXTS[one["row"]] for one in each["listed_by"])
    page = html.unescape(page_of(dhub.open_result("audit")))
    for shown in (repr(audit), page):
        assert all(text in shown for text in (hub["text"], hub["group"], hub["listed_by"][0]["text"]))
    named = [*audit.most_disputed, *audit.distortion.worst_points[:3], *audit.group_hubs[:2].to_dict("records")]
    assert all(TEXTS[each["row"]] in page for each in named)
    assert audit.to_frame()["text"].tolist() == list(TEXTS)
    assert dhub.hubness(audit.graph, **how).top_hubs[0]["group"] == hub["group"]
    assert audit.hubness.skewness == dhub.audit(TABLE).hubness.skewness


def test_a_sampled_audit_quotes_its_hubs():
    audit = dhub.audit(np.vstack([X[:119], X.mean(axis=0)]), sample=100, show=[*TEXTS[:119], "the mean"])
    assert audit.hubness.top_hubs[0]["text"] == "the mean"
    assert "“the mean”" in repr(audit)


def test_with_queries_the_listers_are_queries():
    asked = np.array([f"question {row}?" for row in range(90)], object)
    queries = pd.DataFrame({"vector": list(RNG.normal(size=(90, 30)))})
    by_column = dhub.audit(TABLE, queries=queries.assign(text=asked), show="text")
    by_name = dhub.audit(TABLE, queries=queries.assign(q=asked), show="text", query_show="q")
    for audit in (by_column, by_name):
        lister = audit.hubness.most_found[0]["listed_by"][0]
        assert lister["text"] == asked[lister["row"]]
        assert f"← query {lister['row']} “{lister['text']}”" in repr(audit)
    hub = dhub.audit(TABLE, queries=queries, show=as_lines("texts.txt")).hubness.most_found[0]
    assert hub["text"] == TEXTS[hub["row"]]
    assert "text" not in hub["listed_by"][0]


def test_duplicates_quote_the_kept_row_and_its_copies():
    found = dhub.duplicates(np.vstack([X, X[[3]]]), 0, show=[*TEXTS, "a copy"])
    assert f"“{TEXTS[3]}”\n      ≈ row 120 “a copy”" in repr(found)
    assert found.to_frame()["text"][120] == "a copy"
    leaks = dhub.duplicates(TABLE, 0, queries=pd.DataFrame({"text": ["leaked"], "vector": [X[3]]}), show="text")
    assert f"“{TEXTS[3]}”\n      ≈ query 0 “leaked”" in repr(leaks)
    assert leaks.to_frame()["text"].tolist() == ["leaked"]


def test_a_diff_quotes_what_came_went_and_changed():
    planted = pd.concat([TABLE, pd.DataFrame({"id": ["new"], "text": ["buy now"], "vector": [X.mean(axis=0)]})])
    planted = planted.iloc[::-1].reset_index(drop=True)
    planted.at[100, "vector"], planted.at[100, "text"] = X[20] + 0.01, "rewritten"
    before = dhub.audit(TABLE, show="text")
    after = dhub.audit(planted, show="text", since=before)
    came, went = dhub.diff(before, after), dhub.diff(after, dhub.audit(TABLE))
    assert came.new_hubs[0]["text"] == went.gone_hubs[0]["text"] == "buy now"
    assert all(each["text"] == planted["text"][each["row"]] for each in came.new_hubs[0]["listed_by"])
    assert came.changed == [{"row": 100, "id": "doc-20", "text": "rewritten", "text_before": TEXTS[20]}]
    for shown in (repr(came), page_of(came)):
        assert all(text in shown for text in ("buy now", "rewritten", "Text 20,"))
    assert came.to_frame()["text"].tolist() == planted["text"].tolist()


def test_other_texts_are_another_result():
    first = dhub.audit(X, show=TEXTS, out="audit")
    with pytest.raises(dhub.DhubError, match="holds another result"):
        dhub.audit(X, show=IDS, out="audit")
    assert dhub.audit(X, show=IDS, since=first).to_frame()["text"].tolist() == list(IDS)


def test_texts_stay_text_and_are_shortened():
    saved(TABLE.assign(text=HOSTILE + "x" * 5000, kind=["$\\frac{$", "<b>"] * 60), "x.parquet")
    words = ["audit", "x.parquet", "--show", "text", "--labels", "kind"]
    printed = run(*words, "--report", "page.html", "--table", "rows.csv")
    page, cell = Path("page.html").read_text("utf-8"), next(csv.DictReader(open("rows.csv", encoding="utf-8")))["text"]  # noqa: SIM115
    assert all(each.isprintable() for line in printed.splitlines() for each in line)
    assert max(len(line) for line in printed.splitlines() if "“" in line) == 100
    assert "&lt;script&gt;alert(1)" in page
    assert not any(each in page for each in ("<script", "\x1b", "\u202e"))
    assert cell.startswith("'=1+1")
    assert run_json(*words)["hubness"]["top_hubs"][0]["text"] == (HOSTILE + "x" * 5000)[:199] + "…"
    assert run_json(*words, "--dry-run")["tasks"] > 0
    json.dumps(dhub.audit(X, show=["\ud800", *np.arange(119.0)]).to_dict())


def test_texts_in_another_order_and_in_many_shards_are_never_all_in_memory(monkeypatch):
    for name, size in {"HELD_BYTES": 2**16, "_BLOCK_BYTES": 2**16}.items():
        monkeypatch.setattr(texts, name, size)
    table = pd.DataFrame({"id": np.arange(12_000) + 5, "text": [f"{row} " + "語" * 190 for row in range(12_000)]})
    Path("texts").mkdir()
    for at in range(120):
        table[at::120].to_parquet(f"texts/{at}.parquet", index=False)
    opening = {"ids": table["id"].to_numpy(), "texts": "texts", "scratch": str, "memory": 2**26}
    open_dataset(np.zeros((100, 2)), **opening | {"ids": opening["ids"][:100]})  # for the imports
    tracemalloc.start()
    found = open_dataset(np.zeros((12_000, 2)), **opening).texts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(found) == table["text"].tolist()
    assert peak < found.lengths().sum() / 2
