"""Fitting remedies: Sinkhorn against NumPy, the grid of `evaluate --remedies`, and one row through a transformer.

python -m benchmarks.fitting [--rows 100000] [--bank 10000] [--queries 2000] [sinkhorn] [grid] [transformer]
"""

from __future__ import annotations

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import dhub
from benchmarks import timing
from benchmarks.timing import against, best_of, row, run_command
from dhub.search.reductions.table import REDUCTIONS
from dhub.sklearn import KNeighborsTransformer

WIDTH, ROUNDS = 384, 10
#: NumPy's time grows with the corpus's rows, so it is taken on this many and scaled up.
_SLICE = 4096


def _log_sum(scores: np.ndarray, axis: int) -> np.ndarray:
    """Leaves the exponentials, relative to each line's largest, in `scores`."""
    top = scores.max(axis=axis, keepdims=True)
    scores -= top
    return np.log(np.exp(scores, out=scores).sum(axis=axis)) + top.squeeze(axis)


def numpy_bias(corpus: np.ndarray, bank: np.ndarray, temperature: float, block: int, fused: bool) -> np.ndarray:
    """Ten rounds in the log domain, in float32, on unit rows. If `fused`, both halves of a round share a product."""
    (n, m), scaled = (len(corpus), len(bank)), bank.T / np.float32(temperature)
    blocks, log_u = [slice(at, at + block) for at in range(0, n, block)], np.full(n, -np.log(n), np.float32)

    def for_bank(scores: np.ndarray, rows: slice) -> np.ndarray:
        scores += log_u[rows, None]
        return _log_sum(scores, 0)

    parts = []
    for done in range(ROUNDS):
        parts = parts or [for_bank(corpus[rows] @ scaled, rows) for rows in blocks]
        log_v, parts = np.float32(-np.log(m)) - _log_sum(np.array(parts), 0), []
        for rows in blocks:
            scores, again = corpus[rows] @ scaled, fused and done < ROUNDS - 1
            log_u[rows] = -np.log(n) - _log_sum(np.add(scores, log_v, out=None if again else scores), 1)
            parts += [for_bank(scores, rows)] if again else []
    return -temperature * log_u


def make_task(folder: Path, rows: int, bank: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit rows around a common direction, as text embeddings are. A query is a blurred document."""
    rng = np.random.default_rng(0)
    documents = rng.standard_normal((rows + bank, WIDTH), np.float32) + rng.uniform(0.2, 0.8, (rows + bank, 1)).astype(
        "f4"
    )
    asked = documents[np.r_[:queries, rows : rows + bank]]
    asked += 4 * rng.standard_normal(asked.shape, np.float32) + 2
    made = {"corpus": documents[:rows], "queries": asked[:queries], "bank": asked[queries:]}
    for name, vectors in made.items():
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        np.save(folder / f"{name}.npy", vectors)
    np.save(folder / "qrels.npy", np.arange(queries))
    return made["corpus"], made["bank"]


def fitting(folder: Path, sizes: argparse.Namespace) -> None:
    corpus, bank = make_task(folder, sizes.rows, sizes.bank, sizes.queries)
    few = dhub.fit_remedy(corpus[:512], "sinkhorn", reference=bank, metric="cosine")
    for fused in (False, True):
        gap = numpy_bias(corpus[:512], bank, few.temperature, 200, fused) - few.bias.compute()
        assert abs(gap).max() < 1e-3 * few.deviation, "NumPy and dhub disagree"
    dhub.evaluate(corpus[:512], corpus[:20], np.arange(20), reference=bank[:512], metric="cosine", remedies=True)
    common = [folder / "corpus.npy", "--reference", folder / "bank.npy", "--metric", "cosine", "--memory", "1GB"]
    fit, peak = run_command("fit-remedy", *common, "--reduction", "sinkhorn", "--out", folder / "remedy")
    work, part = f"{sizes.rows:,} × {WIDTH} against {sizes.bank:,}", corpus[:_SLICE]
    for fused in (False, True) if "sinkhorn" in sizes.only else ():
        peer = partial(numpy_bias, part, bank, few.temperature, fused=fused)
        block = min(
            (128, 256, 1024), key=lambda size: best_of(partial(numpy_bias, part[:1024], bank, 0.1, size, fused), 1)
        )
        theirs = best_of(partial(peer, block=block), 2) * len(corpus) / len(part)
        label = f"sinkhorn, {work}, peak {peak:.0f} MB; NumPy with {'one product' if fused else 'two products'} a round"
        row([label, fit, theirs, theirs / fit, "" if fused else against(theirs / fit, 1.5)])
    if "grid" in sizes.only:
        judged = ["--queries", folder / "queries.npy", "--qrels", folder / "qrels.npy"]
        grid, peak = run_command("evaluate", *common, *judged, "--remedies", "csls,nnn,sinkhorn,whiten")
        label = f"evaluate --remedies with sinkhorn, {sizes.queries:,} queries, peak {peak:.0f} MB; one sinkhorn fit"
        row([label, grid, fit, grid / fit, against(grid / fit, 4, at_most=True)])


def one_row() -> None:
    rng = np.random.default_rng(0)
    x, new = rng.standard_normal((10_000, 64)), rng.standard_normal((1, 64))
    plain = KNeighborsTransformer().fit(x)
    for reduction in REDUCTIONS:
        pair = KNeighborsTransformer(reduction=reduction).fit(x), plain
        ours, theirs = np.min([[best_of(partial(each.transform, new), 1) for each in pair] for _ in range(15)], axis=0)
        target = "" if reduction == "mp" else against(ours / theirs, 2, at_most=True)
        row([f"one new row against 10,000 × 64 under {reduction}; plain", ours, theirs, ours / theirs, target])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    for flag, default in (("--rows", 100_000), ("--bank", 10_000), ("--queries", 2000)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("only", nargs="*", default=["sinkhorn", "grid", "transformer"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dhub.DhubWarning)
    print(timing.machine())
    timing.header("work; compared with", "dhub, s", "compared with, s", "ratio", "target")
    if {"sinkhorn", "grid"} & set(arguments.only):
        with tempfile.TemporaryDirectory() as scratch:
            fitting(Path(scratch), arguments)
    if "transformer" in arguments.only:
        one_row()
