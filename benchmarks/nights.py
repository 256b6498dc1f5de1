"""A corpus that changes every night: what `since` saves, and how often `diff` raises an alarm.

    python -m benchmarks.nights speed [ROWS]
    python -m benchmarks.nights alarms [INPUT ...]

An INPUT is a name of `benchmarks.data`, a .npy file, or a task as for `benchmarks.serving`.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import dhub
from benchmarks import data, timing
from benchmarks.timing import against, row

ADDED, DELETED, NIGHTS, BUDGET_MB = 0.01, 0.001, 20, 1000
#: For the alarms: the share of the rows that are copies of one, and that get another vector each night.
COPIES, REWRITTEN = 0.02, 0.005
#: The rows that a planted hub is the mean of, and how many such hubs are tried, each on a night of its own.
TOPIC_ROWS, TOPICS = 300, 10
_READ_ONCE = "import sys, dhub; dhub.load(sys.argv[1]).max().compute()"


def edited(rows: np.ndarray, arriving: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    left = np.delete(rows, rng.choice(len(rows), round(DELETED * len(rows)), replace=False))
    return np.insert(left, rng.integers(len(left) + 1, size=len(arriving)), arriving)


def clocked(call: Callable[[], object]) -> np.ndarray:
    """Seconds on the clock, and CPU seconds of the processes that `call` starts."""
    before = np.array([time.perf_counter(), sum(os.times()[2:4])])
    call()
    return np.array([time.perf_counter(), sum(os.times()[2:4])]) - before


def speed(rows: str = "500000") -> None:
    n, rng = int(rows), np.random.default_rng(1)
    x = data.synthetic("Gaussian", n + round(ADDED * n), 128)
    timing.header(f"{n:,}×128", "seconds", "CPU seconds", "peak MB", "fresh over this", "in CPU time", "target")
    with data.stored(x[:n]) as old, data.stored(x[edited(np.arange(n), np.arange(n, len(x)), rng)]) as new:
        peaks: list[float] = []

        def audit(store: str, out: str, *flags: str) -> np.ndarray:
            words = "audit", store, "--memory", f"{BUDGET_MB}MB", "--out", f"{old}.{out}", *flags
            return clocked(lambda: peaks.append(timing.run_command(*words)[1]))

        def tell(label: str, times: np.ndarray, target: str = "") -> None:
            row([label, *times.tolist(), peaks[-1], *(fresh / times).tolist(), target])

        dhub.audit(x[3:3030], since=dhub.audit(x[:3000]))  # compiles the kernels
        tell("a fresh audit", fresh := audit(old, "fresh"))
        with data.stored(x[np.insert(np.arange(n), rng.integers(n + 1, size=len(x) - n), range(n, len(x)))]) as grown:
            update = audit(grown, "grown", "--since", f"{old}.fresh")
        tell("1% added", update, against(fresh[0] / update[0], 10))
        update = audit(new, "update", "--since", f"{old}.fresh")
        tell("1% added and 0.1% deleted", update, against(fresh[0] / update[0], 8))
        tell("nothing changed", audit(new, "same", "--since", f"{old}.update"))
        reading = clocked(partial(subprocess.run, [sys.executable, "-c", _READ_ONCE, new], check=True))
        row(["reading the data once, with Dask", *reading.tolist(), "", *(fresh / reading).tolist(), ""])
        # Undoing the edit checks both updates without a second fresh audit.
        tell("1% deleted and 0.1% added", audit(old, "undone", "--since", f"{old}.update"))
        first, last = (dhub.open_result(f"{old}.{name}") for name in ("fresh", "undone"))
        arrays = [(getattr(first.graph, name), getattr(last.graph, name)) for name in ("indices", "distances")]
        same = first.to_dict() == last.to_dict() and all((a == b).all().compute() for a, b in arrays)
        print(f"\nUndone, the audit is {'the first one again' if same else 'DIFFERENT'}.")
        print(f"Peak MB of all: {max(peaks):.0f}, {against(max(peaks), BUDGET_MB, at_most=True)}")


def planted(asking: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The mean of all, and then means of the rows around a random one."""
    yield asking.mean(axis=0)
    for centre in asking[rng.choice(len(asking), TOPICS, replace=False)]:
        yield asking[np.argsort(np.linalg.norm(asking - centre, axis=1))[:TOPIC_ROWS]].mean(axis=0)


