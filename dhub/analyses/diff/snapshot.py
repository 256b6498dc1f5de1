"""One stored audit, as a diff sees it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dhub.analyses.hubness import listers
from dhub.storage.results import StoredResult
from dhub.storage.stored_ids import StoredIds
from dhub.storage.subset import take

OF_LISTS = (
    *("skewness", "antihub_occurrence", "hub_occurrence", "robin_hood", "gini", "atkinson", "groupie_ratio"),
    *("reciprocity", "bad_hubness", "n_hubs", "n_antihubs"),
)
OF_AUDIT = ("n", "accuracy", "tie_share", "intrinsic_dimension", "concentration")
_NAMED_LISTERS = 5


@dataclass(frozen=True)
class Snapshot:
    stored: StoredResult

    @property
    def summary(self) -> dict[str, Any]:
        return self.stored.manifest["summary"]

    @property
    def hubness(self) -> dict[str, Any]:
        return self.summary["hubness"]

    @property
    def exact(self) -> bool:
        return not self.hubness.get("estimate")

    @property
    def ids(self) -> StoredIds | None:
        return StoredIds.of(self.stored)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.asarray(self.stored.whole("hubness.k_occurrence"))

    @property
    def is_hub(self) -> np.ndarray:
        return self.counts >= self.hubness["hub_threshold"]

    @property
    def measures(self) -> dict[str, float | None]:
        summary = self.summary
        parts = {"copies": (summary["copies"] or {}).get("rows"), "sigma": summary.get("distortion", {}).get("sigma")}
        return {name: self.hubness.get(name) for name in OF_LISTS} | {name: summary[name] for name in OF_AUDIT} | parts

    @cached_property
    def reasons(self) -> dict[int, list[str]]:
        """What the audit says of its top hubs. Under precomputed distances, it only counts their copies."""
        hubs = self.hubness["most_found"]
        return {hub["row"]: hub.get("why", ["copies"] if hub["copies"] else []) for hub in hubs}

    def ids_of(self, rows: np.ndarray) -> list[object]:
        return self.ids.take(rows).tolist() if self.ids else [None] * len(rows)

    def listers_of(self, rows: np.ndarray, is_new: np.ndarray) -> dict[int, dict[str, Any]]:
        """What the stored lists tell of these ascending rows. `is_new` marks the rows that the other audit lacks."""
        lists, self_join = self.stored.array("graph.indices"), self.summary["graph"]["self_join"]
        assert lists
        edges, new = np.empty((2, 0), np.int64), np.zeros(len(rows), np.int64)
        for start, stop in lists.spans(0, lists.shape[0]):
            found = listers.edges_to(rows, lists.read(start, stop), start)
            new += np.bincount(found[0, is_new[found[1]]], minlength=len(rows)) if self_join else 0
            edges = listers.thinned([edges, found])
        told = {}
        wanted = np.unique(edges[1])
        other_lists, ids = take(lists, wanted) if len(wanted) else wanted, self.ids_of(wanted) if self_join else None
        for row, count, own in zip(rows.tolist(), new, listers.by_target(edges, len(rows)), strict=True):
            places = np.searchsorted(wanted, own)
            told[row] = {
                "new_lists": count if self_join else None,
                "unrelated": _unrelated(other_lists[places]),
                "listed_by": [{"row": wanted[at], "id": ids and ids[at]} for at in places[:_NAMED_LISTERS]],
            }
        return told


def _unrelated(lists: np.ndarray) -> float | None:
    """Of lists that all hold one row, the share of pairs that have no other in common."""
    if len(lists) < 2 or lists.shape[1] < 2:
        return None
    entries, places = np.unique(lists, return_inverse=True)
    holds = np.zeros((len(lists), len(entries)), np.float32)
    np.put_along_axis(holds, places, 1, axis=1)
    return float(((holds @ holds.T)[np.triu_indices(len(lists), 1)] == 1).mean())
