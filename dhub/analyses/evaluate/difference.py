"""`diff` of two evaluations: their scores, paired query by query."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.evaluate import charts
from dhub.analyses.evaluate.paired import array_of, change_in_words, changes_table
from dhub.analyses.hubness.summary import id_of, largest
from dhub.declaration.limits import FRACTION
from dhub.engine.job import Job
from dhub.engine.opening import name_with_key
from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.rendering.document import Charts, Document, Headline, Paragraph, Section, SideBySide, Table, named
from dhub.rendering.formats import distance_name, points, share
from dhub.results.base import Reading, Result
from dhub.results.points import ColumnReader, PerPoint, stored_columns
from dhub.stats.selection import paired_interval
from dhub.storage.inputs.qrels import id_text
from dhub.storage.results import Part, StoredResult

KIND = "evaluation_diff"
_KEPT_QUERIES, _SHOWN_QUERIES = 20, 5
#: A query's id as text, and its scores on both sides.
_QUERY_BYTES = 500


def limits(job: Job) -> dict[str, float]:
    return dict.fromkeys(job.parameters["scores"], FRACTION)


def job_for(before: StoredResult, after: StoredResult) -> Job:
    for place, stored in (("first", before), ("second", after)):
        if stored.manifest["kind"] != "evaluate" or stored.prefix:
            raise InputError(f"An evaluation can be compared only with another, and the {place} result is none.")
    names = [name for name in after.summary["scores"] if name in before.summary["scores"]]
    if not any(name.startswith("ndcg") for name in names):
        raise InputError(
            f"The first evaluation has k={before.summary['k']} and the second k={after.summary['k']}, so they have no "
            "cut-off in common. Evaluate both with the same -k."
        )
    return Job(
        {},
        partial(_compare, before, after, names),
        parameters={"before": before.manifest["run"], "after": after.manifest["run"], "scores": names},
        also_reads=(before.url, after.url),
        trial=lambda *_: Part({}),
        kind=KIND,
    )


def _scored(stored: StoredResult, ids: np.ndarray | None) -> dict[str, int]:
    """The row of each scored query, by its id or else its number."""
    rows = np.flatnonzero(~np.isnan(stored.whole(array_of("recall@1")))).tolist()
    found = {str(row) if ids is None else id_text(id_of(ids, row)): row for row in rows}
    if len(found) < len(rows):
        raise InputError(f"{len(rows) - len(found):,} scored queries repeat another's id, so they cannot be paired.")
    return found


def _pairs(before: StoredResult, after: StoredResult) -> tuple[np.ndarray, np.ndarray, str]:
    """The rows of the same queries on the two sides, and what they were joined by."""
    ids = [stored.whole("query_ids") for stored in (before, after)]
    by_id = all(each is not None for each in ids)
    first, second = (_scored(stored, own if by_id else None) for stored, own in zip((before, after), ids, strict=True))
    if lone := sorted(first.keys() ^ second.keys()):
        raise InputError(
            f"The two evaluations did not score the same queries: the first has {len(first):,}, the second "
            f"{len(second):,}, and {len(lone):,} are in only one, such as {'' if by_id else 'row '}{lone[0][:40]!r}."
        )
    return np.array([first[name] for name in second]), np.array(list(second.values())), "id" if by_id else "position"


def _check_judgements(sides: list[tuple[StoredResult, np.ndarray]], joined_by: str) -> None:
    """The same judgements look different if they name rows, or come in another form."""
    if len({stored.manifest["parameters"]["qrels"]["digest"] for stored, _ in sides}) == 1:
        return
    digests = [stored.whole("judgements") for stored, _ in sides]
    if any(each is None for each in digests) or (digests[0][sides[0][1]] != digests[1][sides[1][1]]).any():
        raise InputError(
            f"The two evaluations have different judgements for the queries, which were paired by {joined_by}, so "
            "their scores cannot be compared. Evaluate both with the same --qrels, --ids and --query-ids."
        )


def _describe(stored: StoredResult) -> str:
    summary = stored.summary
    how = distance_name(summary["metric"], summary["p"], summary["reduction"])
    how = "another tool's results" if summary.get("exact_scores") else how
    return f"{name_with_key(stored.manifest['inputs']['X'])}, {how}"


def _compare(before: StoredResult, after: StoredResult, names: list[str], session: Session, _: object) -> Part:
    count = after.summary["n_queries"] + after.summary["n_left_out"]
    session.reserve(count * _QUERY_BYTES, f"the scores of {count:,} queries")
    old_rows, rows, joined_by = _pairs(before, after)
    _check_judgements([(before, old_rows), (after, rows)], joined_by)
    repeats, ids = after.whole("repeats"), after.whole("query_ids")
    measure = next(name for name in names if name.startswith("ndcg"))
    old = {name: before.whole(array_of(name))[old_rows] for name in names}
    new = {name: after.whole(array_of(name))[rows] for name in names}
    changes = {name: new[name] - old[name] for name in names}

    def most(sign: int) -> list[dict[str, Any]]:
        return [
            {"row": rows[at], "id": id_of(ids, rows[at]), "before": old[measure][at], "after": new[measure][at]}
            for at in largest(sign * changes[measure], _KEPT_QUERIES)
        ]

    part = Part(
        {
            "n_queries": len(rows),
            "joined_by": joined_by,
            "searches": [_describe(before), _describe(after)],
            "measure": measure,
            "before": {name: old[name].mean() for name in names},
            "after": {name: new[name].mean() for name in names},
            "differences": {name: changes[name].mean() for name in names},
            "intervals": {
                name: paired_interval(changes[name], rows if repeats is None else repeats[rows]) for name in names
            },
            "n_gained": (changes[measure] > 0).sum(),
            "n_lost": (changes[measure] < 0).sum(),
            "gained": most(1),
            "lost": most(-1),
        }
    )
    for name in names:
        part.arrays[array_of(name)] = column = np.full(count, np.nan)
        column[rows] = changes[name]
    return part.with_ids(ids)


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluationDiff(Result, PerPoint):
    """How two searches differ on the same judged queries, as `diff` returns it for two evaluations.

    `to_frame` and `write_table` give a row for each query of the second, with the change in each score.

    Attributes
    ----------
    n_queries : int
        The queries that both scored.
    joined_by : str
        "id" if both evaluations have query ids, and otherwise "position".
    searches : list of str
        What the first and the second evaluation scored.
    before, after, differences, intervals : dict
        For each score that both have: its two means, the second less the first, and the paired 95% interval of that.
    measure : str
        The score that the headline and the lists of queries go by.
    n_gained, n_lost : int
        The queries that score higher, and lower, in the second.
    gained, lost : list of dict
        The 20 of each that change most: `row`, `id`, `before` and `after`.

    Examples
    --------
    >>> import dhub
    >>> first, second = (dhub.evaluate(X, [1, 12], [0, 2], k=1) for X in ([0, 10, 20], [0, 5, 13]))
    >>> dhub.diff(first, second).differences["ndcg@1"]
    0.5
    """

    n_queries: int
    joined_by: str
    searches: list[str]
    measure: str
    before: dict[str, float]
    after: dict[str, float]
    differences: dict[str, float]
    intervals: dict[str, list[float]]
    n_gained: int
    n_lost: int
    gained: list[dict[str, Any]]
    lost: list[dict[str, Any]]

    def _readings(self, name: str) -> list[Reading]:
        return [Reading(f"the change in {name}", self.differences[name], self.intervals[name])]

    def _coverage(self) -> str:
        return "Computed from the scores of each query in the two evaluations."

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        arrays = {name: array_of(name) for name in self.differences}
        return self._stored.manifest["arrays"][arrays[self.measure]]["shape"][0], stored_columns(self._stored, **arrays)

    def _queries(self, title: str, queries: list[dict[str, Any]]) -> Table | None:
        rows = [
            (
                named(row["row"], row["id"]),
                share(row["before"]),
                share(row["after"]),
                points(row["after"] - row["before"]),
            )
            for row in queries
        ]
        return Table((title, "first", "second", "change"), rows, _SHOWN_QUERIES) if rows else None

    def _document(self) -> Document:
        measure, interval = self.measure, self.intervals[self.measure]
        words, tone = change_in_words("The second", "the first", measure, self.differences[measure], interval)
        counts = f"By {measure}, {self.n_gained:,} queries gain and {self.n_lost:,} lose."
        return Document(
            "Two searches compared",
            f"{self.n_queries:,} queries, paired by {self.joined_by}",
            Headline(
                words,
                [
                    Paragraph(f"The first is {self.searches[0]}. The second is {self.searches[1]}."),
                    changes_table(("first", "second"), self.before, self.after, self.intervals),
                    Charts(lambda: [charts.changes(self.differences, self.intervals)]),
                ],
                tone,
            ),
            [
                Section(
                    "Which queries change most",
                    [
                        Paragraph(counts),
                        SideBySide(
                            [[self._queries("gain most", self.gained)], [self._queries("lose most", self.lost)]]
                        ),
                    ],
                )
            ],
        )
