"""`dhub duplicates` on real phrases, beside faiss's flat range search.

python -m benchmarks.duplicates [ROWS]

The whole command runs within 1 GB. A sample of its rows is checked against the definition in float64.
"""

from __future__ import annotations

import sys

import numpy as np

import dhub
from benchmarks import data, phrases, timing
from benchmarks.timing import against, row
from dhub.kernels.compiler import cpu_has

_RADIUS, _CHECKED = 0.05, 1000


def wrong_rows(x: np.ndarray, keepers: np.ndarray) -> int:
    """Among some kept and dropped rows, those that do not name their nearest earlier kept row within the radius."""
    rng, kept, unit = np.random.default_rng(0), np.flatnonzero(keepers < 0), x.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    rows = np.concatenate([rng.choice(each, _CHECKED) for each in (kept, np.flatnonzero(keepers >= 0))])
    of_kept, wrong = unit[kept], 0
    for some in np.array_split(rows, 20):
        distances = np.where(kept < some[:, None], 1 - unit[some] @ of_kept.T, np.inf)
        least, named = distances.min(axis=1), 1 - (unit[some] * unit[keepers[some]]).sum(axis=1)
        is_right = (keepers[some] < some) & (named <= np.minimum(least + 1e-12, _RADIUS))
        wrong += np.count_nonzero(~np.where(keepers[some] < 0, least > _RADIUS, is_right))
    return wrong


if __name__ == "__main__":
    print(timing.machine())
    import faiss

    x = phrases.embedded(phrases.texts(int(sys.argv[1]) if sys.argv[1:] else 300_000))
    dhub.duplicates(x[:20_000], _RADIUS, metric="cosine")  # compiles the kernels
    with data.stored(x) as store:
        flags = f"--metric cosine --radius {_RADIUS} --memory 1GB --out {store}.found"
        seconds, peak = timing.run_command("duplicates", store, *flags.split())
        keepers = dhub.open_result(f"{store}.found").duplicate_of.compute()
    unit, index = x / np.linalg.norm(x, axis=1, keepdims=True), faiss.IndexFlatIP(x.shape[1])
    index.add(unit)
    peer = timing.on_a_slice(lambda part: index.range_search(part, 1 - _RADIUS), unit, 4096)
    target = against(peer / seconds, 25 if cpu_has("avx512vnni") else 15)
    timing.header("rows", "duplicates", "dhub, s", "peak MB", "faiss, s", "ratio", "target", "wrong of 2,000")
    row(
        [
            f"{len(x):,}",
            f"{(keepers >= 0).sum():,}",
            seconds,
            peak,
            peer,
            peer / seconds,
            target,
            str(wrong_rows(x, keepers)),
        ]
    )
