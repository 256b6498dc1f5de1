"""The measures of the ratios dY / dX, from a pass over all pairs or from a sample's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.distortion import ratio_measures
from dhub.analyses.distortion.ratio_pilot import needs_more_digits, pilot
from dhub.analyses.distortion.request import MOMENTS, Measures
from dhub.engine.grid import Blocks
from dhub.engine.panels import Side
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.errors import InputError
from dhub.folds.ratios import Ratios, State, Wanted, merge_totals
from dhub.kernels.ratios import FIRST, PAIRS, PLAIN_FIRST, SECOND, WEIGHT
from dhub.stats.sampling import estimate_sigma
from dhub.storage.blobs import Table
from dhub.storage.results import Part
from dhub.storage.source import Source

#: The chance of these takes a pass over a shuffled copy.
BY_SHUFFLE = ("worst_case", "normalized_average", "lq", "epsilon", "stress", "scale_normalized_stress")
MEASURES = (*MOMENTS, *BY_SHUFFLE, "point_sigma", "histogram", "extremes")
#: Up to this many pairs the ratios themselves are kept, which makes ε-distortion exact.
LISTED_PAIRS = 100_000
#: From this σ on, a point's ratios would all have to be off by 10⁻⁶ to move its fifth digit.
_SAFE_SIGMA = 0.04
#: The tolerance is the promised 10⁻⁵, with room for points that err more than the probed ones.
_PROBED_POINTS, _POINT_TOLERANCE = 48, 2e-6
#: Where the planes' histograms would take more of the memory, the shuffled copies get a pass of their own.
_JOINT_SHARE = 1 / 4


@dataclass(frozen=True)
class Image:
    """An embedding as a pass sees it."""

    space: Space
    source: Source
    #: The same rows in a random order, if a measure needs them.
    shuffled: Source | None

    @property
    def name(self) -> str:
        return self.source.name.replace("the array", "the embedding")


def _wanted(request: Measures, n: int) -> Wanted:
    distribution = "values" if n * (n - 1) // 2 <= LISTED_PAIRS else "bins"
    return Wanted(
        columns=bool(request.sample) or request.asks("point_sigma"),
        extremes=request.asks("worst_case", "normalized_average", "extremes"),
        stress=request.asks("stress", "scale_normalized_stress"),
        q=request.q if request.asks("lq") and request.q not in (1, 2) else 0,
        distribution=distribution if request.asks("epsilon", "histogram") else None,
    )


def _mend_small_sigmas(
    sigmas: np.ndarray, mean: float, canonical_sums: Callable[[str, np.ndarray], np.ndarray]
) -> None:
    """Repeat canonically the points whose σ rounding could show in. Its error goes as √σ; a probe finds the factor."""
    small = np.flatnonzero(sigmas < _SAFE_SIGMA)
    if not len(small):
        return
    ranked = small[np.argsort(sigmas[small], kind="stable")]
    probed = np.unique(ranked[np.linspace(0, len(ranked) - 1, _PROBED_POINTS).astype(np.int64)])
    exact = ratio_measures.spread(canonical_sums("probed", probed), mean)
    factor = np.max(abs(sigmas[probed] - exact) / np.sqrt(np.maximum(exact, 1e-12)))
    doubtful = np.setdiff1d(np.flatnonzero(np.sqrt(sigmas) * _POINT_TOLERANCE < factor), probed)
    sigmas[probed] = exact
    if len(doubtful):
        sigmas[doubtful] = ratio_measures.spread(canonical_sums("doubtful", doubtful), mean)


@dataclass(frozen=True)
class _Pass:
    """One pass over X's distances, with a plane for each embedding."""

    request: Measures
    session: Session
    spaces: Sequence[Space]
    side: Side
    wanted: Sequence[Wanted]
    weights: np.ndarray | None

    def part(self, start: int, stop: int) -> _Pass:
        planes = slice(start, stop)
        spaces, side = [self.spaces[0], *self.spaces[1:][planes]], replace(self.side, images=self.side.images[planes])
        return replace(self, spaces=spaces, side=side, wanted=self.wanted[planes])

    def only(self, plane: int) -> _Pass:
        """One of the planes, from canonical distances alone."""
        return replace(self.part(plane, plane + 1), wanted=[replace(self.wanted[plane], canonical=True)])

    def over_all_pairs(self, stage: str, title: str) -> Table:
        return self.session.run(stage, title, Ratios(self.wanted), self.spaces, self.side, self.side)

    def _canonical_sums(self, plane: int, stage: str, picked: np.ndarray) -> np.ndarray:
        alone, title = self.only(plane), "Checking the least distorted points"
        fold = Ratios([Wanted(alone.wanted[0].pivot, alone.wanted[0].length, canonical=True)], "blocks")
        sides = replace(alone.side, picked=picked), alone.side
        return self.session.run(f"{stage}{plane}", title, fold, alone.spaces, *sides).read("0/row_sums")

    def _totals(self, table: Table, plane: int) -> tuple[State, np.ndarray, list[np.ndarray]]:
        """The totals, the sums over all pairs, and block by block those over each point's."""
        totals: State = {}
        sums, points, wanted = np.zeros(5), [], self.wanted[plane]
        for blob, block in zip(table.names, Blocks(table.rows, table.step), strict=True):
            state = self.session.load(blob, f"{plane}/")
            totals, rows = merge_totals(totals, state, wanted.q), state["row_sums"]
            if wanted.columns:
                points.append((rows + state["column_sums"])[:, : SECOND + 1].copy())
            if self.weights is not None:
                rows[:, : SECOND + 1] *= self.weights[block.start : block.stop, None]
            sums += rows.sum(axis=0)
        return totals, sums, points

    def exact(self, table: Table, plane: int, name: str) -> Part:
        request, wanted, (totals, sums, points) = self.request, self.wanted[plane], self._totals(table, plane)
        skipped, collapsed = totals["counts"]
        mean = ratio_measures.plain_mean(sums, collapsed, name)
        found = ratio_measures.measures(totals, sums, mean, wanted, request.q, request.epsilon)
        if needs_more_digits(wanted, found["sigma"], found.get("scale_normalized_stress")):
            again = self.only(plane)
            return again.exact(again.over_all_pairs(f"ratios{plane}", "Distance ratios, to more digits"), 0, name)
        kept = {*request.measures, *(("most_stretched", "most_shrunk") if wanted.extremes else ())}
        counts = {"n_pairs": int(sums[PAIRS]), "n_skipped_pairs": skipped, "n_collapsed_pairs": collapsed}
        part = Part(counts | {key: value for key, value in found.items() if key in kept})
        part.summary["chance"] = ratio_measures.by_chance(totals, sums, wanted.pivot)
        if points:
            sigmas = np.concatenate([ratio_measures.spread(each, mean) for each in points])
            if not wanted.canonical:
                _mend_small_sigmas(sigmas, mean, partial(self._canonical_sums, plane))
            part.arrays["point_sigma"] = sigmas
        return part

    def shuffled(self, table: Table, plane: int) -> dict[str, Any]:
        totals, sums, _ = self._totals(table, plane)
        try:
            mean = ratio_measures.plain_mean(sums, totals["counts"][1], "")
        except InputError:  # this shuffle collapses every pair, or overflows
            return {}
        return ratio_measures.measures(totals, sums, mean, self.wanted[plane], self.request.q, self.request.epsilon)

    def estimated(self, table: Table, plane: int, picked: np.ndarray, name: str) -> Part:
        def ordered(sums: np.ndarray, rows: Any) -> np.ndarray:
            own = 1 if self.weights is None else self.weights[rows]
            return np.array([sums[:, PAIRS], sums[:, PLAIN_FIRST], *(own * sums[:, [WEIGHT, FIRST, SECOND]].T)])

        totals: State = {}
        load, pivot = self.session.load, self.wanted[plane].pivot
        for blob in table.names:
            state = load(blob, f"rows/{plane}/")
            totals = {key: totals.get(key, 0) + state[key] for key in ("row_sums", "counts", "marginals")}
        rows = ordered(totals["row_sums"], picked)
        sums = rows[[2, 3, 4, 0, 1]].sum(axis=1)
        ratio_measures.plain_mean(sums, totals["counts"][1], name)
        blocks = zip(table.names, Blocks(table.rows, table.step), strict=True)
        columns = (ordered(load(blob, f"{plane}/column_sums")[""], slice(b.start, b.stop)) for blob, b in blocks)
        found = estimate_sigma(*rows, pivot=1.0, n=table.rows, columns=columns)
        found |= {
            "average": pivot * found["average"],
            "average_interval": [pivot * end for end in found["average_interval"]],
        }
        return Part(found | {"sample": len(picked), "chance": ratio_measures.by_chance(totals, sums, pivot)})


