"""The measures of the ratios dY / dX, from a pass over all pairs or from a sample's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.distortion import close_pairs, ratio_measures
from dhub.analyses.distortion.ratio_pilot import needs_more_digits, pilot
from dhub.analyses.distortion.request import MOMENTS, Measures
from dhub.engine.grid import Blocks
from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.errors import InputError
from dhub.folds.ratios import Ratios, State, Wanted, merge_totals
from dhub.kernels.ratios import FIRST, PAIRS, PLAIN_FIRST, SECOND, WEIGHT
from dhub.search.graphs import Graphs
from dhub.stats.sampling import draw, estimate_sigma
from dhub.storage.checkpoints import CheckpointTable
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
#: Where the embeddings' histograms would take more of the memory, the shuffled copies get a pass of their own.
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
class _RatioPass:
    """One pass over X's distances, with a layer for each embedding."""

    request: Measures
    session: Session
    spaces: Sequence[Space]
    row_set: RowSet
    wanted: Sequence[Wanted]
    weights: np.ndarray | None

    def part(self, start: int, stop: int) -> _RatioPass:
        embeddings = slice(start, stop)
        spaces, row_set = (
            [self.spaces[0], *self.spaces[1:][embeddings]],
            replace(self.row_set, images=self.row_set.images[embeddings]),
        )
        return replace(self, spaces=spaces, row_set=row_set, wanted=self.wanted[embeddings])

    def only(self, embedding: int) -> _RatioPass:
        """One of the embeddings, from canonical distances alone."""
        return replace(self.part(embedding, embedding + 1), wanted=[replace(self.wanted[embedding], canonical=True)])

    def over_all_pairs(self, stage: str, title: str) -> CheckpointTable:
        return self.session.run(stage, title, Ratios(self.wanted), self.spaces, self.row_set, self.row_set)

    def _canonical_sums(self, embedding: int, stage: str, picked: np.ndarray) -> np.ndarray:
        alone, title = self.only(embedding), "Checking the least distorted points"
        fold = Ratios([Wanted(alone.wanted[0].pivot, alone.wanted[0].length, canonical=True)], "blocks")
        row_sets = replace(alone.row_set, picked=picked), alone.row_set
        return self.session.run(f"{stage}{embedding}", title, fold, alone.spaces, *row_sets).read("0/row_sums")

    def _totals(self, table: CheckpointTable, embedding: int) -> tuple[State, np.ndarray, list[np.ndarray]]:
        """The totals, the sums over all pairs, and block by block those over each point's."""
        totals: State = {}
        sums, points, wanted = np.zeros(5), [], self.wanted[embedding]
        for checkpoint, block in zip(table.names, Blocks(table.rows, table.step), strict=True):
            state = self.session.load(checkpoint, f"{embedding}/")
            totals, rows = merge_totals(totals, state, wanted.q), state["row_sums"]
            if wanted.columns:
                points.append((rows + state["column_sums"])[:, : SECOND + 1].copy())
            if self.weights is not None:
                rows[:, : SECOND + 1] *= self.weights[block.start : block.stop, None]
            sums += rows.sum(axis=0)
        return totals, sums, points

    def exact(self, table: CheckpointTable, embedding: int, name: str) -> Part:
        request, wanted, (totals, sums, points) = self.request, self.wanted[embedding], self._totals(table, embedding)
        skipped, collapsed = totals["counts"]
        mean = ratio_measures.plain_mean(sums, collapsed, name)
        found = ratio_measures.measures(totals, sums, mean, wanted, request.q, request.epsilon)
        if needs_more_digits(wanted, found["sigma"], found.get("scale_normalized_stress")):
            again = self.only(embedding)
            return again.exact(again.over_all_pairs(f"ratios{embedding}", "Distance ratios, to more digits"), 0, name)
        kept = {*request.measures, *(("most_stretched", "most_shrunk") if wanted.extremes else ())}
        counts = {"n_pairs": int(sums[PAIRS]), "n_skipped_pairs": skipped, "n_collapsed_pairs": collapsed}
        part = Part(counts | {key: value for key, value in found.items() if key in kept})
        part.summary["chance"] = ratio_measures.by_chance(totals, sums, wanted.pivot)
        if points:
            sigmas = np.concatenate([ratio_measures.spread(each, mean) for each in points])
            if not wanted.canonical:
                _mend_small_sigmas(sigmas, mean, partial(self._canonical_sums, embedding))
            part.arrays["point_sigma"] = sigmas
        return part

    def shuffled(self, table: CheckpointTable, embedding: int) -> dict[str, Any]:
        totals, sums, _ = self._totals(table, embedding)
        try:
            mean = ratio_measures.plain_mean(sums, totals["counts"][1], "")
        except InputError:  # this shuffle collapses every pair, or overflows
            return {}
        return ratio_measures.measures(totals, sums, mean, self.wanted[embedding], self.request.q, self.request.epsilon)

    def _among(self, embedding: int, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((5, 0, 0))
        alone, weights = self.only(embedding), np.ones(len(rows)) if self.weights is None else self.weights[rows]
        picked = replace(alone.row_set, picked=rows)
        return close_pairs.ratio_sums(self.session, list(alone.spaces), picked, alone.wanted[0].pivot, weights)

    def estimated(
        self, table: CheckpointTable, embedding: int, picked: np.ndarray, close: np.ndarray | None, name: str
    ) -> Part:
        """The pairs among the `close` rows count exactly, whether or not the sample has them."""

        def ordered(sums: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
            own = 1 if self.weights is None else self.weights[rows]
            return np.array([sums[:, PAIRS], sums[:, PLAIN_FIRST], *(own * sums[:, [WEIGHT, FIRST, SECOND]].T)])

        totals: State = {}
        load, pivot = self.session.load, self.wanted[embedding].pivot
        for checkpoint in table.names:
            state = load(checkpoint, f"rows/{embedding}/")
            totals = {key: totals.get(key, 0) + state[key] for key in ("row_sums", "counts", "marginals")}
        rows = ordered(totals["row_sums"], picked)
        sums = rows[[2, 3, 4, 0, 1]].sum(axis=1)
        ratio_measures.plain_mean(sums, totals["counts"][1], name)
        among = np.zeros(0, np.int64) if close is None else close
        exact, sampled = self._among(embedding, among), np.isin(among, picked)
        rows[:, np.isin(picked, among)] -= exact[:, sampled].sum(axis=2)
        rows += exact.sum(axis=(1, 2))[:, None] / table.rows

        def column(checkpoint: str, block: range) -> np.ndarray:
            sums = ordered(load(checkpoint, f"{embedding}/column_sums")[""], slice(block.start, block.stop))
            inside = (among >= block.start) & (among < block.stop)
            sums[:, among[inside] - block.start] -= exact[:, inside][:, :, sampled].sum(axis=2)
            return sums

        columns = map(column, table.names, Blocks(table.rows, table.step))
        found = estimate_sigma(*rows, pivot=1.0, n=table.rows, columns=columns)
        found |= {
            "average": pivot * found["average"],
            "average_interval": [pivot * end for end in found["average_interval"]],
        }
        if close is None:
            found |= dict.fromkeys(("sigma_interval", "average_interval"))
        return Part(found | {"sample": len(picked), "chance": ratio_measures.by_chance(totals, sums, pivot)})


def from_ratios(
    request: Measures,
    original: Graphs,
    images: Sequence[Image],
    weights: np.ndarray | None,
) -> list[Part]:
    """The ratios of all embeddings, and given room those of their shuffled copies, come from one pass."""
    session, space, source = original.session, original.space(request.metric), original.corpus.source
    n, count = source.shape[0], len(images)
    embeddings = [(each.space, each.source, _wanted(request, n)) for each in images]
    if request.asks(*BY_SHUFFLE):
        by_shuffle = _wanted(replace(request, measures=tuple(filter(request.asks, BY_SHUFFLE))), n)
        embeddings += [(each.space, each.shuffled, by_shuffle) for each in images if each.shuffled]
    spaces, row_set = (
        [space, *(each[0] for each in embeddings)],
        RowSet(source, images=[each[1] for each in embeddings]),
    )
    wanted = pilot(session, spaces, row_set, [each[2] for each in embeddings], weights)
    row_set = row_set if weights is None else replace(row_set, statistics=session.store("weights", weights))
    run = _RatioPass(request, session, spaces, row_set, wanted, weights)
    if request.sample:
        picked = draw(n, request.sample, request.seed)
        title, fold = "Distance ratios of the sample", Ratios(wanted, "columns")
        table = session.run("ratios", title, fold, spaces, replace(row_set, picked=picked), row_set)
        close = close_pairs.close_rows(original, space) if len(picked) < n else picked[:0]
        return [run.estimated(table, at, picked, close, each.name) for at, each in enumerate(images)]
    crowded = Ratios(wanted).cost.fixed > session.resources.pool_bytes * _JOINT_SHARE
    apart = len(embeddings) > count and session.remember("ratios-apart", lambda: {"yes": np.array(crowded)})["yes"]
    own, shuffles = (run.part(0, count), run.part(count, len(embeddings))) if apart else (run, run)
    table = own.over_all_pairs("ratios", "Distance ratios")
    parts = [own.exact(table, at, each.name) for at, each in enumerate(images)]
    if apart:
        table = shuffles.over_all_pairs("shuffled-ratios", "Distance ratios by chance")
    for at, part in enumerate(parts[: len(embeddings) - count]):
        part.summary["chance"] = shuffles.shuffled(table, at if apart else count + at) | part.summary["chance"]
    return parts
