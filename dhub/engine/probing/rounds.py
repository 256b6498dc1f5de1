"""A round of probes. A task holds a block of the corpus as hosts, while the rows that probe its regions visit.

Both sides keep only the neighbours that beat their lists so far. Each block of rows then adds those to its lists.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.grid import Blocks, cut
from dhub.engine.probing.sizes import WAVE, RoundSizes, is_sent
from dhub.engine.probing.visitors import Visitors, in_panels, joined, picked, within
from dhub.engine.pruning.ordering import Ordered, panel_of
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.lists import Lists
from dhub.folds.panel import Panel
from dhub.folds.probed import ProbedSweep, Probes
from dhub.folds.search import Nearest
from dhub.metrics.points import fingerprint
from dhub.metrics.screens import Pairing, choices
from dhub.storage.checkpoints import Checkpoints, CheckpointTable
from dhub.storage.subset import numbers, take


class _FoundEntries:
    """Saves a task's entries in parts, each in the order of their rows' "places"."""

    def __init__(self, checkpoints: Checkpoints, name: str, rows: Blocks, most_bytes: int) -> None:
        self._checkpoints, self._name, self._most = checkpoints, name, most_bytes
        self._edges = np.arange(len(rows) + 1) * rows.step
        self._waiting, self._cuts, self._parts = list[Arrays](), list[np.ndarray](), list[str]()

    def add(self, lists: Lists, places: np.ndarray) -> None:
        entries = lists.entries()
        entries["places"] = np.repeat(places.astype(np.int32), entries.pop("counts"))
        self._waiting.append({name: values.copy() for name, values in entries.items()})
        if sum(values.nbytes for part in self._waiting for values in part.values()) > self._most:
            self.save_part()

    def save_part(self) -> None:
        if self._waiting:
            entries, self._waiting = joined(self._waiting), []
            # A worker of a killed run may still write, and under another budget its parts differ.
            self._parts.append(f"{self._name}.{os.urandom(6).hex()}")
            self._checkpoints.save(self._parts[-1], entries)
            self._cuts.append(np.searchsorted(entries["places"], self._edges))

    def close(self) -> None:
        """The task's own checkpoint names the parts, and says where each block of rows starts in each."""
        self.save_part()
        self._checkpoints.save(self._name, {"parts": np.array(self._parts, str), "cuts": np.array(self._cuts)})


@dataclass(frozen=True)
class Round:
    """All that the tasks need, in any process."""

    name: str
    fold: Nearest
    space: Space
    visitors: Visitors
    corpus: Ordered
    #: Where each region starts in the corpus, and where the last one ends.
    edges: np.ndarray
    #: Whether the hosts collect neighbours too.
    both_ways: bool
    sizes: RoundSizes
    row_blocks: Blocks
    host_blocks: Blocks

    @property
    def _checkpoints(self) -> Checkpoints:
        return self.corpus.table.checkpoints

    def _regions(self, hosts: range) -> range:
        first, last = np.searchsorted(self.edges, [hosts[0], hosts[-1]], "right") - 1
        return range(first, last + 1)

    def count(self, block: int) -> np.ndarray:
        """How many of a block's rows visit each block of hosts."""
        counts = np.zeros(len(self.host_blocks), np.int64)
        for places in cut(self.row_blocks[block], self.sizes.visitors):
            probes = take(self.visitors.probes, places)
            counts += [within(probes, self._regions(hosts)).sum() for hosts in self.host_blocks]
        return counts

    def sent_name(self, block: int, host_block: int) -> str:
        return f"{self.name}.sent.{host_block}.{block}"

    def send(self, block: int, host_blocks: Sequence[int]) -> None:
        everyone = self.visitors.everyone(self.row_blocks[block])
        for at in host_blocks:
            visiting = within(everyone["probes"], self._regions(self.host_blocks[at]))
            self._checkpoints.save(self.sent_name(block, at), picked(everyone, np.flatnonzero(visiting)))

    def _arrivals(self, host_block: int, regions: range, counts: np.ndarray, sent: bool) -> Iterator[Arrays]:
        most = self.sizes.visitors
        for block in np.flatnonzero(counts).tolist():
            if not sent:
                yield from self.visitors.of(regions, self.row_blocks[block], most)
                continue
            for rows in cut(range(counts[block]), most):
                yield self._checkpoints.load(self.sent_name(block, host_block), rows=rows)

    def _lists(self, panel: Panel, worst: np.ndarray) -> list[Lists]:
        ranking = self.fold.ranking
        return [Lists(ranking, panel.numbers, {"values": np.repeat(worst[:, None], ranking.k, axis=1)})]

    def found_name(self, host_block: int) -> str:
        return f"{self.name}.found.{host_block}"

    def host(self, host_block: int, counts: np.ndarray, sent: bool) -> None:
        """`counts` are its visitors from each block of rows."""
        found = _FoundEntries(self._checkpoints, self.found_name(host_block), self.row_blocks, self.sizes.found_bytes)
        for places in cut(self.host_blocks[host_block], self.sizes.hosts) if counts.any() else ():
            self._host(places, self._arrivals(host_block, self._regions(places), counts, sent), found)
        found.close()

    def _host(self, places: range, arrivals: Iterator[Arrays], found: _FoundEntries) -> None:
        space, regions = self.space, self._regions(places)
        records = self.corpus.table.read("records", places.start, places.stop)
        right = panel_of(space, records, records["hash"])
        del records
        starts = np.searchsorted(right.groups.firsts, self.edges[regions.start : regions.stop + 1] - places.start)
        of_hosts = self._lists(right, self.visitors.worst(places)) if self.both_ways else None
        screen = choices(space.metric, right.points, tight=False)[0]
        for some in in_panels(arrivals, self.sizes.visitors):
            # Copies are one point only if they probe alike.
            hashes = np.hstack([some["records"]["hash"], fingerprint(some["probes"])[0]])
            left = panel_of(space, some.pop("records"), hashes)
            of_visitors = self._lists(left, some["worst"])
            pairing = Pairing([space.metric], left.points, right.points, space.frame, screen, for_nearest=True)
            probes = Probes.of(some["probes"][left.groups.firsts], regions.start, starts)
            ProbedSweep(pairing, left, right, of_visitors, of_hosts, self.fold.rescaling).visit(probes)
            found.add(of_visitors[0], some["places"])
            del left, of_visitors, pairing, probes, hashes, some
        found.save_part()
        del right
        if of_hosts:
            found.add(of_hosts[0], numbers(places))
            found.save_part()

    def merge(self, name: str, block: int, parts: Sequence[tuple[str, range]]) -> None:
        """A block's lists with their "worst" values."""
        places, earlier = self.row_blocks[block], self.visitors.lists
        own = take(self.visitors.numbers, places)[:, 0]
        lists = Lists(self.fold.ranking, own, earlier.read_rows(places, "0/") if earlier else None)
        for part, rows in parts:
            entries = self._checkpoints.load(part, rows=rows)
            counts = np.bincount(entries["places"] - places.start, minlength=len(places))
            lists.merge(entries | {"counts": counts.astype(np.int32)})
        self._checkpoints.save(name, self.fold.finished([lists]) | {"worst": self.fold.worst([lists])})


