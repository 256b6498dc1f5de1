"""A job's searches under its own distance. Each starts from the earlier result if it can, and is kept for the next."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dhub.engine.job import Job
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.engine.validation import Data, row_hashes
from dhub.folds.lists import Ranking
from dhub.metrics.metric import Metric
from dhub.rescalings.base import Rescaling
from dhub.search.exact import search
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import Rescaled
from dhub.search.since import basis, matching
from dhub.search.since.basis import EarlierLists, Found
from dhub.search.since.earlier import Earlier
from dhub.search.since.join import MATCHING_BYTES
from dhub.search.since.matching import Match
from dhub.search.since.update import Update
from dhub.search.tie_keys import keys_of
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.results import Part, StoredResult, as_stored
from dhub.storage.source import Source

log = logging.getLogger("dhub")
_IDS = {"X": "ids", "queries": "query_ids"}
_HASHED = ("random", "hash")
#: These rules agree but for equal primary distances. So audit and knn can start from each other's results.
_BY_PRIMARY = {"nearest", "hash"}


@dataclass(frozen=True)
class OwnLists:
    """The lists that a job publishes."""

    metric: Metric
    choice: ReductionChoice | None
    k: int
    ties: str
    seed: int
    #: The job's other work, which no result keeps: what it is, and why.
    not_kept: Sequence[tuple[str, str]] = ()


class Searches:
    def __init__(self, session: Session, data: Mapping[str, Data], earlier: Earlier | None, own: OwnLists) -> None:
        self._session, self._data, self._earlier = session, data, earlier
        self._metric, self._choice, self._k = own.metric, own.choice, own.k
        #: What all lists depend on, beside the rows.
        self._form: dict[str, Any] = {**own.metric.to_dict(), "ties": own.ties}
        self._form["seed"] = own.seed if own.ties in _HASHED else None
        self._form["features"] = data["X"].source.shape[1]
        self._found: dict[str, Found] = {}
        self._hashes: dict[str, Source] = {}
        self._matches: dict[str, Match] = {}
        self._told: dict[str, Any] = {"rows": {}, "searches": [], "afresh": []}
        self._warned_before = list(session.warnings)
        reduction = own.choice.reduction if own.choice else None
        # Statistics that come from a row's own neighbours mostly outlast an edit of the corpus.
        is_local = isinstance(reduction, Rescaled) and reduction.least_neighbors is None
        self._rescaling = reduction.rescaling if isinstance(reduction, Rescaled) and is_local else None
        if reduction and not is_local:
            self.afresh("the lists are", f"under {reduction.name}, every row bears on every distance")
        elif own.metric.precomputed:
            self.afresh("the lists are", "every row of a precomputed matrix changes with the corpus")
        for what, reason in own.not_kept:
            self.afresh(what, reason)

    def afresh(self, what: str, reason: str) -> None:
        """Say that `since` does not spare some work."""
        if self._earlier:
            message = f"since does not help here, so {what} computed afresh: {reason}."
            if message not in self._told["afresh"]:
                self._told["afresh"].append(message)
            self._session.warn(message)

    def search(
        self,
        roles: tuple[str, str],
        name: str,
        title: str,
        space: Space,
        metrics: Sequence[Metric],
        rows: RowSet,
        columns: RowSet,
        ranking: Ranking,
        rescaling: Rescaling | None = None,
    ) -> CheckpointTable:
        """As `neighbors.search`, where `roles` name the inputs that the rows and the columns are."""
        ours = self._metric in metrics and not self._metric.precomputed and rescaling in (None, self._rescaling)
        key, table = "-".join([rescaling.name if rescaling else "plain", *roles]), None
        if ours and len(metrics) == 1 and (stored := self._helpful(key, roles, ranking)):
            lists, stage = EarlierLists.of(stored, key, ranking.k), stage_name("since", name, stored.manifest["run"])
            table = self._updated(Update(self._session, stage, space, rows, columns, ranking, rescaling, lists), roles)
        table = table or search(self._session, name, title, space, metrics, rows, columns, ranking, rescaling)
        if ours and (key not in self._found or self._found[key].width < ranking.k):
            statistics = (rows.statistics, columns.statistics) if rescaling else None
            self._found[key] = Found(table, list(metrics).index(self._metric), ranking.k, statistics)
        return table

    def _helpful(self, key: str, roles: tuple[str, str], ranking: Ranking) -> StoredResult | None:
        # Lists that hold every row have no runner-up, and cost nothing.
        if not self._earlier or ranking.k == self._data[roles[1]].n - ranking.own_entries:
            return None
        stored = self._earlier.stored
        if obstacle := self._obstacle(stored, key, roles, ranking) if stored else self._earlier.obstacle:
            self.afresh("the lists are", obstacle if stored else f"{self._earlier.name} cannot serve, as {obstacle}")
            return None
        return stored

    def _obstacle(self, stored: StoredResult, key: str, roles: tuple[str, str], ranking: Ranking) -> str | None:
        old, parameters = stored.manifest[basis.NAME], stored.manifest["parameters"]
        for name, value in as_stored(self._form).items():
            is_of_ties = name in ("ties", "seed") and {old["form"]["ties"], self._form["ties"]} <= _BY_PRIMARY
            if old["form"][name] != value and not is_of_ties:
                return f"the earlier result has {name}={old['form'][name]!r}, not {value!r}"
        if ranking.secondary and self._choice:
            for name, value in (("reduction", self._choice.reduction.name), ("reduction_k", self._choice.k)):
                if parameters[name] != value:
                    return f"the earlier result has {name}={parameters[name]!r}, not {value!r}"
        if key not in old["searches"]:
            given = [f"{name}={parameters[name]!r}" for name in ("reduction", "sample") if parameters.get(name)]
            given += [role for role in ("queries", "reference") if role in stored.manifest["inputs"]]
            return f"the earlier result, with {' and '.join(given) or 'X alone'}, does not hold such lists"
        if (width := old["searches"][key]["width"]) < ranking.k:
            return f"they need {ranking.k - 1} neighbours, and the earlier result keeps {width - 1}"
        count = max(self._data[role].n + stored.manifest["inputs"][role]["rows"] for role in roles)
        if count * MATCHING_BYTES > self._session.resources.driver_bytes:
            return f"there is no room for matching the {count:,} rows of two results. Raise --memory (memory=)"
        return None

    def _updated(self, update: Update, roles: tuple[str, str]) -> CheckpointTable | None:
        assert self._earlier
        self._session.runner.require([self._earlier.url])
        if (done := update.run(*map(self._match, roles))) is None:
            self.afresh("the lists are", "so much has changed that an update would save no time")
            return None
        table, cost = done
        self._told["searches"].append({"rows": roles[0], "among": roles[1], "secondary": bool(update.rescaling)} | cost)
        log.info(
            "Carried over %s of %s lists, computing %s of a fresh search's distances.",
            *(f"{count:,}" for count in (table.rows - cost["lists_searched"], table.rows)),
            f"{cost['share_of_pairs']:.1%}",
        )
        return table

    def _hashes_of(self, role: str) -> Source:
        if role not in self._hashes:
            self._hashes[role] = row_hashes(self._session, self._data[role])
        return self._hashes[role]

    def _match(self, role: str) -> Match:
        assert self._earlier
        stored = self._earlier.stored
        assert stored
        if role not in self._matches:
            data, old_ids = self._data[role], stored.whole(_IDS[role]) if role in _IDS else None
            ids = None if old_ids is None or data.ids is None else matching.id_keys(old_ids, data.ids)
            then = stored.whole(f"{basis.NAME}.{role}")
            assert then is not None
            found = matching.match(then, self._hashes_of(role).read(0, data.n), ids)
            if any(stored.manifest[basis.NAME]["form"][name] != self._form[name] for name in ("ties", "seed")):
                found = replace(found, same_key=np.zeros(data.n, bool))
            elif (rule := self._form["ties"]) in _HASHED:
                old, new = (old_ids, data.ids) if rule == "hash" else (None, None)
                found = replace(found, same_key=keys_of(old, len(then))[found.earlier] == keys_of(new, data.n))
            self._matches[role] = found
            self._told["rows"][role] = counts = found.counts
            told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
            log.info("Rows of %s since %s: %s.", data.source.name, self._earlier.name, told)
        return self._matches[role]

    def added_to(self, part: Part) -> Part:
        published = 0 if self._choice else self._k
        own, arrays, searches = f"plain-{'queries' if 'queries' in self._data else 'X'}-X", dict(part.arrays), {}
        for key, found in self._found.items():
            if found.width > (shared := published if key == own else 0):
                searches[key] = {"width": found.width, "published": shared}
                arrays |= {f"{basis.NAME}.{key}.{name}": each for name, each in found.arrays(shared).items()}
        # A diff needs these even where no update could use the lists.
        if not self._metric.precomputed:
            searched = self._data.keys() & {"X", "queries", "reference"}
            arrays |= {f"{basis.NAME}.{role}": self._hashes_of(role) for role in sorted(searched)}
        if "queries" in self._data and (ids := self._data["queries"].ids) is not None:
            arrays.setdefault(_IDS["queries"], ids)
        others = {*self._warned_before, *self._told["afresh"]}
        warnings = [each for each in self._session.warnings if each not in others]
        notes = {basis.NAME: {"version": basis.VERSION, "form": self._form, "searches": searches, "warnings": warnings}}
        if self._earlier:
            notes["since"] = {"result": self._earlier.name} | self._told
        return Part(part.summary, arrays, part.notes | notes)


def updatable(
    job: Job, compute: Callable[[Session, Mapping[str, Data], Searches], Part], own: OwnLists, since: object
) -> Job:
    """The job with a result that a later run can start from, and itself starting from `since`, if that is given."""
    earlier = Earlier.of(since)

    def computed(session: Session, data: Mapping[str, Data]) -> Part:
        searches = Searches(session, data, earlier, own)
        return searches.added_to(compute(session, data, searches))

    searched = {role: replace(given, hash_rows=True) for role, given in job.inputs.items() if role == "X" or given.like}
    job = replace(job, inputs=job.inputs | searched, compute=computed)
    return replace(job, reuse=earlier.reuse, also_reads=(*job.also_reads, earlier.url)) if earlier else job
