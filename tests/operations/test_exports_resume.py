"""A command that is cut off among its exports goes on when it is run again, and leaves no draft."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import dhub
from dhub.analyses.fit_remedy import serving
from tests.pipelines.commands import run

FIT = [
    "fit-remedy",
    "x.npy",
    "--reduction",
    "csls",
    "--metric",
    "cosine",
    "--reference",
    "q.npy",
    "--queries",
    "q.npy",
    "--vectors",
    "v.npy",
]
_KILLED = """import os; from dhub.storage.single_file import drafted
with drafted("rows.csv", False) as draft:
    open(draft, "w").close()
    os._exit(9)"""


@pytest.fixture
def cut_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in zip(("x.npy", "q.npy"), np.random.default_rng(0).normal(size=(2, 60, 8)), strict=True):
        np.save(name, rows)
    write = serving.write

    def first_only(remedy, path, *more):
        if path != "v.npy":
            raise SystemExit(9)
        write(remedy, path, *more)

    with mock.patch.object(serving, "write", first_only), pytest.raises(AssertionError):
        run(*FIT, "--query-vectors", "w.npy")
    assert Path("v.npy").exists()


def test_the_same_command_goes_on(cut_off, tmp_path):
    run(*FIT, "--query-vectors", "w.npy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["q.npy", "v.npy", "w.npy", "x.npy"]


def test_a_file_that_was_put_there_since_is_not_replaced(cut_off):
    np.save("v.npy", np.ones(3))
    with pytest.raises(dhub.DhubError, match="exists"):
        run(*FIT, "--query-vectors", "w.npy")


def test_the_draft_of_a_killed_export_goes(tmp_path, request):
    folder = tmp_path / "out"
    folder.mkdir()
    script = _KILLED.replace('"rows.csv"', repr(str(folder / "rows.csv")))
    assert subprocess.run([sys.executable, "-c", script], cwd=request.config.rootpath, check=False).returncode == 9
    assert list(folder.iterdir())
    dhub.hubness([[1], [0]]).write_table(folder / "rows.csv")
    assert [path.name for path in folder.iterdir()] == ["rows.csv"]
