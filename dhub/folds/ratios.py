"""The fold that sums, bins and ranks the ratios of embedded to original distances."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub.arrays import Arrays, numbered, under
from dhub.folds.base import BlockFold, FoldCost, Layout
from dhub.folds.panel import Meeting
from dhub.folds.slices import slices
from dhub.kernels import ratios as kernel
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import PAIR, TILE, TILE_COLS
from dhub.kernels.ratio_details import BIN_BITS, EXTREMES
from dhub.metrics.operands import padded
from dhub.metrics.screens import Pairing

State = dict[str, np.ndarray]
_FIRST_PAGES = 24
#: Pages of bins, or the ratios themselves, and their sorted forms while they are merged.
_DISTRIBUTION_BYTES = {"bins": 2**24, "values": 2**22}


@dataclass(frozen=True)
class Wanted:
    """What to keep for one embedding, beside the moments."""

    #: A typical ratio, and a typical original distance, which all embeddings of a pass share.
    pivot: float = 1
    length: float = 1
    #: Whether every pair is computed canonically, as a near-isometry needs.
    canonical: bool = False
    #: Whether distances may be ten times coarser, which only sums over all pairs can bear.
    rough: bool = False
    columns: bool = False
    extremes: bool = False
    stress: bool = False
    #: The power to sum, if the moments do not give it.
    q: float = 0
    #: "bins", "values" for a small input, or None.
    distribution: str | None = None


def _start(wanted: Wanted, rows: int, columns: int, pages: int) -> dict[str, Any]:
    fields: dict[str, Any] = {"canonical": wanted.canonical, "pivot": wanted.pivot, "q": wanted.q}
    fields |= {"row_sums": np.zeros((rows, 5)), "marginals": np.zeros(5)}
    if wanted.columns:
        fields["column_sums"] = np.zeros((padded(columns) // TILE_COLS, 5, TILE_COLS))
    if wanted.extremes:
        fields["extremes"] = np.full((2, EXTREMES, 3), -np.inf)
    if wanted.stress:
        fields["stress"] = np.zeros(3)
    if wanted.distribution == "values":
        fields["listed"] = np.empty(rows * columns + 1)
    elif wanted.distribution:
        bins = np.zeros((pages, 2**BIN_BITS), np.int64)
        fields |= {"pages": np.full(2048, -1), "bins": bins, "page_limit": pages}
    return fields


def _finish(fields: dict[str, Any], record: Any, columns: int) -> State:
    state: State = {name: fields[name] for name in ("row_sums", "marginals", "extremes", "stress") if name in fields}
    state["counts"] = np.array([record["skipped"], record["collapsed"]])
    state["powers"] = np.array([record["largest"], record["power_sum"]])
    if "column_sums" in fields:
        state["column_sums"] = fields["column_sums"].transpose(0, 2, 1).reshape(-1, 5)[:columns]
    if "listed" in fields:
        state["ratios"], state["tallies"] = np.unique(fields["listed"][: record["listed_count"]], return_counts=True)
    if "bins" in fields:
        exponents = np.flatnonzero(fields["pages"] >= 0)
        bins = fields["bins"][fields["pages"][exponents] >> BIN_BITS]
        page, place = np.nonzero(bins)
        shift = 52 - BIN_BITS
        lowest = (exponents[page] << 52) + (place << shift)
        # A bin stands at its middle, but collapsed pairs stay at 0.
        state["ratios"] = np.where(lowest > 0, lowest + (1 << shift - 1), 0).view(np.float64)
        state["tallies"] = bins[page, place]
    return state


def fold_ratios(
    source: Pairing,
    images: Sequence[Pairing],
    wanted: Sequence[Wanted],
    row_numbers: np.ndarray,
    first_column: int,
    weights: Sequence[np.ndarray],
    triangle: bool,
) -> list[State]:
    """One state per embedding. Its row and column sums are weighted by the other point of each pair."""
    rows, columns, pages = source.left.count, source.right.count, _FIRST_PAGES
    tolerance = kernel.ROUGH_TOLERANCE if all(each.rough for each in wanted) else kernel.TOLERANCE
    column_weights = np.append(weights[1], np.zeros(TILE_COLS))
    numbering = {"row_numbers": row_numbers, "first_column": first_column, "triangle": triangle}
    numbering |= {"row_weights": weights[0], "column_weights": column_weights}
    numbering |= {"fast_weights": column_weights.astype(np.float32), "tolerance": tolerance}
    places = Struct(kernel.PLACES, numbering | {"length": wanted[0].length})
    pairs, buffer = np.array([image.records[0] for image in images], PAIR), aligned((4 * TILE,), np.float32)
    while True:
        fields = [_start(each, rows, columns, pages) for each in wanted]
        states = Struct(kernel.RATIOS, *fields)
        for start, stop in slices(columns):
            kernel.sweep(source.records, pairs, states.array, places.array, start, stop, buffer)
        if (used := int(states.array["pages_used"].max())) <= pages:
            break
        pages = used
    return [_finish(*both, columns) for both in zip(fields, states.array, strict=True)]


def merge_totals(first: State, second: State, q: float) -> State:
    """Merge all that is not per point."""
    if "counts" not in first:
        return {name: value for name, value in second.items() if not name.endswith("_sums")}
    merged: State = {name: first[name] + second[name] for name in ("counts", "marginals")}
    if "stress" in first:
        weights, means, scatters = np.transpose([first["stress"], second["stress"]])
        mean = np.average(means, weights=weights) if weights.any() else 0
        merged["stress"] = np.array([weights.sum(), mean, scatters.sum() + weights @ np.square(means - mean)])
    largest, sums = np.transpose([first["powers"], second["powers"]])
    top = largest.max()
    merged["powers"] = np.array([top, sums @ (largest / top) ** q if top else 0])
    if "extremes" in first:
        ends = np.concatenate([first["extremes"], second["extremes"]], axis=1)
        ranked = [np.lexsort((end[:, 2], end[:, 1], -end[:, 0]))[:EXTREMES] for end in ends]
        merged["extremes"] = np.array([end[best] for end, best in zip(ends, ranked, strict=True)])
    if "ratios" in first:
        ratios = np.concatenate([first["ratios"], second["ratios"]])
        order = np.argsort(ratios, kind="stable")
        opens = np.flatnonzero(np.diff(ratios[order], prepend=-1))
        tallies = np.concatenate([first["tallies"], second["tallies"]])[order]
        merged |= {"ratios": ratios[order][opens], "tallies": np.add.reduceat(tallies, opens)}
    return merged


@dataclass(frozen=True)
class Ratios(BlockFold):
    """The ratios of each further space's distances to the first one's. A side's statistics are its rows' weights.

    Per embedding, a block keeps the totals and each row's sums as the first and as the second of a pair.
    """

    wanted: Sequence[Wanted]
    layout: Layout = "symmetric"

    trusts_symmetry = True

    @property
    def cost(self) -> FoldCost:
        count, accuracy = len(self.wanted), "canonical" if all(each.canonical for each in self.wanted) else "tight"
        kinds = [_DISTRIBUTION_BYTES.get(each.distribution or "", 0) for each in self.wanted]
        sizes = {"kept": 80 * count, "left": 48 * count + 16, "right": 96 * count + 16, "fixed": sum(kinds) + 2**20}
        return FoldCost(accuracy, **sizes, nanoseconds=3 * count)  # type: ignore[arg-type]

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> list[State]:
        shapes = [
            {"row_sums": len(numbers), "column_sums": len(numbers) if each.columns else 0} for each in self.wanted
        ]
        return [{name: np.zeros((rows, 5)) for name, rows in each.items()} for each in shapes]

    def meet(self, meeting: Meeting, left_state: list[State], right_state: list[State] | None) -> None:
        left, right = meeting.left, meeting.right
        screened = [not all(each.canonical for each in self.wanted), *(not each.canonical for each in self.wanted)]
        rough = all(each.rough for each in self.wanted)
        source, *images = (meeting.tight(at, rough) if fast else meeting.exact(at) for at, fast in enumerate(screened))
        weights = [
            np.ones(len(each.numbers)) if each.statistics is None else each.statistics[:, 0] for each in (left, right)
        ]
        triangle = self.layout == "symmetric"
        found = fold_ratios(source, images, self.wanted, left.numbers, int(right.numbers[0]), weights, triangle)
        for at, (state, wanted) in enumerate(zip(found, self.wanted, strict=True)):
            left_state[at]["row_sums"][left.within] += state["row_sums"]
            if right_state and wanted.columns:
                right_state[at]["column_sums"][right.within] += state["column_sums"]
            left_state[at] |= merge_totals(left_state[at], state, wanted.q)

    def close(self, state: list[State]) -> Arrays:
        return numbered(state)

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        merged = [under(f"{at}/", earlier or {}) for at in range(len(self.wanted))]
        for arrays in partials:
            for at, (left_state, wanted) in enumerate(zip(merged, self.wanted, strict=True)):
                new = under(f"{at}/", arrays)
                left_state |= {name: left_state.get(name, 0) + new[name] for name in ("row_sums", "column_sums")}
                left_state |= merge_totals(left_state, new, wanted.q) if "counts" in new else {}
        return numbered(merged)
