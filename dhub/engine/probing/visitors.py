"""The rows that probe a block's regions, on their way to that block's task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.grid import cut
from dhub.engine.probing.sizes import PANELS_PER_READ
from dhub.engine.pruning.ordering import Ordered
from dhub.folds.slices import check_stop
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.source import Source
from dhub.storage.subset import numbers, stack, take


def within(probes: np.ndarray, regions: range) -> np.ndarray:
    """Which rows probe one of the regions."""
    return ((probes - np.int32(regions.start)).view(np.uint32) < len(regions)).any(axis=1)


def picked(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {name: values.take(rows, axis=0) for name, values in arrays.items()}


def joined(parts: list[Arrays]) -> Arrays:
    """It empties the parts as it goes."""
    return {name: stack([part.pop(name) for part in parts]) for name in list(parts[0])}


def in_panels(parts: Iterable[Arrays], most: int) -> Iterator[Arrays]:
    """Parts of at most `most` rows, joined while they stay within that."""
    waiting, count = list[Arrays](), 0
    for part in parts:
        if count + len(part["places"]) > most:
            yield joined(waiting)
            waiting, count = [], 0
        count += len(part["places"])
        waiting.append(part)
    if count:
        yield joined(waiting)


@dataclass(frozen=True)
class Visitors:
    """They come as their "records", "probes", "places", and the "worst" value of their lists."""

    rows: Ordered
    #: Each has an entry for each place of `rows`. Before the first round there are no lists.
    numbers: Source
    probes: Source
    lists: CheckpointTable | None

    def worst(self, places: range) -> np.ndarray:
        return self.lists.read("worst", places.start, places.stop) if self.lists else np.full(len(places), np.inf)

    def _light(self, places: range) -> Arrays:
        return {"probes": take(self.probes, places), "places": numbers(places), "worst": self.worst(places)}

    def _records(self, first: int, last: int) -> np.ndarray:
        check_stop()
        return self.rows.table.read("records", first, last + 1)

    def everyone(self, places: range) -> Arrays:
        return self._light(places) | {"records": self._records(places[0], places[-1])}

    def of(self, regions: range, places: range, most: int) -> Iterator[Arrays]:
        """Those at some places that probe the regions, in parts of at most `most` rows."""
        for stretch in cut(places, PANELS_PER_READ * most):
            light = self._light(stretch)
            wanted = np.flatnonzero(within(light["probes"], regions))
            for part in cut(range(len(stretch)), most):
                some = picked(light, wanted[slice(*np.searchsorted(wanted, [part.start, part.stop]))])
                if len(at := some["places"]):
                    some["records"] = self._records(at[0], at[-1]).take(at - at[0])
                    yield some
