"""The diff of two audits. It reads their stores, and never the vectors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub.analyses.diff import rows as kept_rows
from dhub.analyses.diff.alarms import LISTS, alarms
from dhub.analyses.diff.snapshot import Snapshot
from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.search.since.join import MATCHING_BYTES, RowPairing, join
from dhub.stats import changes
from dhub.storage.locations import redact
from dhub.storage.results import APPROXIMATE, Part

#: The most rows that a list names. The table has all.
MOST_NAMED = 200
#: Approximate lists alone can change a row's count by up to about this factor.
_APPROXIMATE_RISE = 1.5


@dataclass(frozen=True)
class _Gains:
    """What `now` has that `then` has not. With the two swapped, these are losses."""

    now: Snapshot
    then: Snapshot
    #: For each row of `now`, its row in `then` or -1.
    partners: np.ndarray
    #: That chance alone would make so large a gain anywhere. Infinite for a row that gained nothing.
    chance: np.ndarray

    @classmethod
    def of(cls, now: Snapshot, then: Snapshot, partners: np.ndarray, edited: np.ndarray, significance: float) -> _Gains:
        """`edited` marks the rows of `now` whose vector differs."""
        kept, growth = partners >= 0, now.counts.mean() / then.counts.mean()
        chance, earlier = np.full(len(kept), np.inf), then.counts[partners]
        # Becoming a hub is a gain even where the average row has gained more.
        crossed = now.is_hub & ~then.is_hub[partners]
        rose = kept & ((now.counts > earlier * growth) | crossed)
        allowed = growth * (_APPROXIMATE_RISE if now.stored.approximation or then.stored.approximation else 1)
        chance[rose] = changes.chance_of_rise(earlier[rose], now.counts[rose], allowed, int(kept.sum()))
        chance[~kept] = changes.chance_of_newcomer(now.counts[kept], now.counts[~kept])
        # A row with another vector may be another document, so it must stand out as a new one would, too.
        as_new = changes.chance_of_newcomer(then.counts * growth, now.counts[kept & edited])
        chance[kept & edited] = np.maximum(chance[kept & edited], as_new)
        # A new attractor may stand out by its centrality, where its count does not.
        for row, own in now.attractors.items():
            is_new = not kept[row] or (rose[row] and edited[row])
            if is_new and chance[row] > significance:
                chance[row] = min(chance[row], own)
        chance[now.counts == 0] = np.inf
        return cls(now, then, partners, chance)

    def became_hubs(self) -> np.ndarray:
        return self.now.is_hub & ~((self.partners >= 0) & self.then.is_hub[self.partners])

    def notable(self, significance: float) -> tuple[np.ndarray, np.ndarray]:
        """The new hubs and the other rows that rose, least likely first."""
        unlikely, became = self.chance <= significance, self.became_hubs()
        found = [np.flatnonzero(unlikely & became), np.flatnonzero(unlikely & ~became)]
        hubs, others = (rows[np.lexsort((-self.now.counts[rows], self.chance[rows]))] for rows in found)
        return hubs, others

    def describe(self, rows: np.ndarray, told: Mapping[int, dict[str, Any]], forward: bool) -> list[dict[str, Any]]:
        described = []
        for row, id_ in zip(rows.tolist(), self.now.ids_of(rows), strict=True):
            partner, own = int(self.partners[row]), (row, self.now.counts[row])
            other = (partner, self.then.counts[partner]) if partner >= 0 else (None, None)
            before, after = (other, own) if forward else (own, other)
            why = [*(["added" if forward else "removed"] if partner < 0 else []), *self.now.reasons.get(row, [])]
            if forward and partner >= 0 and 2 * (told[row]["new_lists"] or 0) > max(own[1] - other[1], 0):
                why.append("new_listers")
            place = {"id": id_, "row": after[0], "row_before": before[0], "before": before[1], "after": after[1]}
            described.append(place | {"chance": self.chance[row], "why": why, **told[row]})
        # An audit without texts borrows those of the other.
        kept = np.flatnonzero(self.partners[rows] >= 0)
        self.then.add_texts([described[at] for at in kept], self.partners[rows[kept]].tolist())
        self.now.add_texts(described, rows.tolist())
        return described

    def listers(self, *rows: np.ndarray) -> dict[int, dict[str, Any]]:
        wanted = np.unique(np.concatenate(rows))
        return self.now.listers_of(wanted, self.partners < 0) if len(wanted) else {}


def _add_hubs(
    before: Snapshot, after: Snapshot, joined: RowPairing, edited: np.ndarray, significance: float, part: Part
) -> None:
    gains = _Gains.of(after, before, joined.earlier, edited, significance)
    losses = _Gains.of(before, after, joined.later, edited[joined.later], significance)
    found = dict(zip(LISTS, (*gains.notable(significance), losses.notable(significance)[0]), strict=True))
    new, risen, gone = (rows[:MOST_NAMED] for rows in found.values())
    standing = np.array([row for row in after.reasons if row not in new and row not in risen], int)
    told = gains.listers(new, risen, standing)
    usual = [value for row in standing.tolist() if (value := told[row]["unrelated"]) is not None]
    part.summary |= {f"n_{name}": len(rows) for name, rows in found.items()} | {
        "new_hubs": gains.describe(new, told, True),
        "risers": gains.describe(risen, told, True),
        "gone_hubs": losses.describe(gone, losses.listers(gone), False),
        "turnover": {"new": gains.became_hubs().sum(), "gone": losses.became_hubs().sum()},
        "usual_unrelated": np.median(usual) if usual else None,
    }
    change, still_there = np.zeros(len(edited), np.int8), joined.later[found["gone_hubs"]]
    for code, rows in enumerate((found["new_hubs"], found["risers"], still_there[still_there >= 0]), 1):
        change[rows] = code
    earlier = np.where(joined.earlier >= 0, before.counts[joined.earlier], -1)
    part.arrays |= {"before": earlier, "after": after.counts, "change": change}
    part.arrays |= {"ids": after.ids} if after.ids else {}
    part.arrays |= {"texts": after.texts} if after.texts else {}


def _add_rows(session: Session, before: Snapshot, after: Snapshot, significance: float, part: Part) -> None:
    sizes = before.summary["n"], after.summary["n"]
    joined = join(session, sizes, before.ids, after.ids)
    added, removed = int((joined.earlier < 0).sum()), int((joined.later < 0).sum())
    edited, counts = kept_rows.changed_vectors(before, after, joined)
    part.summary |= {"joined_by": joined.by, "n_added": added, "n_removed": removed} | counts
    part.summary |= kept_rows.moved_lists(session, before, after, joined)
    part.arrays |= {} if edited is None else {"changed": edited}
    _add_hubs(before, after, joined, np.zeros(sizes[1], bool) if edited is None else edited, significance, part)
    part.summary["alarms"] = alarms(part.summary)


def check_alike(before: Snapshot, after: Snapshot) -> None:
    remedy = "so their lists cannot be compared. Audit both in the same way."
    for name, value in before.settings.items():
        if after.settings.get(name) != value:
            raise InputError(
                f"The audits differ in {name}, which is {value} and then {after.settings.get(name)}, {remedy}"
            )
    if before.self_join != after.self_join:
        raise InputError(f"Only the {'second' if before.self_join else 'first'} audit has queries, {remedy}")


def reserve(session: Session, before: Snapshot, after: Snapshot) -> Part:
    """All that a dry run can tell."""
    if before.exact and after.exact:
        rows = sum(max(each.summary["n"], each.hubness["n_queries"]) for each in (before, after))
        session.reserve(rows * MATCHING_BYTES, f"matching the {rows:,} rows of two results")
    return Part({})


def compare(session: Session, before: Snapshot, after: Snapshot, significance: float) -> Part:
    reserve(session, before, after)
    old, new = before.measures, after.measures
    differences = {name: b - a for name in old if (a := old[name]) is not None and (b := new[name]) is not None}
    # Without their arrays, the two manifests are enough for a report of both audits.
    audits: list[dict[str, Any]] = [
        each.stored.manifest | {"arrays": {}, "path": None if each.stored.owner else redact(each.stored.url)}
        for each in (before, after)
    ]
    part = Part({"significance": significance, "before": old, "after": new, "changes": differences, "audits": audits})
    if notes := [note for each in (before, after) if (note := each.stored.approximation)]:
        part.notes[APPROXIMATE] = min(notes, key=lambda note: note["recall"])
    if before.exact and after.exact:
        _add_rows(session, before, after, significance, part)
    else:
        session.warn(
            "A sampled audit does not count each row's lists, so the hubs cannot be compared. "
            "Its figures are estimates, which differ from one sample to the next."
        )
    return part