def _waves(visits: np.ndarray, most: float) -> Iterator[list[int]]:
    """Blocks of hosts that have at most `most` visitors together."""
    wave, total = list[int](), 0
    for at, count in enumerate(visits):
        if wave and total + count > most:
            yield wave
            wave, total = [], 0
        wave.append(at)
        total += count
    yield wave


def _visit(session: Session, work: Round, title: str, counts: np.ndarray) -> None:
    """`counts` are the visitors from each block of rows to each block of hosts."""
    resources, visits = work.sizes.resources, counts.sum(axis=0)
    # A block of rows from an earlier run may be too long for this one's budget to hold.
    sent = is_sent((counts > 0).sum() * work.row_blocks.step, visits.sum()) and work.row_blocks.step <= work.sizes.hosts
    most = max(WAVE * work.row_blocks.count, resources.slots * visits.mean()) if sent else np.inf
    with session.progress(title, visits.sum()) as bar:
        for wave in _waves(visits, most):
            missing = [at for at in wave if work.found_name(at) not in session.saved]
            bar.advance(visits[wave].sum() - visits[missing].sum(), resumed=True)
            routes = [[at for at in missing if sent and row[at]] for row in counts]
            sending = [partial(work.send, block, targets) for block, targets in enumerate(routes) if targets]
            session.each(f"{title}: sending", sending, resources)
            names = [work.sent_name(block, at) for block, targets in enumerate(routes) for at in targets]
            session.saved.update(names)
            busiest = sorted(missing, key=lambda at: -visits[at])
            tasks = {work.found_name(at): (partial(work.host, at, counts[:, at], sent), visits[at]) for at in busiest}
            session.make(title, tasks, resources, bar)
            session.discard(names)


def perform(session: Session, work: Round, title: str) -> CheckpointTable:
    """The lists after the round, in the order of the regions."""
    blocks, resources = work.row_blocks, work.sizes.resources
    names = [f"{work.name}.lists.{at}" for at in range(len(blocks))]
    if not session.saved.issuperset(names):
        counting = [partial(work.count, block) for block in range(len(blocks))]
        _visit(session, work, title, np.array(session.each(f"{title}: counting", counting, resources)))
        parts: list[list[tuple[str, range]]] = [[] for _ in names]
        for found in (session.load(work.found_name(at)) for at in range(len(work.host_blocks))):
            for part, cuts in zip(found["parts"].tolist(), found["cuts"], strict=True):
                session.saved.add(part)
                for block in np.flatnonzero(np.diff(cuts)):
                    parts[block].append((part, range(cuts[block], cuts[block + 1])))
        merges = {name: (partial(work.merge, name, at, parts[at]), 1) for at, name in enumerate(names)}
        session.make(f"{title}: merging", merges, resources)
    session.discard_stages(work.name, [f"{work.name}.plan", *names])
    return CheckpointTable(session.checkpoints, names, blocks.count, blocks.step)
