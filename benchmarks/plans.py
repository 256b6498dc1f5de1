"""Simulate a Euclidean self-join on a large cluster, with the real planner, schedule and shelves. Nothing is computed.

python -m benchmarks.plans [--workers 63] [--threads 16] [--memory 16GB] [--features 768] [--jitter 0.15]

It also gives a dry run's figures for `min_recall=0.95`, which are for rows like real embeddings.
"""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np

from dhub import defaults
from dhub.engine import budget, plan
from dhub.engine.budget import Resources, size
from dhub.engine.costs import Pass
from dhub.engine.panels import RowSet
from dhub.engine.passes import describe
from dhub.engine.probing.forecast import ProbingCost
from dhub.engine.probing.traffic import usual_traffic
from dhub.engine.progress import clock
from dhub.engine.runners.cluster import WINDOW_PER_SLOT
from dhub.engine.simulation import simulate
from dhub.engine.space import Space
from dhub.folds.lists import Ranking
from dhub.folds.search import Nearest
from dhub.metrics.frame import Frame
from dhub.metrics.metric import EUCLIDEAN
from dhub.storage.source import Source

#: For 10⁷ × 768 on about 1,000 cores. The reads are a quarter of what threads that share nothing would need.
LEAST_CORE_USE, MOST_BYTES_READ = 0.9, 5.5e12 / 4
#: The exact search of more rows has too many tasks to play through.
_MOST_PLAYED = 3 * 10**7


class _Imagined(Source):
    def __init__(self, rows: int, features: int) -> None:
        self.name, self.shape, self.dtype = "imagined", (rows, features), np.dtype(np.float32)
        self.chunk_rows = 2**20 // self.row_bytes

    def read(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError


def _job(rows: int, features: int, workers: int, threads: int, memory: int) -> tuple[Pass, Space, Resources]:
    """`memory` is each worker's limit."""
    side, allowed = RowSet(_Imagined(rows, features)), int(memory * budget.WORKER_SHARE)
    frame = Frame.of(EUCLIDEAN, 1, np.empty((0, 0)))
    space = Space(
        EUCLIDEAN, frame, side.source.dtype, False, features, side.source.row_bytes, 0, 2**24, np.empty((0, features))
    )
    # k = 10, and the runner-up that tells a tie.
    work = describe("", Nearest([EUCLIDEAN], Ranking(11)), [space], side, side)
    return work, space, Resources(workers, threads, budget.usable(allowed, 200 * budget.MB), allowed, allowed)


def project(rows: int, features: int, workers: int, threads: int, memory: int, jitter: float) -> dict[str, Any]:
    """Core use counts the time in the pairs' own work, over all cores."""
    began, (work, _, resources) = time.perf_counter(), _job(rows, features, workers, threads, memory)
    chosen = plan.plan(work, resources)
    outcome = simulate(chosen, workers, jitter, WINDOW_PER_SLOT)
    return vars(outcome) | {
        "core_use": outcome.busy_seconds / (outcome.seconds * workers * threads),
        "super-block": chosen.grid.super_block,
        "planning_seconds": time.perf_counter() - began,
    }


def probed(rows: int, features: int, workers: int, threads: int, memory: int) -> str:
    work, space, resources = _job(rows, features, workers, threads, memory)
    cost = ProbingCost(work, features, 11, defaults.USUAL_RECALL)
    outcome, hours = usual_traffic(cost, space, resources), 1e-9 / 3600
    return (
        f"{rows:,} rows at a recall of {cost.min_recall:g}: {cost.centres:,} regions, {outcome.tasks:,} tasks, "
        f"{cost.usual * hours:,.1f} core-hours where all pairs take {cost.exact * hours:,.0f}, "
        f"{size(outcome.bytes_read)} read, {size(outcome.bytes_written)} written."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=63)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--memory", type=budget.parse_memory, default="16GB")
    parser.add_argument("--features", type=int, default=768)
    parser.add_argument("--jitter", type=float, default=0.15)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**7, 10**8])
    given = vars(parser.parse_args())
    jitter = given.pop("jitter")
    for rows in given.pop("rows"):
        print(probed(rows, **given))
        if rows > _MOST_PLAYED:
            continue
        found = project(rows, **given, jitter=jitter)
        print(
            f"{rows:,} rows: {found['tasks']:,} tasks in super-blocks of {found['super-block']} squared, planned "
            f"and played in {found['planning_seconds']:.1f} s. "
            f"Projected: {found['busy_seconds'] / 3600:,.0f} core-hours, "
            f"{clock(found['seconds'])}, core use {found['core_use']:.1%}, {size(found['bytes_read'])} read, "
            f"{size(found['bytes_written'])} written."
        )
    print(f"Targets for 10,000,000 × 768: core use {LEAST_CORE_USE:.0%} or more, {size(MOST_BYTES_READ)} read at most.")


if __name__ == "__main__":
    main()
