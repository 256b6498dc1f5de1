"""`dhub report`, `--report` and `--fail-above`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import dhub
from dhub.rendering.report_file import ReportFile


def refused_early(done, words):
    return done.returncode == 2 and words in done.stderr and "Read " not in done.stderr and not done.stdout


def test_a_report_comes_from_a_run_from_a_store_and_from_two(cli):
    done = cli("audit x.npy -o a.zarr --report new/direct.html --json")
    assert json.loads(done.stdout)["n"] == 280
    assert cli("report a.zarr").returncode == 0
    assert Path("report.html").read_bytes() == Path("new/direct.html").read_bytes()

    dhub.audit("y.npy", out="b.zarr")
    assert cli("report a.zarr b.zarr -o report.html").returncode == 0
    assert "What changed between two audits" in Path("report.html").read_text("utf-8")


def test_another_file_is_replaced_only_on_request(cli):
    Path("notes.html").write_text("mine")
    assert refused_early(cli("audit x.npy --report notes.html"), "--overwrite")
    assert Path("notes.html").read_text() == "mine"
    assert cli("distortion x.npy y.npy --report notes.html --overwrite").returncode == 0
    assert "Distortion of an embedding" in Path("notes.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("x.npy", "would replace"),
        ("a.zarr/zarr.json", "lie inside"),
        (".", "is not a file"),
        ("y.npy/report.html", "not a writable folder"),
        ("memory://report.html", "local file"),
    ],
)
@pytest.mark.usefixtures("cli")
def test_some_places_are_refused_even_with_overwrite(path, words):
    with pytest.raises(dhub.DhubError, match=words):
        ReportFile(path, True, ["x.npy", None, "a.zarr"])


def test_a_missing_result_writes_nothing(cli):
    assert refused_early(cli("report absent.zarr"), "absent.zarr")
    assert not Path("report.html").exists()


def test_a_missing_extra_is_named_before_computing(cli):
    assert refused_early(cli("audit x.npy --report r.html", without="matplotlib"), 'pip install ".[report]"')


def test_thresholds_need_no_extra_and_pass_at_the_limit(cli):
    skewness = dhub.audit("x.npy").hubness.skewness
    done = cli(f"audit x.npy --fail-above skewness={skewness!r} --fail-above tie-share=0", without="matplotlib")
    assert done.returncode == 0


def test_each_passed_threshold_is_named_after_all_output(cli):
    limits = ["skewness=0.5", "gini=1", "sigma=0.001", "embedding_robin_hood=0.01"]
    done = cli("audit x.npy --embedding y.npy --json --report r.html --fail-above " + " --fail-above ".join(limits))
    failed = [line.split()[1] for line in done.stderr.splitlines() if line.startswith("Failed:")]
    assert (done.returncode, failed) == (1, ["skewness", "sigma", "embedding_robin_hood"])
    assert json.loads(done.stdout)["hubness"]["skewness"] > 0.5
    assert Path("r.html").exists()


def test_a_threshold_holds_for_each_embedding(cli):
    done = cli("distortion x.npy x.npy y.npy --fail-above sigma=0.001")
    assert (done.returncode, done.stderr.count("Failed:")) == (1, 1)
    assert "sigma of y.npy" in done.stderr


@pytest.mark.parametrize("flags", ["--sample 3 --fail-above skewness=1000", "--fail-above bad_hubness=1"])
def test_an_undetermined_measure_fails(cli, flags):
    done = cli(f"audit x.npy {flags}")
    assert done.returncode == 1
    assert "is undetermined, so" in done.stderr


def test_an_interval_across_the_limit_gets_a_warning(cli):
    limit = dhub.audit("x.npy", sample=200).hubness.skewness + 1e-6
    done = cli(f"audit x.npy --sample 200 --fail-above skewness={limit}")
    assert done.returncode == 0
    assert "its interval reaches" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("audit x.npy --fail-above skew=1", "It has skewness"),
        ("audit x.npy --fail-above skewness", "NAME=VALUE"),
        ("audit x.npy --fail-above skewness=nan", "finite"),
        ("audit x.npy --fail-above antihub_occurrence=20", "fraction"),
        ("audit x.npy --fail-above sigma=1", "does not measure"),
        ("audit x.npy --sample 50 --fail-above gini=0.5", "does not measure"),
        ("distortion x.npy y.npy --measures stress --fail-above sigma=1", "It has stress"),
    ],
)
def test_a_threshold_that_cannot_be_checked_is_refused_before_computing(cli, words, message):
    assert refused_early(cli(words), message)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "dhub", "report", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"matplotlib", "numpy", "dask"}
