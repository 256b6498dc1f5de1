"""The stages of a probing search. Each leaves checkpoints, and a resumed search takes the same turns again."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.engine.grid import Blocks
from dhub.engine.overlay import replaced
from dhub.engine.panels import RowSet
from dhub.engine.passes import describe
from dhub.engine.probing import hubs, means, pilot, probes, rounds
from dhub.engine.probing.forecast import NEIGHBOUR_PROBES, PILOT_ROWS, ProbingCost
from dhub.engine.probing.probes import ProbeChoices
from dhub.engine.probing.samples import CONFIDENCE, FORESEEN, Approximation, Sample, rows_of
from dhub.engine.probing.sizes import RoundSizes
from dhub.engine.probing.visitors import Visitors
from dhub.engine.pruning import shuffle
from dhub.engine.pruning.ordering import by_region, ordered
from dhub.engine.pruning.search import has_bounds
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.search import Nearest
from dhub.metrics.points import spread_out
from dhub.stats import bounded_mean
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import take

#: A region has at least this many rows, and always enough to fill a list.
_LEAST_REGION = 32
#: Another round over neighbours must find this share of what is missing. Otherwise more centres are probed.
_LEAST_GAIN, _WIDENING = 0.2, 4
#: On the driver: a row's region, place and number with the copies that sorting makes; an entry of a sample's list.
_ROW_BYTES, _ENTRY_BYTES = 48, 40

log = logging.getLogger("dhub")


@dataclass(frozen=True)
class Goal:
    min_recall: float
    seed: int
    #: The lengths of list that must reach it. The first one's recall is reported.
    lengths: tuple[int, ...]


def search(
    session: Session, name: str, title: str, fold: Nearest, space: Space, rows: RowSet, columns: RowSet, goal: Goal
) -> tuple[CheckpointTable, Approximation] | None:
    """Lists with the fields that `session.run` gives, or None if the exact search is faster."""
    rows, columns = session.stored(name, rows, columns)
    outcome = session.remember(f"{name}.outcome", _Search(session, name, title, fold, space, rows, columns, goal).run)
    table = session.finished(f"{name}.lists", rows.count)
    session.discard_stages(name, [f"{name}.outcome", f"{name}.lists.plan", *(table.names if table else ())])
    if not table:
        log.info("%s: all pairs are compared, since that is as fast as a recall of %g.", title, goal.min_recall)
        return None
    recalls = outcome["recalls"]
    interval = bounded_mean.interval(recalls, rows.count, CONFIDENCE)
    return table, Approximation(float(recalls.mean()), interval, len(recalls), goal.lengths[0])


def _first_entries(lists: CheckpointTable, k: int, rows: range) -> Arrays:
    return prefixed("0/", {field: values[:, :k] for field, values in lists.read_rows(rows, "0/").items()})


def _first_column(source: Source, rows: range) -> np.ndarray:
    return take(source, rows)[:, 0].copy()


class _Search:
    def __init__(
        self,
        session: Session,
        name: str,
        title: str,
        fold: Nearest,
        space: Space,
        rows: RowSet,
        columns: RowSet,
        goal: Goal,
    ) -> None:
        self._session, self._name, self._title, self._goal = session, name, title, goal
        self._space, self._rows, self._columns, self._k = space, rows, columns, fold.ranking.k
        self._self_join = rows is columns
        self._cost = ProbingCost(describe(title, fold, [space], rows, columns), space.width, self._k, goal.min_recall)
        if self._self_join:
            fold = replace(fold, ranking=replace(fold.ranking, k=max(self._k, min(probes.VOTERS, rows.count - 1))))
        self._fold, self._region_space = fold, means.space_of_regions(space)
        self._lists: CheckpointTable | None = None
        self._probed: list[ProbeChoices] = []
        self._spent = self._cost.start

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._goal.seed, stream])

    def _exact(self, stage: str, title: str, picked: np.ndarray) -> Arrays:
        """The lists of some rows in any order."""
        order, sides = np.argsort(picked), (replace(self._rows, picked=np.sort(picked)), self._columns)
        table = self._session.run(f"{self._name}.{stage}", title, self._fold, self._space, *sides)
        return {field: values[np.argsort(order)] for field, values in table.read_rows(range(len(order)), "0/").items()}

    def run(self) -> Arrays:
        """The recalls of the sample that had no say, once the lists are saved. Nothing if it gave up."""
        session, cost, count = self._session, self._cost, self._rows.count
        if not cost.could_pay:
            return {}
        session.reserve_rows(count + (0 if self._self_join else self._columns.count), _ROW_BYTES, "ordering {:,} rows")
        session.reserve(2 * cost.sample * self._fold.ranking.k * _ENTRY_BYTES, "the sampled lists")
        picked = self._random(0).choice(count, min(2 * cost.sample + PILOT_ROWS, count), replace=False)
        found = session.remember(f"{self._name}.start", partial(self._pilot, picked[2 * cost.sample :]))
        if not (width := int(found["width"])):
            return {}
        self._centres = session.store(f"{self._name}.centres", found["centres"])
        exact = self._exact("samples", "Exact neighbours of a sample", picked := picked[: 2 * cost.sample])
        nearest = self._arrange(width)
        first, second = slice(cost.sample), slice(cost.sample, None)
        tuning = Sample(
            picked[first], self._places[picked[first]], exact["indices"][first], exact["values"][first], count
        )
        if not self._reach_goal(tuning, nearest):
            return {}
        check = Sample(picked[second], picked[second], exact["indices"][second], exact["values"][second], count)
        return {"recalls": check.recalls(session, self._finished(tuning), self._goal.lengths[0])}

    def _finished(self, tuning: Sample) -> CheckpointTable:
        """The lists in the rows' own order, once every row has met the hubs."""
        session, name, k = self._session, self._name, self._goal.lengths[0]
        assert self._lists
        read = partial(_first_entries, self._lists, self._k)
        lists = shuffle.moved(session, f"{name}.probed", "the lists", read, self._order, 20 * self._fold.ranking.k)
        indices = Field(lists, "0/indices", k, np.int32)
        likely = hubs.likely(session, indices, self._columns.count, tuning.indices[:, :k], self._cost.hubs)
        fold = replace(self._fold, ranking=replace(self._fold.ranking, k=self._k))
        lists = hubs.met(session, f"{name}.met", fold, self._space, (self._rows, self._columns), lists, likely)
        patches = []
        if len(doubtful := hubs.doubtful_rows(session, lists, replace(tuning, places=tuning.numbers), k)):
            rows = replace(self._rows, picked=session.store(f"{name}.listers", doubtful))
            title = "Exact neighbours of the hubs' listers"
            patches.append((rows.picked, session.run(f"{name}.exact", title, fold, self._space, rows, self._columns)))
        return replaced(session, f"{name}.lists", lists, patches, self._k)

    def _pilot(self, picked: np.ndarray) -> Arrays:
        """The "centres", and the "width" to which each row ranks them, which is 0 if probing will not pay."""
        session, name, space, corpus = self._session, self._name, self._region_space, self._columns.source
        count, random = self._cost.centres, self._random(1)
        held = count * means.BYTES_PER_VALUE + len(picked) * (pilot.NEIGHBOURS + 1) * 3 * space.dtype.itemsize
        session.reserve(held * space.width, f"the centres of {count:,} regions")
        sampled = np.sort(
            random.choice(corpus.shape[0], min(count * means.ROWS_PER_CENTRE, corpus.shape[0]), replace=False)
        )
        sample = means.sample_of(session, f"{name}.sample", space, corpus, sampled)
        first = np.sort(random.choice(len(sampled), count, replace=False))
        centres, sizes = means.fitted(session, f"{name}.means", space, sample, first)
        path = means.along_a_path(centres)
        columns = self._k - 1 - spread_out(self._k, pilot.NEIGHBOURS, 0)[::-1]
        listed = self._exact("pilot", "Trying the regions", picked)["indices"][:, columns]
        rows, neighbours = (
            rows_of(session, source, which).astype(space.dtype)
            for source, which in ((self._rows.source, picked), (corpus, listed))
        )
        bounded = has_bounds(self._fold, self._space)
        seen = pilot.Pilot.of(space, centres, sizes / sizes.sum(), rows, neighbours, self._self_join, bounded)
        return {"centres": centres[path], "width": np.array(seen.width(self._cost))}

    def _nearest(self, role: str, row_set: RowSet, width: int) -> Field:
        name = f"{self._name}.{role}.nearest{width}"
        return probes.nearest_centres(self._session, name, self._region_space, row_set.source, self._centres, width)

    def _labels(self, nearest: Field) -> np.ndarray:
        return np.concatenate(self._session.scan(nearest.shape, partial(_first_column, nearest)))

    def _arrange(self, width: int) -> Field:
        """Sort both row sets into regions. Gives the rows' nearest centres."""
        session, name, space = self._session, self._name, self._space
        nearest = self._nearest("rows", self._rows, width)
        labels = self._labels(nearest if self._self_join else self._nearest("columns", self._columns, 1))
        least = max(self._fold.ranking.k + 1, _LEAST_REGION)
        self._of_centres = probes.regions_of_centres(np.bincount(labels, minlength=self._centres.shape[0]), least)
        #: Of the corpus's rows.
        self._regions = self._of_centres[labels]
        self._edges = np.append(0, np.cumsum(np.bincount(self._regions)))
        self._order, self._places = by_region(self._regions)
        self._corpus = self._ordered = ordered(session, f"{name}.columns", space, self._columns, self._places)
        if not self._self_join:
            self._order, self._places = by_region(self._of_centres[self._labels(nearest)])
            self._ordered = ordered(session, f"{name}.rows", space, self._rows, self._places)
        self._spent += self._cost.routing(width)
        return nearest

    def _by_centres(self, nearest: Field) -> ProbeChoices:
        name = f"{self._name}.centres{nearest.shape[1]}"
        return probes.by_centres(self._session, name, nearest, self._of_centres, self._places)

    def _by_neighbours(self) -> ProbeChoices:
        assert self._lists
        name, places = (
            f"{self._name}.near{len(self._probed)}",
            self._session.store(f"{self._name}.places", self._places),
        )
        return probes.by_neighbours(
            self._session, name, self._lists, places, self._edges, self._probed, NEIGHBOUR_PROBES
        )

    def _useful(self, tuning: Sample, candidates: ProbeChoices, least_gain: float) -> ProbeChoices | None:
        """As few as reach the goal. Otherwise all, if they find that share of the missing neighbours."""
        assert self._lists
        width, places, widths = len(candidates.ranks), self._places if self._self_join else None, []
        self._session.reserve(len(tuning.places) * (FORESEEN * 10 + 24) * width, "choosing the probes")
        for k in self._goal.lengths:
            recalls = tuning.foreseen(self._session, self._lists, k, candidates, self._regions, places)
            enough = (at for at, each in enumerate(recalls) if tuning.shows(each, self._goal.min_recall))
            gains = (recalls[-1] - recalls[0]).mean() >= least_gain * (1 - recalls[0].mean())
            widths.append(next(enough, width if gains else 0))
        return candidates.first(max(widths)) if max(widths) else None

    def _further(self, tuning: Sample, candidates: ProbeChoices) -> Iterator[ProbeChoices]:
        """The probes of one round after the other, each chosen once the last is done. `candidates` are by centres."""
        done = 1
        while True:
            if chosen := self._useful(tuning, candidates.after(done), 0):
                yield chosen
                done += len(chosen.ranks)
            if chosen and done < len(candidates.ranks):
                continue
            while self._self_join and (chosen := self._useful(tuning, self._by_neighbours(), _LEAST_GAIN)):
                yield chosen
            wider = min(_WIDENING * len(candidates.ranks), self._centres.shape[0])
            self._spent += self._cost.routing(wider)
            if wider == len(candidates.ranks) or self._spent > self._cost.exact:
                return
            candidates = self._by_centres(self._nearest("rows", self._rows, wider))

    def _reach_goal(self, tuning: Sample, nearest: Field) -> bool:
        candidates, goal = self._by_centres(nearest), self._goal
        # The rows of a region all probe it, so here a product need not serve both.
        lists = self._round(candidates.first(1), both_ways=False)
        further, sizes = self._further(tuning, candidates), np.append(np.diff(self._edges), 0)
        while not all(tuning.shows(tuning.recalls(self._session, lists, k), goal.min_recall) for k in goal.lengths):
            if (chosen := next(further, None)) is None:
                return False
            pairs = sizes[rows_of(self._session, chosen.source, tuning.places)].sum(axis=1).mean()
            self._spent += (step := self._cost.round(len(chosen.ranks), pairs))
            if step > self._cost.exact:
                return False
            lists = self._round(chosen, both_ways=self._self_join)
        return True

    def _round(self, chosen: ProbeChoices, *, both_ways: bool) -> CheckpointTable:
        session, name, counts = (
            self._session,
            f"{self._name}.round{len(self._probed)}",
            (self._rows.count, self._columns.count),
        )
        work = describe(self._title, self._fold, [self._space], self._rows, self._columns)
        sizes = RoundSizes.of(work, self._space, len(chosen.ranks), session.resources)
        steps = session.remember(f"{name}.plan", lambda: {"steps": np.array([sizes.blocks(n).step for n in counts])})
        visitors = Visitors(
            self._ordered, session.store(f"{self._name}.numbers", self._order), chosen.source, self._lists
        )
        blocks = map(Blocks, counts, steps["steps"].tolist())
        tasks = rounds.Round(
            name, self._fold, self._space, visitors, self._corpus, self._edges, both_ways, sizes, *blocks
        )
        self._probed.append(chosen)
        self._lists = rounds.perform(session, tasks, f"{self._title}, round {len(self._probed)}")
        return self._lists
