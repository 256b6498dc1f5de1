"""Searches, audits and whole commands, beside an earlier checkout's.

    python -m benchmarks.earlier CHECKOUT [WORD ...]

`git worktree add CHECKOUT COMMIT` gives the last release. None may take more than 1.05 of its time, and both must
give the same numbers, bit for bit. The two take turns, and each one's best time counts.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import data, timing
from benchmarks.timing import against, chosen, row

#: Input, and the call on it.
WORK = [
    ("Gaussian 60,000×128", "knn(x)"),
    ("Gaussian 20,000×768", "knn(x, metric='cosine')"),
    ("Gaussian 20,000×256", "knn(x, 100)"),
    ("Gaussian 10,000×256", "knn(x, p=1)"),
    *(("Gaussian 20,000×128", f"knn(x, reduction='{name}')") for name in ("ls", "csls", "dsl", "snn", "sinkhorn")),
    *(("Gaussian 10,000×128", f"knn(x, reduction='{name}')") for name in ("mp", "mp_gauss")),
    ("Gaussian 200,000×3", "knn(x)"),
    ("Gaussian 200,000×3", "knn(x, reduction='nicdm')"),
    ("Gaussian 8,000×128", "audit(x, remedies=True)"),
    ("Gaussian 10,000×128", "distortion(x, x, embedding_metric='manhattan')"),
    ("Gaussian 2,000×64", "dhub audit"),
]
#: These take minutes, so they run only when a word asks for them, and in one turn. They are to get faster.
LARGE = [("phrases 200,000", "knn(x, metric='cosine')")]
_TARGET, _LARGE_TARGET, _TURNS = 1.05, 0.667, 3
#: The first call compiles or loads the kernels.
_TIMED = """
import hashlib, sys, time, dhub
call, times = eval("lambda x: dhub." + sys.argv[2]), []
while len(times) < 2 or (len(times) < 5 and sum(times) < 4):
    began = time.perf_counter()
    result = call(sys.argv[1])
    times.append(time.perf_counter() - began)
graph = getattr(result, "graph", result)
arrays = (graph.indices, graph.distances) if hasattr(graph, "indices") else (graph.point_sigma,)
print(min(times), hashlib.sha256(b"".join(each.compute().tobytes() for each in arrays)).hexdigest())
"""


def timed(checkout: Path, store: str, call: str) -> tuple[float, bytes]:
    where = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout.resolve())}}
    if call.startswith("dhub "):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", *call.split(), store, "--json"], capture_output=True, check=True, **where
        )
        return time.perf_counter() - began, repr(json.loads(done.stdout)["hubness"]["skewness"]).encode()
    seconds, digest = subprocess.check_output([sys.executable, "-c", _TIMED, store, call], **where).split()
    return float(seconds), digest


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    checkouts = Path(__file__).parents[1], Path(sys.argv.pop(1))
    print(timing.machine())
    timing.header("work", "now, s", "earlier, s", "ratio", "target", "same numbers")
    for spec, call in WORK + (LARGE if sys.argv[1:] else []):
        if chosen(label := f"`{call}` on {spec}"):
            target, count = (_LARGE_TARGET, 1) if (spec, call) in LARGE else (_TARGET, _TURNS)
            with data.stored(data.named(spec)) as store:
                turns = [[timed(each, store, call) for each in checkouts] for _ in range(count)]
            (now, ours), (earlier, theirs) = map(min, zip(*turns, strict=True))
            same = "yes" if ours == theirs else "NO"
            row([label, now, earlier, now / earlier, against(now / earlier, target, at_most=True), same])
