"""One stored audit, as a diff sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.hubness import listers
from dhub.analyses.hubness.measures import MEASURES
from dhub.search.since import basis
from dhub.stats import occurrence
from dhub.storage.results import StoredResult
from dhub.storage.source import Source
from dhub.storage.stored_ids import StoredIds
from dhub.storage.subset import take

OF_LISTS = (*MEASURES, "n_hubs", "n_antihubs")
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

    @property
    def self_join(self) -> bool:
        return "queries" not in self.stored.manifest["inputs"]

    @property
    def settings(self) -> dict[str, object]:
        """What two audits must agree in for their lists to be comparable."""
        found = {name: self.summary[name] for name in ("metric", "p", "k", "reduction")}
        if found["reduction"]:
            found["reduction_k"] = self.stored.manifest["parameters"]["reduction_k"]
        return found

    @property
    def lists(self) -> Source:
        lists = self.stored.array("graph.indices")
        assert lists
        return lists

    def hashes(self, role: str) -> np.ndarray | None:
        """A word for each row's values. Precomputed distances have none, and nor have the first release's audits."""
        hashes = self.stored.whole(f"{basis.NAME}.{role}")
        return None if hashes is None else hashes[:, 0].copy()

    @cached_property
    def counts(self) -> np.ndarray:
        """The k-occurrences. A query that is asked again is no further evidence, so it counts once."""
        name = "distinct_occurrence" if self.hubness.get("n_repeats") else "k_occurrence"
        return np.asarray(self.stored.whole(f"hubness.{name}"))

    @property
    def is_hub(self) -> np.ndarray:
        lists, n = self.hubness["n_queries"] - self.hubness.get("n_repeats", 0), self.summary["n"]
        return self.counts >= occurrence.hub_threshold(self.summary["k"], lists, n, defaults.HUB_SIZE)

    @property
    def attractors(self) -> dict[int, float]:
        """The chance of each one's centrality."""
        return {hub["row"]: hub["attractor_chance"] for hub in self.hubness["most_found"] if "attractor_chance" in hub}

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

    @property
    def texts(self) -> StoredIds | None:
        return StoredIds.of(self.stored, "texts")

    def add_texts(self, entries: Sequence[dict[str, Any]], rows: Sequence[int], of_listers: bool = False) -> None:
        """Give each entry the text of its row, if the audit kept any."""
        texts = StoredIds.of(self.stored, "query_texts") if of_listers and not self.self_join else self.texts
        if texts:
            for entry, text in zip(entries, texts.take(np.array(rows, np.int64)), strict=True):
                entry["text"] = text

    def listers_of(self, rows: np.ndarray, is_new: np.ndarray) -> dict[int, dict[str, Any]]:
        """What the stored lists tell of these ascending rows. `is_new` marks the rows that the other audit lacks."""
        lists, self_join = self.lists, self.self_join
        edges, new = np.empty((2, 0), np.int64), np.zeros(len(rows), np.int64)
        for start, stop in lists.spans(0, lists.shape[0]):
            found = listers.edges_to(rows, lists.read(start, stop), start)
            new += np.bincount(found[0, is_new[found[1]]], minlength=len(rows)) if self_join else 0
            edges = listers.thinned([edges, found])
        told: dict[int, dict[str, Any]] = {}
        wanted = np.unique(edges[1])
        other_lists, names = take(lists, wanted) if len(wanted) else wanted, "ids" if self_join else "query_ids"
        ids = (stored := StoredIds.of(self.stored, names)) and stored.take(wanted).tolist()
        for row, count, own in zip(rows.tolist(), new, listers.by_target(edges, len(rows)), strict=True):
            places = np.searchsorted(wanted, own)
            told[row] = {
                "new_lists": count if self_join else None,
                "unrelated": _unrelated(other_lists[places]),
                "listed_by": [{"row": wanted[at], "id": ids and ids[at]} for at in places[:_NAMED_LISTERS]],
            }
        named = [each for row in told.values() for each in row["listed_by"]]
        self.add_texts(named, [each["row"] for each in named], of_listers=True)
        return told


def _unrelated(lists: np.ndarray) -> float | None:
    """Of lists that all hold one row, the share of pairs that have no other in common."""
    if len(lists) < 2 or lists.shape[1] < 2:
        return None
    entries, places = np.unique(lists, return_inverse=True)
    holds = np.zeros((len(lists), len(entries)), np.float32)
    np.put_along_axis(holds, places, 1, axis=1)
    return float(((holds @ holds.T)[np.triu_indices(len(lists), 1)] == 1).mean())
