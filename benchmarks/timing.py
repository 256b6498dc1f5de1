"""Clocks, the peers on their best kernels, and the table that every benchmark prints."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil

from dhub.kernels.compiler import cpu_has

# faiss bundles an old OpenBLAS that misreads new CPUs. It reads these when faiss is first imported.
if cpu_has("avx2"):
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if cpu_has("avx512f") else "Haswell"
    if not cpu_has("avx512f"):
        os.environ |= {"FAISS_OPT_LEVEL": "avx2", "FAISS_SIMD_LEVEL": "AVX2"}

CORES = os.cpu_count() or 1
_PEER_SECONDS = 1.0


def best_of(call: Callable[[], object], repeats: int = 3, patience: float = 5.0) -> float:
    """The least of several times, stopping early once `patience` seconds are spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def on_a_slice(search: Callable[[np.ndarray], object], queries: np.ndarray, first: int) -> float:
    """The time for all queries, scaled up from a slice that takes a few seconds."""
    count = first
    while (seconds := best_of(lambda: search(queries[:count]), 2, _PEER_SECONDS)) < _PEER_SECONDS / 2:  # noqa: B023
        if count >= queries.shape[0]:
            break
        count *= 2
    return seconds * queries.shape[0] / min(count, queries.shape[0])


def faiss_seconds(x: np.ndarray, k: int, how: dict, queries: np.ndarray | None = None, first: int = 0) -> float:
    """A flat index. In a self-join it also finds the row itself, so it gets k + 1."""
    import faiss

    if how.get("metric") == "hamming":
        binary, codes = faiss.IndexBinaryFlat(x.shape[1]), np.packbits(x, axis=1)
        binary.add(codes)
        return on_a_slice(lambda part: binary.search(part, k + 1), codes, 256)
    p, cosine = how.get("p", 2), how.get("metric") == "cosine"
    kinds = {2: faiss.METRIC_INNER_PRODUCT if cosine else faiss.METRIC_L2, 1: faiss.METRIC_L1}
    index = faiss.IndexFlat(x.shape[1], kinds.get(p, faiss.METRIC_Lp))
    index.metric_arg = p
    x = x / np.linalg.norm(x, axis=1, keepdims=True) if cosine else x
    index.add(x)
    # 4,096 queries fill one of its BLAS blocks.
    first = first or {2: 4096, 1: 512}.get(p, 16)
    return on_a_slice(lambda part: index.search(part, k + (queries is None)), x if queries is None else queries, first)


def machine() -> str:
    import faiss
    from threadpoolctl import threadpool_info

    info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in info)}
    cpu = f"{fields.get('model name', 'unknown CPU')} (family {fields.get('cpu family')}, model {fields.get('model')})"
    used = [name for name in ("avx2", "avx512f", "avx512vnni", "dotprod") if cpu_has(name)]
    blas = {
        f"{Path(pool['filepath']).parent.name} {pool['architecture']}"
        for pool in threadpool_info()
        if "architecture" in pool
    }
    return (
        f"{cpu}, {CORES} cores; dhub with {', '.join(used)}; faiss {faiss.__version__}; BLAS: {', '.join(sorted(blas))}"
    )


def run_command(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak resident MB of the largest process, of one dhub command."""
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "dhub", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        peak = max(peak, largest_process(process))
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(process.stderr.read())
    return time.perf_counter() - began, peak / 1e6


def largest_process(process: psutil.Process) -> int:
    """The peak resident bytes so far, of a process or of one of its children."""
    return max(map(_high_water_mark, _family(process)), default=0)


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _high_water_mark(process: psutil.Process) -> int:
    """Linux's own record, which sampling cannot miss a spike of."""
    try:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return max((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM")), default=0)


def chosen(label: str) -> bool:
    """Whether the command line asks for this row: all do, unless words are given that rows must contain."""
    return len(sys.argv) == 1 or any(word in label for word in sys.argv[1:])


def header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}", flush=True)


def row(cells: Sequence[object]) -> None:
    shown = (
        f"{cell:,.0f}"
        if isinstance(cell, float) and cell >= 100
        else f"{cell:.3g}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print(f"| {' | '.join(shown)} |", flush=True)


def against(value: float, target: float, *, at_most: bool = False) -> str:
    met = value <= target if at_most else value >= target
    return f"{'≤' if at_most else '≥'} {target:g}, {'met' if met else 'MISSED'}"
