"""The cost of whiten, of `documents` and of `evaluate --remedies`, each under --memory 1GB.

    python -m benchmarks.evaluating [--scale 1] [--release CHECKOUT] [whiten] [documents] [remedies]

`git worktree add CHECKOUT COMMIT` gives the last release, which `remedies` needs. A scale of 0.05 runs in seconds.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import data, timing
from benchmarks.fitting import make_task
from benchmarks.timing import against, row, run_command

_MEMORY = "--memory", "1GB"


def report(label: str, ours: tuple[float, float], theirs: float, target: float) -> None:
    seconds, ratio = ours[0], ours[0] / theirs
    row([label, seconds, ours[1], theirs, ratio, against(ratio, target, at_most=True)])


def whiten(folder: Path, scale: float) -> None:
    rows = np.random.default_rng(0).standard_normal((int(1_000_000 * scale), 256), np.float32)
    rows += 0.3
    with data.stored(rows) as store:
        label = f"fit and export whiten, {len(rows):,} × 256; `dhub convert` of the store"
        del rows
        fit = "fit-remedy", store, "--reduction", "whiten", "--vectors", folder / "white.zarr", "--overwrite", *_MEMORY
        copy = "convert", store, folder / "copy.zarr", "--overwrite", *_MEMORY
        ours, theirs = map(min, zip(*([run_command(*fit), run_command(*copy)] for _ in range(2)), strict=True))
    report(label, ours, theirs[0], 3)


def documents(folder: Path, scale: float) -> None:
    """A document has 1 to 19 chunks, which lie near each other."""
    rng, count = np.random.default_rng(0), int(30_000 * scale)
    topics, of_rows = (
        rng.standard_normal((count, 256), np.float32),
        np.repeat(np.arange(count), rng.integers(1, 20, count)),
    )
    answers = rng.integers(0, count, 5000)
    for name, centres, noise in (("chunks", topics[of_rows], 0.7), ("queries", topics[answers], 3)):
        np.save(folder / f"{name}.npy", centres + noise * rng.standard_normal(centres.shape, np.float32))
    for name, values in {"documents": of_rows, "answers": answers, "rows": np.searchsorted(of_rows, answers)}.items():
        np.save(folder / f"{name}.npy", values)
    search = "evaluate", folder / "chunks.npy", "--queries", folder / "queries.npy", "--metric", "cosine", *_MEMORY
    both = (
        ("--qrels", folder / "answers.npy", "--documents", folder / "documents.npy"),
        ("--qrels", folder / "rows.npy"),
    )
    ours, theirs = map(min, zip(*([run_command(*search, *each) for each in both] for _ in range(2)), strict=True))
    report(f"--documents, {len(of_rows):,} × 256 and 5,000 queries; without it", ours, theirs[0], 1.5)


def remedies(folder: Path, scale: float, release: Path) -> None:
    def timed(checkout: Path, task: Path) -> tuple[float, float]:
        files = {"--queries": "queries", "--qrels": "qrels", "--reference": "bank"}
        flags = [word for flag, name in files.items() for word in (flag, task / f"{name}.npy")]
        with contextlib.chdir(checkout), mock.patch.dict(os.environ, PYTHONPATH=str(checkout)):
            return run_command("evaluate", task / "corpus.npy", *flags, "--metric", "cosine", "--remedies", *_MEMORY)

    checkouts = Path(__file__).parents[1], release.resolve()
    make_task(folder, 1500, 1000, 200)
    for checkout in checkouts:  # to compile its kernels
        timed(checkout, folder)
    # Only the second bank is large enough for sinkhorn to be tried.
    for rows, bank in ((int(30_000 * scale), 3000), (int(10_000 * scale), 10_000)):
        make_task(folder, rows, bank, min(rows, 2000))
        ours, theirs = (timed(checkout, folder) for checkout in checkouts)
        report(f"--remedies, {rows:,} × 384 and a bank of {bank:,}; the release", ours, theirs[0], 0.6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--release", type=Path)
    parser.add_argument("only", nargs="*", default=["whiten", "documents", "remedies"])
    given = parser.parse_args()
    if "remedies" in given.only and not given.release:
        parser.error("remedies needs --release")
    print(timing.machine())
    timing.header("work; compared with", "dhub, s", "peak MB", "compared with, s", "ratio", "target")
    for name in given.only:
        with tempfile.TemporaryDirectory(dir=os.environ.get("DHUB_BENCH_DIR")) as scratch:
            if name == "remedies":
                remedies(Path(scratch), given.scale, given.release)
            else:
                {"whiten": whiten, "documents": documents}[name](Path(scratch), given.scale)
