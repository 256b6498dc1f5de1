"""The wheel works on its own, away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

ROOT = Path(__file__).parents[1]


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    wheels, target = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", wheels, cwd=ROOT)
    (wheel,) = wheels.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", target, wheel)
    return target


def files_of(package):
    found = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package).as_posix() for path in found}


def test_the_wheel_holds_the_whole_package_and_nothing_else(site):
    installed = files_of(site / "dhub")
    assert {"rendering/style.css", "py.typed"} <= installed
    assert installed == files_of(ROOT / "dhub")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"dhub", "bin"}


def test_the_installed_command_audits_and_reports(site, tmp_path):
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert Path(run(sys.executable, "-c", "import dhub; print(dhub.__file__)", **away).strip()).is_relative_to(site)
    np.save(tmp_path / "digits.npy", load_digits().data)
    flags = "--ties", "nearest", "--json", "--report", "page.html"
    audit = json.loads(run(site / "bin" / "dhub", "audit", "digits.npy", *flags, **away))
    assert audit["hubness"]["skewness"] == pytest.approx(0.792434, abs=1e-6)
    assert "data:image/svg+xml" in (tmp_path / "page.html").read_text("utf-8")
