"""What `evaluate --remedies` recommends on every task, and what that gains.

    python -m benchmarks.record FOLDER [all]

FOLDER holds tasks as .npz files, at any depth: corpus, queries and qrels, and perhaps a bank, each chunk's document as
documents, and further queries as unseen and unseen_qrels. With `all`, it tries the reductions that are no default
candidates too, and names the best.
"""

from __future__ import annotations

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dhub
from benchmarks import timing
from benchmarks.timing import row

_ALL = ["csls", "nnn", "inverted_softmax", "sinkhorn", "ls", "nicdm", "whiten"]


def load_task(path: Path) -> dict[str, Any]:
    """Judgements are the right row for each query, or rows of query, document and grade."""
    task = dict(np.load(path))
    if task["qrels"].ndim == 2:
        graded: dict[int, dict[int, int]] = {}
        for query, document, grade in task["qrels"].tolist():
            graded.setdefault(query, {})[document] = grade
        task["qrels"] = graded
    return task


def judge(path: Path, remedies: bool | list[str]) -> None:
    task = load_task(path)
    search = partial(dhub.evaluate, task["corpus"], documents=task.get("documents"), metric="cosine")
    for bank in [task["bank"], None] if "bank" in task else [None]:
        found = search(task["queries"], task["qrels"], reference=bank, remedies=remedies if bank is not None else True)
        later = ""
        if "unseen" in task and found.remedy:
            plain, remedied = (search(task["unseen"], task["unseen_qrels"], reduction=each) for each in (None, found))
            later = f"{100 * dhub.diff(plain, remedied).differences['ndcg@10']:+.1f}"
        gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * value for value in (found.gain, *found.gain_interval)))
        best = max(found.rows[1:], key=lambda each: each["gain"])
        cells = [path.stem, "no" if bank is None else "yes", f"{100 * found.scores['ndcg@10']:.1f}", gain]
        row([*cells, found.recommendation or "no change", later, f"{best['name']}: {100 * best['gain']:+.1f}"])


def main(folder: str, which: str = "") -> None:
    warnings.simplefilter("ignore", dhub.DhubWarning)
    timing.header("task", "bank", "plain nDCG@10", "gain of choosing", "recommended", "on unseen queries", "best try")
    for path in sorted(Path(folder).rglob("*.npz")):
        judge(path, _ALL if which == "all" else True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
