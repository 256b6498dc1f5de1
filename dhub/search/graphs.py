"""All the neighbour graphs of one job, each computed once however many parts ask for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from dhub import defaults
from dhub.engine.panels import RowSet
from dhub.engine.probing.samples import Approximation
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.folds.lists import Ranking
from dhub.folds.search import Nearest
from dhub.metrics.metric import Metric
from dhub.rescalings.base import Rescaling
from dhub.search.approximate import RecallGoal
from dhub.search.exact import search
from dhub.search.graph import Graph
from dhub.search.precomputed import check_distance_matrix
from dhub.search.reductions import mutual, scales, whitening
from dhub.search.reductions.bank import distinct
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.columns import Scaled, Zeros
from dhub.search.reductions.softmax import Softmax
from dhub.search.reductions.table import MutualProximity, Rescaled, Whitening
from dhub.search.since.searches import Searches
from dhub.search.tie_keys import StoredKeys, keys_of
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.source import Source
from dhub.storage.subset import take
from dhub.version import __version__

_ROOM = 16


def _has_ties(graph: Graph, rows: range) -> bool:
    values = take(graph.ranked, rows)
    return bool((values[:, 1:] == values[:, :-1]).any())


def _least(graphs: Iterable[Graph]) -> Approximation | None:
    """The lowest recall among the plain lists that a reduction rests on."""
    found = [replace(graph.approximation, of="plain") for graph in graphs if graph.approximation]
    return min(found, key=lambda each: each.recall, default=None)


class Graphs:
    """`longest` is the largest k that any part will ask for, so that shorter lists are cut from one sweep."""

    def __init__(
        self,
        session: Session,
        data: Mapping[str, Data],
        longest: int,
        ties: str = defaults.TIES,
        seed: int = defaults.SEED,
        searches: Searches | None = None,
        goal: RecallGoal | None = None,
    ) -> None:
        self._searches, self._goal = searches, goal
        self.session, self.corpus = session, data["X"]
        self.queries = data.get("queries", self.corpus)
        self.reference = distinct(data["reference"]) if "reference" in data else self.corpus
        self._roles = set(data)
        self._longest, self._ties, self._seed = longest, ties, seed
        self._graphs: dict[tuple, Graph] = {}
        self._spaces: dict[Metric, Space] = {}
        self._statistics: dict[str, Source] = {}
        self._softmaxes: dict[Metric, Softmax] = {}
        self._keys: dict[str, StoredKeys] = {}

    @property
    def order(self) -> tuple[str, int]:
        return self._ties, self._seed

    def space(self, metric: Metric) -> Space:
        if metric not in self._spaces:
            inputs = {data.role: data for data in (self.corpus, self.queries, self.reference)}.values()
            for data in inputs:
                if metric.caveat and (count := data.caveats[metric.caveat.name]):
                    self.session.warn(metric.caveat.warning(data.source.name, count))
            self._spaces[metric] = Space.of(metric, *inputs)
        return self._spaces[metric]

    def _search(
        self,
        roles: tuple[str, str],
        name: str,
        title: str,
        space: Space,
        metrics: Sequence[Metric],
        row_sets: tuple[RowSet, RowSet],
        ranking: Ranking,
        k: int,
        rescaling: Rescaling | None = None,
    ) -> tuple[CheckpointTable, Approximation | None]:
        if self._goal and len(metrics) == 1:
            fold = Nearest(metrics, ranking, rescaling)
            if found := self._goal.search(self.session, name, title, fold, space, *row_sets, k):
                if self._searches:
                    self._searches.afresh("the lists are", "min_recall does not start from earlier ones")
                return found
        exact: Callable[..., CheckpointTable] = partial(search, self.session)
        if self._searches and roles[1] in self._roles:
            exact = partial(self._searches.search, roles)
        return exact(name, title, space, metrics, *row_sets, ranking, rescaling), None

    def _ranking(self, k: int, rows: Data, among: Data) -> Ranking:
        self_join = rows is among
        width = min(k + 1, among.n - 1 if self_join else among.n)
        return Ranking(width, self._ties, self._seed, self_join, keys=(self._keys_of(rows), self._keys_of(among)))

    def _keys_of(self, data: Data) -> StoredKeys | None:
        if self._ties != "hash" or data.ids is None:
            return None
        if data.role not in self._keys:
            self._keys[data.role] = StoredKeys(self.session.store(f"keys-{data.role}", keys_of(data.ids, data.n)))
        return self._keys[data.role]

    def plain(
        self, metrics: Sequence[Metric], k: int, rows: Data | None = None, among: Data | None = None
    ) -> list[Graph]:
        """One graph per metric, from a single pass for all that are new."""
        rows, among = rows or self.queries, among or self.corpus
        keys = {metric: (metric, rows.role, among.role) for metric in metrics}
        if new := [metric for metric, key in keys.items() if key not in self._graphs or self._graphs[key].k < k]:
            longest = max(k, self._longest)
            ranking, columns = self._ranking(longest, rows, among), RowSet(among.source)
            name = stage_name("knn", new, rows.role, among.role, ranking)
            label = new[0].label if len(new) == 1 else f"{len(new)} norms"
            title = f"Neighbours ({label})" if among.role == "X" else f"Neighbours in {among.role} ({label})"
            row_set = columns if rows is among else RowSet(rows.source)
            roles, space = (rows.role, among.role), self.space(new[0])
            table, measured = self._search(roles, name, title, space, new, (row_set, columns), ranking, longest)
            for at, metric in enumerate(new):
                graph = Graph(table, at, longest, ranking.k, among.n, rows is among, approximation=measured)
                self._graphs[keys[metric]] = graph
        return [self._graphs[keys[metric]].first(k) for metric in metrics]

    def by_index(self, metric: Metric, k: int) -> Graph:
        """Lists whose ties go to the lower index, whatever the job's own rule."""
        graph = self.get(metric, k)
        if self._ties in ("nearest", "index") or not any(
            self.session.scan(graph.ranked.shape, partial(_has_ties, graph))
        ):
            return graph
        return Graphs(self.session, {"X": self.corpus}, k).get(metric, k)

    def sampled(self, metric: Metric, k: int, picked: np.ndarray) -> Graph:
        """The self-join's lists for some of its rows."""
        corpus, ranking = self.corpus, self._ranking(k, self.corpus, self.corpus)
        row_sets = RowSet(corpus.source, picked=picked), RowSet(corpus.source)
        name = stage_name("sample", metric, corpus.role, ranking)
        table = search(self.session, name, "Neighbours of the sample", self.space(metric), [metric], *row_sets, ranking)
        return Graph(table, 0, k, ranking.k, corpus.n, True)

    def get(
        self,
        metric: Metric,
        k: int,
        reduction: str | ReductionChoice | None = None,
        reduction_k: int = defaults.REDUCTION_K,
    ) -> Graph:
        if reduction is None:
            return self.plain([metric], k)[0]
        choice = ReductionChoice.of(reduction, reduction_k) if isinstance(reduction, str) else reduction
        space, queries, corpus, chosen = self.space(metric), self.queries, self.corpus, choice.reduction
        ranking = replace(self._ranking(k, queries, corpus), secondary=True)
        name, title = stage_name(chosen.name, metric, choice, ranking), f"Neighbours ({chosen.name})"
        roles = queries.role, corpus.role
        match chosen:
            case Rescaled(rescaling=rescaling):
                statistics = self.statistics(metric, choice, chosen)
                columns = RowSet(corpus.source, statistics[1])
                rows = columns if statistics[0] is statistics[1] else RowSet(queries.source, statistics[0])
                table, measured = self._search(
                    roles, name, title, space, [metric], (rows, columns), ranking, k, rescaling
                )
                if of_scales := _least(self._graphs.values()):
                    measured = replace(measured, of="search") if measured else of_scales
            case MutualProximity():
                table, measured = self._mutual(name, metric, choice, ranking)
            case Whitening():
                space, row_sets = whitening.to_search(self.session, choice, queries, corpus)
                ranking, roles = replace(ranking, secondary=False), ("whitened", "whitened")
                with threadpool_limits(1, "blas"):
                    table, measured = self._search(roles, name, title, space, [space.metric], row_sets, ranking, k)
        return Graph(table, 0, k, ranking.k, corpus.n, queries is corpus, chosen, measured)

    def _mutual(
        self, name: str, metric: Metric, choice: ReductionChoice, ranking: Ranking
    ) -> tuple[CheckpointTable, Approximation | None]:
        self.check(metric, choice)
        session, space, knots, sides = self.session, self.space(metric), None, (self.queries, self.corpus)
        lists: dict[str, Graph] = {}
        if self._goal and self._goal.min_recall:
            search = mutual.MutualSearch(session, f"{name}-listed", space, *sides, ranking)
            depth = mutual.depth_for(search, self._goal.min_recall)
            deep = self._deep(depth, replace(self._goal, k=depth))
            lists = {rows.role: deep.plain([metric], depth, rows)[0] for rows in sides}
            # A dry run's trial is too short to probe.
            if (measured := _least(lists.values())) or (
                session.probable is not None and session.whole_rows(self.corpus.n) > self.corpus.n
            ):
                of_queries, of_corpus = (lists[rows.role] for rows in sides)
                return mutual.from_lists(session, search.name, space, of_queries, of_corpus, ranking), measured
        if choice.fitted and choice.fitted.summary["sketched_for"] == self.sketch_form(metric):
            space, knots = self._roomy_space(metric), choice.fitted.for_tasks(session)

        def nearest(k: int, rows: Data) -> Graph:
            return lists.get(rows.role) or self._deep(k).plain([metric], k, rows)[0]

        return mutual.search(session, name, space, *sides, ranking, nearest, knots), None

    def _deep(self, k: int, goal: RecallGoal | None = None) -> Graphs:
        """For long lists, which no result keeps and no other part's lists are cut from."""
        return Graphs(self.session, {"X": self.corpus, "queries": self.queries}, k, "index", goal=goal)

    def statistics(self, metric: Metric, choice: ReductionChoice, reduction: Rescaled) -> tuple[Source, Source]:
        """Per-row statistics of the queries and of the corpus: one object if they are the same."""
        queries, corpus = self.queries, self.corpus
        self.check(metric, choice)
        own_bank = choice.fitted.summary["n_reference"] is None if choice.fitted else self._bank(choice) is corpus
        found = [self._of_corpus(metric, choice, reduction)]
        if reduction.corpus_only:
            found.insert(0, Zeros(queries.n))
        elif queries is not corpus or not own_bank:
            found.insert(0, self._fit(metric, choice, reduction, queries, corpus))
        found = self._without_zeros(reduction, choice.k, found)
        return found[0], found[-1]

    def corpus_statistics(self, metric: Metric, choice: ReductionChoice) -> Source:
        """All that later searches need of the corpus."""
        self.check(metric, choice)
        match reduction := choice.reduction:
            case Rescaled():
                return self._without_zeros(reduction, choice.k, [self._of_corpus(metric, choice, reduction)])[0]
            case Whitening():
                return whitening.statistics(self.session, self.corpus, choice)
            case MutualProximity() if choice.fitted:
                return choice.fitted.for_tasks(self.session)
            case MutualProximity():
                return mutual.sketch(self.session, self._roomy_space(metric), self.corpus, self.corpus)

    def softmax(self, metric: Metric) -> Softmax:
        if metric not in self._softmaxes:
            self.space(metric)  # for its warnings
            # Without the queries, on which no bias may depend.
            space = Space.of(metric, self.corpus, self.reference)
            self._softmaxes[metric] = Softmax(self.session, space, self.corpus, self.reference)
        return self._softmaxes[metric]

    def sketch_form(self, metric: Metric) -> list[object]:
        """What the keys in mutual proximity's sketches depend on. Under another form they are made afresh."""
        space = self._roomy_space(metric)
        units = [str(space.frame.scale(metric, metric.p or 2, cut_off)) for cut_off in (False, True)]
        return [*units, space.sparse, __version__]

    def _roomy_space(self, metric: Metric) -> Space:
        """One whose keys stay the same for queries that are somewhat larger than the corpus's rows."""
        self.space(metric)
        return Space.of(metric, replace(self.corpus, magnitude=min(_ROOM * self.corpus.magnitude, 1e308)), self.queries)

    def check(self, metric: Metric, choice: ReductionChoice) -> None:
        choice.check_content(self.corpus)
        if metric.precomputed and choice.reduction.needs_distances:
            purpose = f"reduction={choice.reduction.name!r}"
            check_distance_matrix(self.session, self.space(metric), self.corpus, self.queries, purpose)

    def _bank(self, choice: ReductionChoice) -> Data:
        return self.reference if choice.reduction.takes_reference else self.corpus

    def _of_corpus(self, metric: Metric, choice: ReductionChoice, reduction: Rescaled) -> Source:
        if choice.fitted:
            return choice.fitted.for_tasks(self.session)
        found = self._fit(metric, choice, reduction, self.corpus, self._bank(choice))
        return Scaled(found, 2 * choice.strength) if choice.strength else found

    def _fit(self, metric: Metric, choice: ReductionChoice, reduction: Rescaled, rows: Data, among: Data) -> Source:
        statistics = reduction.statistics
        name = stage_name("scales", metric, statistics.__name__, choice.k, choice.temperature, rows.role, among.role)
        if name not in self._statistics:
            needs = partial(self._nearest, metric, choice.k, rows, among), partial(self.softmax, metric)
            where = self.session, name, self.space(metric), rows, among
            self._statistics[name] = statistics(scales.Fitting(*where, *needs, choice.temperature))
        return self._statistics[name]

    def _without_zeros(self, reduction: Rescaled, k: int, row_sets: list[Source]) -> list[Source]:
        if not (cause := reduction.zero_scale):
            return row_sets
        return scales.without_zeros(self.session, row_sets, reduction.name, cause.format(q=k))

    def _nearest(self, metric: Metric, k: int, rows: Data, among: Data) -> Graph:
        return self.plain([metric], k, rows, among)[0]
