"""The examples in the README and the docs run, and the links lead somewhere."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import anndata
import click
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from sklearn.datasets import load_digits

import dhub
from dhub.cli.commands import dhub as cli
from dhub.declaration.descriptions import RUN_OPTIONS
from dhub.engine import budget
from dhub.results.call import READ_OPTIONS
from tests.retrieval.tasks import hub_ridden

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMANDS = {name: cli.get_command(None, name) for name in cli.list_commands(None)}
CLUSTER_FLAGS = {"--scheduler", "--workers", "--device"}


def blocks(page, *languages):
    """Each block's code, moved down to its place so that a traceback gives the page's line."""
    text = page.read_text("utf-8")
    found = (match for match in FENCE.finditer(text) if match[1].strip() in languages)
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in found]


def commands(page):
    lines = "\n".join(blocks(page, "sh", "bash", "shell")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("dhub ")]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def pages_with(content):
    return pytest.mark.parametrize("page", [page for page in PAGES if content(page)], ids=lambda page: page.name)


def write_inputs():
    """The files that documented commands name."""
    X, y = (each[:150] for each in load_digits(return_X_y=True))
    for name, rows in {"vectors": X, "before": X, "after": X**0.5, "embedded": X[:, 16:40], "queries": X[:20]}.items():
        np.save(f"{name}.npy", rows)
    np.save("tokens.npy", X)
    for name in ("x", "data", "embeddings"):
        zarr.save_array(f"{name}.zarr", X)
    np.savetxt("labels.txt", y, "%d")
    pd.DataFrame({"vector": list(X), "label": y}).to_parquet("table.parquet")
    corpus, judged, bank = hub_ridden(d=X.shape[1])
    for name, rows in {"corpus": corpus, "judged": judged, "monday": corpus[:-2], "tuesday": corpus}.items():
        ids = [f"{'judged' if rows is judged else 'corpus'}-{row}" for row in range(len(rows))]
        packages = np.resize(["numpy", "scipy"], len(rows))
        pd.DataFrame({"id": ids, "package": packages, "text": ids, "vector": list(rows)}).to_parquet(f"{name}.parquet")
    for name, rows in {"atlas": slice(100), "cells": slice(100, None)}.items():
        anndata.AnnData(X[rows], obs={"cell_type": y[rows]}).write_h5ad(f"{name}.h5ad")
    np.save("found.npy", np.argsort(-X[:20] @ corpus.T)[:, :10])
    pd.DataFrame({"text": "a digit", "vector": list(X[:20])}).to_parquet("test.parquet")
    np.save("bank.npy", bank)
    chunks = {"id": range(2 * len(corpus)), "document": [f"corpus-{row // 2}" for row in range(2 * len(corpus))]}
    pd.DataFrame(chunks | {"vector": list(np.repeat(corpus, 2, axis=0))}).to_parquet("chunks.parquet")
    pd.DataFrame({"id": ["new-0", "new-1"], "vector": list(corpus[:2] + 1)}).to_parquet("new.parquet")
    results = (
        (query, row, rank)
        for query, rows in enumerate(np.argsort(-judged @ corpus.T)[:, :10])
        for rank, row in enumerate(rows)
    )
    Path("run.txt").write_text("".join("judged-{} Q0 corpus-{} {} 0 mine\n".format(*each) for each in results))
    Path("qrels.tsv").write_text("".join(f"judged-{row}\tcorpus-{row}\t1\n" for row in range(len(judged))))


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, str(page), "exec"), namespace)


def test_the_extensions_in_the_architecture_work_in_a_copy_of_the_package(tmp_path):
    page = ROOT / "docs" / "architecture.md"
    shutil.copytree(ROOT / "dhub", tmp_path / "dhub")
    added = [match for match in FENCE.finditer(page.read_text("utf-8")) if match[1].startswith("python dhub/")]
    for match in added:
        (path := tmp_path / match[1].split()[1]).parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(match[2])
    examples = blocks(page, "python extended")
    assert (len(added), len(examples)) == (7, 3)
    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    done = subprocess.run([sys.executable, "-c", "".join(examples)], capture_output=True, text=True, **where)
    assert done.returncode == 0, done.stderr


@pages_with(commands)
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()
    # A command's budget covers its process, which earlier tests have swollen here.
    monkeypatch.setattr(budget, "usable", lambda memory, _=None, usable=budget.usable: usable(memory, None))
    for words in commands(page):
        if CLUSTER_FLAGS & set(words) or any("://" in word for word in words):
            COMMANDS[words[0]].make_context(words[0], words[1:])  # only its flags are checked
            continue
        result = CliRunner().invoke(cli, words, catch_exceptions=False)
        assert result.exit_code == 0, f"dhub {shlex.join(words)}\n{result.output}"
        if "--json" in words:
            json.loads(result.stdout)


def test_the_reference_names_every_public_name_argument_and_flag():
    named = set(re.findall(r"[\w-]+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    wanted = {*dhub.__all__, *RUN_OPTIONS, *COMMANDS}
    for value in (getattr(dhub, name) for name in dhub.__all__):
        if inspect.isfunction(value):
            parameters = inspect.signature(value).parameters.values()
            wanted |= {each.name for each in parameters if each.kind != each.VAR_KEYWORD}
        elif inspect.isclass(value) and not issubclass(value, Exception):
            wanted |= {name for name in (*dir(value), *value.__dataclass_fields__) if not name.startswith("_")}
    for command in COMMANDS.values():
        flags = (each for each in command.params if isinstance(each, click.Option) and not each.hidden)
        wanted |= {each.opts[0] for each in flags if each.name not in named | set(READ_OPTIONS)}
    assert wanted - named == set()


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


@pages_with(links)
def test_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} - set(links(PAGES[0])) == set()
