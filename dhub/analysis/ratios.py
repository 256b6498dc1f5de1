"""Sweeps of the ratios dY / dX: over all pairs, or from a sample of rows to all others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.engine import plan
from dhub.engine.session import Session
from dhub.engine.space import Loaded, Space, read_ahead, shelf, shelved
from dhub.engine.sweep import sweep
from dhub.folds.ratios import State, Wanted, fold_ratios, merge_totals
from dhub.storage.blobs import Arrays, Blobs, Table, by_plane, under
from dhub.storage.source import Source
from dhub.storage.subset import Selection, Subset, numbers

_PILOT_ROWS = 96
#: Under this σ, float32's rounding would show in a point's own σ.
_NEAR_ISOMETRY = 3e-4
#: Work that takes less time canonically than packing for a screen does.
SMALL_NANOSECONDS = 2e7
#: Pages of bins, and their sparse form while it is merged.
_HISTOGRAM_BYTES = 16 * 2**20
_SUM_BYTES = 2 * 5 * 8 * 3

Located = tuple[Space, Source]


def pilot(spaces: Sequence[Located]) -> list[tuple[float, bool]]:
    """For each embedding, a typical ratio and whether all its pairs should be computed canonically."""
    n = spaces[0][1].shape[0]
    picked = np.sort(np.random.default_rng(0).choice(n, min(n, _PILOT_ROWS), replace=False))
    matrices = []
    for space, source in spaces:
        rows = space.load((Subset(source, picked, picked if space.given else None), range(len(picked))))
        matrices.append(space.exact(rows, rows).matrix()[np.triu_indices(len(picked), 1)])
    found = []
    for (space, _), distances in zip(spaces[1:], matrices[1:], strict=True):
        with np.errstate(all="ignore"):
            ratios = distances / matrices[0]
        ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
        sizes = space.frame.magnitude or 1, spaces[0][0].frame.magnitude or 1
        pivot = float(np.median(ratios)) if len(ratios) else sizes[0] / sizes[1]
        small = n * n / 2 * sum(each.nanoseconds(canonical=True) for each in (space, spaces[0][0])) < SMALL_NANOSECONDS
        found.append((pivot, small or not len(ratios) or np.var(np.minimum(ratios / pivot, 1e9)) < _NEAR_ISOMETRY))
    return found


@dataclass(frozen=True)
class _RatioFold:
    """A block's state has, per embedding, the totals and each row's sums as the first and the second of a pair."""

    spaces: Sequence[Located]
    wanted: Sequence[Wanted]
    blobs: Blobs
    weighted: bool
    panel_rows: int
    shelf: dict | None
    prunes = False

    def _load(self, rows: Selection) -> list[Loaded]:
        kept = self.shelf if isinstance(rows, range) else None
        return shelved(kept, rows, lambda: [space.load((source, rows)) for space, source in self.spaces])

    def _load_beside(self, loaded: dict, rows: range) -> list[Loaded]:
        return loaded.get(rows) or self._load(rows)

    def pairs(self, rows: Selection, columns: range, triangle: bool = False) -> list[State]:
        """Per embedding, the totals with `row_sums` and `column_sums`."""
        weights = self.blobs.load("weights", "values")[""] if self.weighted else None
        totals: list[State] = [{} for _ in self.wanted]
        sums = [(np.zeros((len(rows), 5)), np.zeros((len(columns) * each.columns, 5))) for each in self.wanted]
        for part in plan.panels(range(len(rows)), self.panel_rows):
            mine = rows[part.start : part.stop]
            left = self._load(mine)
            others = [other for other in plan.panels(columns, self.panel_rows) if not triangle or other.stop > mine[0]]
            load = partial(self._load_beside, {mine: left} if triangle else {})
            for other, right in read_ahead(load, others):
                screened = [
                    not all(each.canonical for each in self.wanted),
                    *(not each.canonical for each in self.wanted),
                ]
                source, *images = (
                    (space.tight if screen else space.exact)(a, b)
                    for (space, _), a, b, screen in zip(self.spaces, left, right, screened, strict=True)
                )
                both = tuple(
                    np.ones(len(side)) if weights is None else weights[numbers(side)] for side in (mine, other)
                )
                found = fold_ratios(source, images, self.wanted, numbers(mine), other.start, both, triangle)
                for at, (state, (row_sums, column_sums)) in enumerate(zip(found, sums, strict=True)):
                    row_sums[part.start : part.stop] += state["row_sums"]
                    column_sums[other.start - columns.start :][: len(other)] += state.get("column_sums", 0)
                    totals[at] = merge_totals(totals[at], state, self.wanted[at].q)
                del right, source, images
        return [total | {"row_sums": a, "column_sums": b} for total, (a, b) in zip(totals, sums, strict=True)]

    def update(self, rows: range, columns: range, states: list[Arrays | None]) -> list[Arrays]:
        low, high = sorted((rows, columns), key=lambda block: block.start)
        found = self.pairs(low, high, triangle=True)
        if len(states) == 1:
            return [by_plane(found)]
        seconds = by_plane([{"column_sums": state.pop("column_sums")} for state in found])
        return [by_plane(found), seconds][:: 1 if low is rows else -1]

    def merge(self, rows: range, state: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        merged = [under(f"{at}/", state or {}) for at in range(len(self.wanted))]
        for arrays in partials:
            for at, (mine, wanted) in enumerate(zip(merged, self.wanted, strict=True)):
                new = under(f"{at}/", arrays)
                mine |= {name: mine.get(name, 0) + new[name] for name in ("row_sums", "column_sums") if name in new}
                if "counts" in new:
                    mine |= merge_totals(mine if "counts" in mine else {}, new, wanted.q)
        return by_plane(merged)

    def of_sample(self, picked: np.ndarray, columns: range) -> Arrays:
        return by_plane(self.pairs(picked, columns))


def _prepare(
    session: Session,
    name: str,
    work: partial,
    spaces: Sequence[Located],
    wanted: Sequence[Wanted],
    weights: np.ndarray | None,
) -> tuple[plan.Grid, _RatioFold]:
    canonical = any(each.canonical for each in wanted)
    cost = sum(space.nanoseconds(tight=True, canonical=canonical) for space, _ in spaces) + 3 * len(wanted)
    stored, sums = sum(space.stored_bytes for space, _ in spaces), _SUM_BYTES * len(wanted)
    grid, available = session.plan(
        name, work(pair_nanoseconds=cost, state_bytes=sums, read_bytes=stored, kept_bytes=sums // 3)
    )
    available -= sum(_HISTOGRAM_BYTES for each in wanted if each.distribution == "bins")
    if weights is not None:
        session.remember("weights", lambda: {"values": weights})
        available -= weights.nbytes
    rows = sum(space.row_bytes for space, _ in spaces)
    shares = [1 / len(spaces) if any(space.given for space, _ in spaces) else 1 for _ in spaces]
    most = min(
        space.panel_rows(session.resources, available * share, rows - space.row_bytes + sums)
        for (space, _), share in zip(spaces, shares, strict=True)
    )
    kept = shelf([space for space, _ in spaces], grid.rows.count, most)
    return grid, _RatioFold(spaces, wanted, session.blobs, weights is not None, most, kept)


def all_pairs(
    session: Session, spaces: Sequence[Located], wanted: Sequence[Wanted], weights: np.ndarray | None
) -> Table:
    n, title = spaces[0][1].shape[0], "Distance ratios"
    grid, fold = _prepare(session, "ratios", partial(plan.Pass, title, n, n, "symmetric"), spaces, wanted, weights)
    return sweep(session, "ratios", title, grid, fold)


def from_sample(
    session: Session,
    spaces: Sequence[Located],
    wanted: Sequence[Wanted],
    weights: np.ndarray | None,
    picked: np.ndarray,
) -> Table:
    """One blob per block of all the rows: its `column_sums`, and its share of the sample's `row_sums`."""
    n, title = spaces[0][1].shape[0], "Distance ratios of the sample"
    grid, fold = _prepare(
        session, "ratios", partial(plan.Pass, title, n, len(picked), "strips"), spaces, wanted, weights
    )
    return session.table("ratios", title, grid.rows, partial(fold.of_sample, picked))
