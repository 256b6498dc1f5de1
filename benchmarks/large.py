"""An audit of millions of real phrases with `--min-recall 0.95` on two workers, killed once and resumed.

python -m benchmarks.large [ROWS]

Its recall is then checked by float64 brute force, on rows that the audit did not choose.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

import dhub
from benchmarks import data, phrases, timing

#: The first attempt is killed once its log matches this, a third of the way through the longest round.
_KILL_AT, _CHECKED = r"round 2: [3-9]\d%", 500


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def _attempt(store: str, out: Path, kill_at: str | None) -> tuple[float, float, float]:
    """Seconds, the peak resident MB of the largest process, and the most GB that `out` held."""
    flags = f"--metric cosine --min-recall 0.95 --workers 2 --memory 1GB --out {out}".split()
    command, began, peak, held = [sys.executable, "-m", "dhub", "audit", store, *flags], time.perf_counter(), 0, 0
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)

    def follow() -> None:
        for line in process.stderr:
            print(line, end="", flush=True)
            if kill_at and re.search(kill_at, line):
                os.killpg(process.pid, signal.SIGKILL)

    threading.Thread(target=follow).start()
    while process.poll() is None:
        peak, held = max(peak, timing.largest_process(process)), max(held, _bytes_in(out))
        time.sleep(1)
    if process.returncode != (-signal.SIGKILL if kill_at else 0):
        raise RuntimeError(f"The audit ended with {process.returncode}.")
    return time.perf_counter() - began, peak / 1e6, held / 1e9


def checked_recall(x: np.ndarray, graph: dhub.NeighborGraph) -> str:
    def unit(rows: np.ndarray) -> np.ndarray:
        return (wide := rows.astype(np.float64)) / np.linalg.norm(wide, axis=-1, keepdims=True)

    picked = np.sort(np.random.default_rng(1).choice(len(x), _CHECKED, replace=False))
    queries, best = unit(x[picked]), np.empty((_CHECKED, 0))
    for start in range(0, len(x), 20_000):
        # One more than k, for the row itself.
        best = np.partition(np.hstack([best, queries @ unit(x[start : start + 20_000]).T]), -11)[:, -11:]
    listed = np.einsum("qd,qkd->qk", queries, unit(x[graph.indices[picked].compute()]))
    recalls = (listed >= best.min(axis=1, keepdims=True) - 1e-12).mean(axis=1)
    return f"{recalls.mean():.1%} ± {1.96 * recalls.std() / _CHECKED**0.5:.1%}"


if __name__ == "__main__":
    print(timing.machine())
    rows = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
    if not (kept := Path(os.environ.get("DHUB_BENCH_DIR") or tempfile.gettempdir(), f"runs-{rows}.npy")).exists():
        phrases.write_runs(kept, rows)
    with data.stored(str(kept)) as store:
        out = Path(f"{store}.audit")
        attempts = {"killed": _attempt(store, out, _KILL_AT), "resumed": _attempt(store, out, None)}
        timing.header("attempt", "s", "peak MB", "most GB at --out")
        for name, figures in attempts.items():
            timing.row([name, *figures])
        graph = dhub.open_result(out).graph
        print(f"The store has {_bytes_in(Path(store)) / 1e9:.1f} GB, and the result {_bytes_in(out) / 1e9:.2f} GB.")
        print(f"Reported recall: {graph.recall:.1%}. Checked: {checked_recall(np.load(kept, mmap_mode='r'), graph)}.")
