"""Programs written against a release keep working, and what they stored keeps opening."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import dhub
from dhub.storage import results
from dhub.storage.inputs import open_dataset, store
from tests.pipelines.commands import run
from tests.promises.make_stores import arrays_of

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
#: A result builds these afresh each time that it opens.
_ADVICE = ("command", "evidence")


def test_the_released_program():
    if not (folder := os.environ.get("DHUB_TEST_RELEASED")):
        pytest.skip("DHUB_TEST_RELEASED does not name the folder of the released program")
    # Each line of these files is a narrow pattern for one break that the changelog explains.
    breaks = [
        line for path in Path(__file__).parent.glob("breaks/*.txt") for line in path.read_text().splitlines() if line
    ]
    ran = subprocess.run(
        [sys.executable, Path(folder, "program.py"), "check", folder, *breaks], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def test_there_are_stores_of_every_format_version():
    kept = [archive.name.removesuffix(".tar.xz").split("-") for archive in ARCHIVES]
    assert {int(words[1]) for words in kept} == set(range(1, results.FORMAT_VERSION + 1))
    assert {int(words[3]) for words in kept} == set(range(1, store.FORMAT_VERSION + 1))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def stores(request, tmp_path_factory):
    with tarfile.open(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("stores"), filter="data")
    return folder


def assert_kept(old, new):
    """Keys may have been added since."""
    if isinstance(old, dict):
        for key in old.keys() - set(_ADVICE):
            assert_kept(old[key], new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert new == old


def test_stored_results_open_whole(stores, tmp_path):
    for name, answers in json.loads((stores / "answers.json").read_text()).items():
        result = dhub.open_result(stores / name)
        assert_kept(answers, {"json": result.to_dict(), "arrays": arrays_of(result)})
        assert "Read the" in repr(result)
    assert dhub.open_result(stores / "audit").to_frame().id[1] == "né 1"
    run("report", stores / "audit", "-o", tmp_path / "audit.html")
    assert "né " in (tmp_path / "audit.html").read_text("utf-8")


def test_converted_stores_open_whole(stores):
    given, dense = np.load(stores / "input.npz"), open_dataset(stores / "dense", scratch=str, memory=2**20)
    np.testing.assert_array_equal(dense.source.read(0, 40), given["X"], strict=True)
    assert (dense.labels.tolist(), dense.ids.tolist()) == (given["labels"].tolist(), given["ids"].tolist())
    np.testing.assert_array_equal(dhub.load(stores / "sparse"), np.maximum(given["X"], 0), strict=True)


def test_an_older_store_gives_a_call_that_repeats_it(stores):
    """Such a store has no record of its call."""
    given = np.load(stores / "input.npz")
    old = dhub.open_result(stores / "audit")
    again = eval(old.provenance["command"], {"dhub": dhub, **given, "embedding": given["X"][:, :2]})
    assert again.hubness.top_hubs[0]["id"] == old.hubness.top_hubs[0]["id"]
    assert (again.hubness.skewness, again.accuracy) == (old.hubness.skewness, old.accuracy)