def from_ratios(
    request: Measures, session: Session, space: Space, source: Source, images: Sequence[Image], weights: Any
) -> list[Part]:
    """The ratios of all embeddings, and given room those of their shuffled copies, come from one pass."""
    n, count = source.shape[0], len(images)
    planes = [(each.space, each.source, _wanted(request, n)) for each in images]
    if request.asks(*BY_SHUFFLE):
        by_shuffle = _wanted(replace(request, measures=tuple(filter(request.asks, BY_SHUFFLE))), n)
        planes += [(each.space, each.shuffled, by_shuffle) for each in images if each.shuffled]
    spaces, side = [space, *(each[0] for each in planes)], Side(source, images=[each[1] for each in planes])
    wanted = pilot(session, spaces, side, [each[2] for each in planes], weights)
    side = side if weights is None else replace(side, statistics=session.store("weights", weights))
    run = _Pass(request, session, spaces, side, wanted, weights)
    if request.sample:
        picked = np.sort(np.random.default_rng(request.seed).choice(n, min(request.sample, n), replace=False))
        title, fold = "Distance ratios of the sample", Ratios(wanted, "columns")
        table = session.run("ratios", title, fold, spaces, replace(side, picked=picked), side)
        return [run.estimated(table, at, picked, each.name) for at, each in enumerate(images)]
    crowded = Ratios(wanted).needs.fixed > session.resources.pool_bytes * _JOINT_SHARE
    apart = len(planes) > count and session.remember("ratios-apart", lambda: {"yes": np.array(crowded)})["yes"]
    own, shuffles = (run.part(0, count), run.part(count, len(planes))) if apart else (run, run)
    table = own.over_all_pairs("ratios", "Distance ratios")
    parts = [own.exact(table, at, each.name) for at, each in enumerate(images)]
    if apart:
        table = shuffles.over_all_pairs("shuffled-ratios", "Distance ratios by chance")
    for at, part in enumerate(parts[: len(planes) - count]):
        part.summary["chance"] = shuffles.shuffled(table, at if apart else count + at) | part.summary["chance"]
    return parts