def breakages(x: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, slice]]:
    """Vectors and the ids that they come with: slipped by a row, partly from another model, and cut short."""
    yield np.roll(x, 1, axis=0), slice(None)
    for share in (4, 10):
        # The columns in another order, as good a model as the first and not compatible with it.
        yield np.vstack([x[: len(x) // share][:, rng.permutation(x.shape[1])], x[len(x) // share :]]), slice(None)
    for kept in (len(x) // 25, len(x) * 9 // 10):
        yield x[:kept], slice(kept)


def watch(label: str, x: np.ndarray, metric: str, arrivals: np.ndarray, queries: np.ndarray | None = None) -> None:
    """`arrivals` are the rows of x in the order in which they join the corpus."""
    rng, x = np.random.default_rng(0), x.copy()
    x[rng.choice(len(x), round(COPIES * len(x)), replace=False)] = x[0]

    def audit(vectors: np.ndarray, ids: np.ndarray, since: dhub.Audit | None = None) -> dhub.Audit:
        """Each night has its own order of the rows, and its own half of the queries."""
        order, asked = rng.permutation(len(ids)), None if queries is None else rng.permutation(queries)[::2]
        return dhub.audit(vectors[order], ids=ids[order], metric=metric, queries=asked, since=since)

    spare = rng.choice(len(x), round(REWRITTEN * NIGHTS * len(x)), replace=False)
    texts, arrivals = np.array_split(x[spare], NIGHTS), arrivals[~np.isin(arrivals, spare)]
    seen = int(len(arrivals) / (1 + ADDED) ** NIGHTS)
    rows, fired = arrivals[:seen], 0
    tonight = audit(x[rows], rows)
    for new_texts in texts:
        count = int(ADDED * len(rows))
        rows, seen, last_night = edited(rows, arrivals[seen : seen + count], rng), seen + count, tonight
        x[rng.choice(rows, len(new_texts), replace=False)] = new_texts
        tonight = audit(x[rows], rows, last_night if queries is None else None)
        fired += bool(dhub.diff(last_night, tonight).alarms)
    caught = []
    for hub in planted(x if queries is None else queries, rng):
        poisoned = audit(np.vstack([x[rows], hub]), np.append(rows, -1), tonight if queries is None else None)
        caught.append(-1 in [each["id"] for each in dhub.diff(tonight, poisoned).new_hubs])
    found = [dhub.diff(tonight, audit(vectors, rows[kept])).alarms for vectors, kept in breakages(x[rows], rng)]
    causes = [alarms[0]["cause"] if alarms else "MISSED" for alarms in found]
    planted_hubs = "caught" if caught[0] else "MISSED", f"{sum(caught[1:])} of {TOPICS}"
    row([label, f"{len(rows):,}", f"{fired} of {NIGHTS}", *planted_hubs, *causes])


def alarms(*inputs: str) -> None:
    hubs = "the mean of all, planted", f"means of {TOPIC_ROWS} rows, caught"
    broken = "slipped", "25% from another model", "10%", "cut to 4%", "to 90%"
    timing.header("corpus", "rows", "false alarms", *hubs, *broken)
    shuffled = np.random.default_rng(0).permutation
    for name in inputs or ("Gaussian 10,000×64", "MiniLM", "sentences"):
        if name.endswith(".npz"):
            task, label = np.load(name), Path(name).stem
            x, queries = task["corpus"].astype(np.float32), task["queries"].astype(np.float32)
            watch(label, x, "cosine", shuffled(len(x)))
            watch(f"{label}, with queries", x, "cosine", shuffled(len(x)), queries)
            watch(f"{label}, a package at a time", x, "cosine", np.argsort(task["groups"], kind="stable"))
        else:
            x = np.load(name) if name.endswith(".npy") else data.named(name)
            watch(Path(name).stem, x, "euclidean" if "×" in name else "cosine", shuffled(len(x)))


if __name__ == "__main__":
    parts = {"speed": speed, "alarms": alarms}
    parts[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in parts else sys.exit(__doc__)
