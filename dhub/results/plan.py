"""What a dry run gives in place of a result."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from dhub.defaults import USUAL_RECALL
from dhub.engine.budget import size
from dhub.engine.progress import clock
from dhub.rendering import html, terminal
from dhub.rendering.document import Document, Headline, Paragraph, Table


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """What a run would cost, as every analysis returns it with `dry_run=True`.

    Attributes
    ----------
    passes : list of dict
        Each pass over the data, with its `title`, `pairs`, `tasks`, `threads`, `bytes_read`, `bytes_written` and
        `upper_bound`.
    tasks, threads, bytes_read, bytes_written : int
        For the whole run.
    memory_per_worker : int
        The budget of each process, in bytes.
    estimated_seconds : float
        The time, scaled up from a trial.
    min_recall : float or None
        The recall that was asked for.
    exact_seconds : float
        The time of the exact search.
    approximate_seconds : float or None
        The time with that `min_recall`, or else with 0.95, on rows like real embeddings. None if it would not help.
    calibration_rows : int
        The rows of that trial.
    upper_bound : bool
        Whether some pass may take far less, if the rows turn out to be clustered.

    Examples
    --------
    >>> import dhub
    >>> dhub.knn([0, 1, 3, 7], k=2, memory="100MB", dry_run=True).memory_per_worker
    100000000
    """

    passes: list[dict[str, Any]]
    tasks: int
    threads: int
    memory_per_worker: int
    bytes_read: int
    bytes_written: int
    upper_bound: bool
    estimated_seconds: float
    min_recall: float | None
    exact_seconds: float
    approximate_seconds: float | None
    calibration_rows: int

    def to_dict(self) -> dict[str, Any]:
        """The plan as `--dry-run --json` prints it.

        Returns
        -------
        dict
            Keyed by the attributes' names.

        Examples
        --------
        >>> import dhub
        >>> dhub.knn([0, 1, 3, 7], k=2, dry_run=True).to_dict()["calibration_rows"]
        4
        """
        return asdict(self)

    def _other_way(self) -> str | None:
        if self.approximate_seconds is None:
            return "At this size and recall, the exact search is as fast, so it will run." if self.min_recall else None
        if self.min_recall:
            return (
                "That holds for rows like real embeddings. For noise, and often under dot, the exact search "
                f"runs, which takes {clock(self.exact_seconds)}."
            )
        return (
            f"With --min-recall {USUAL_RECALL:g} (min_recall=), rows like real embeddings take about "
            f"{clock(self.approximate_seconds)}."
        )

    def _document(self) -> Document:
        rows = [
            (each["title"], f"{each['tasks']:,}", size(each["bytes_read"]), size(each["bytes_written"]))
            for each in (*self.passes, self.to_dict() | {"title": "in all"})
        ]
        bounded = ", ".join(dict.fromkeys(each["title"] for each in self.passes if each["upper_bound"]))
        caveat = (
            f"The bytes and the time of {bounded} are upper bounds: "
            "the rows may turn out to be clustered, and then most pairs are skipped."
        )
        return Document(
            "A plan",
            f"Memory: at most {size(self.memory_per_worker)} per worker, with {self.threads} threads in all",
            Headline(
                f"Estimated time: {clock(self.estimated_seconds)}, from a trial on {self.calibration_rows:,} rows here",
                [Paragraph(other)] if (other := self._other_way()) else [],
            ),
            [Table(("pass", "tasks", "read", "written"), rows), Paragraph(caveat) if bounded else None],
        )

    def __repr__(self) -> str:
        return terminal.render(self._document())

    def _repr_html_(self) -> str:
        return html.cell(self._document())
