"""What an audit tells of each row's or query's neighbours: the nearest one, and the label that they vote for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.analyses import quoting
from dhub.errors import InputError
from dhub.rendering.document import Extra, Heading, Nodes, Paragraph, Section, Table, Text, code, strong
from dhub.rendering.formats import share
from dhub.results.base import strict
from dhub.results.points import ColumnReader, frames, recall_column, stored_columns, text_column, with_ids
from dhub.storage import tables
from dhub.storage.results import StoredArray, StoredResult
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    import pandas as pd

#: The rows of a table that show at first, and the classes that a page holds.
_SHOWN, _CLASSES_ON_PAGE = 5, 50
_CLASSES_AT_ONCE = 2**15
_OF_CLASSES = ("row", "size", "right", "won")


def _first_column(lists: StoredArray) -> ColumnReader:
    return lambda *rows: np.concatenate([lists.read(*span)[:, 0].copy() for span in lists.spans(*rows)])


class Predictions:
    """The part of an `Audit` that `votes` computed."""

    _stored: StoredResult
    accuracy: float | None
    accuracy_interval: list[float] | None
    balanced_accuracy: float | None
    n_disagreeing: int | None
    most_disputed: list[dict[str, Any]] | None

    @property
    def _votes(self) -> StoredResult:
        return self._stored.within("votes")

    @property
    def _is_self_join(self) -> bool:
        return "queries" not in self._stored.manifest["inputs"]

    def _of_queries(self, name: str) -> str:
        return name if self._is_self_join else f"query_{name}"

    def _nearest_columns(self) -> dict[str, ColumnReader]:
        indices, distances = (self._stored.array(f"graph.{name}") for name in ("indices", "distances"))
        if not (indices and distances):
            return {}
        nearest = with_ids(self._stored, "nearest", _first_column(indices))
        return nearest | {"nearest_distance": _first_column(distances)}

    def _vote_columns(self) -> dict[str, ColumnReader]:
        if not ((voters := self._votes.array("voter")) and (labels := StoredIds.of(self._votes, "labels"))):
            return {}

        def predicted(start: int, stop: int) -> np.ndarray:
            rows = voters.read(start, stop)
            found = labels.take(np.maximum(rows, 0))
            if not self._votes.summary["n_unpredicted"]:
                return found
            return np.where(rows >= 0, found, "" if labels.dtype == object else np.nan)

        own = StoredIds.of(self._votes, self._of_queries("labels"))
        columns = ({"label": own.read} if own else {}) | {"predicted": predicted}
        return columns | stored_columns(self._votes, vote_share="share", disagrees="disagrees")

    def _vote_frames(self, whole: bool) -> Iterator[pd.DataFrame] | None:
        if not (voters := self._votes.array("voter")):
            return None
        columns = self._vote_columns() | self._nearest_columns() | text_column(self._stored, self._of_queries("texts"))
        columns |= recall_column(self._stored)
        return frames(voters.shape[0], StoredIds.of(self._stored, self._of_queries("ids")), columns, whole)

    @property
    def predictions(self) -> pd.DataFrame | None:
        """With labels and queries, a row for each query, with its `predicted` label and that label's `vote_share`."""
        found = None if self._is_self_join else self._vote_frames(whole=True)
        return next(found) if found else None

    def write_predictions(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the table of `predictions` to a file, without holding it in memory.

        Parameters
        ----------
        path : str or path
            A .parquet or .csv file.
        overwrite : bool, default False
            Replace a file that is there.

        Examples
        --------
        >>> import dhub
        >>> audit = dhub.audit([0, 1, 2, 7, 8, 9], k=2, labels=list("aaabbb"), queries=[1.5, 7.5])
        >>> audit.write_predictions("predictions.csv")
        >>> audit.predictions["predicted"].tolist()
        ['a', 'b']
        """
        if self._is_self_join or not (found := self._vote_frames(whole=False)):
            raise InputError(
                "This audit has no predictions. They need --queries (queries=), and classes as --labels (labels=)."
            )
        tables.write(path, found, overwrite)

    @property
    def disagreements(self) -> pd.DataFrame | None:
        """The rows, or queries, whose neighbours vote for another label than their own, the clearest vote first."""
        import pandas as pd

        if self.n_disagreeing is None or not (blocks := self._vote_frames(whole=False)):
            return None
        found = pd.concat(block[block.pop("disagrees")] for block in blocks)
        return found.sort_values("vote_share", ascending=False, kind="stable")

    def _class_table(self, places: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        rows, sizes, right, won = (self._votes.whole(f"classes.{name}")[places] for name in _OF_CLASSES)
        labels = StoredIds.of(self._votes, self._of_queries("labels"))
        assert labels
        names = np.array(list(map(quoting.plain_class, labels.take(rows))), object)
        precision = np.where(won > 0, right / np.maximum(won, 1), np.nan)
        return {"label": names, "size": sizes, "accuracy": right / sizes, "precision": precision}

    @property
    def classes(self) -> pd.DataFrame | None:
        """A row for each label of the scored rows, with its `size`, `accuracy` and `precision`."""
        import pandas as pd

        if self.balanced_accuracy is None:
            return None
        return pd.DataFrame(self._class_table()).infer_objects().set_index("label").sort_index()

    def _class_records(self, places: np.ndarray | slice) -> list[dict[str, Any]]:
        table = self._class_table(places)
        columns = (values.tolist() for values in table.values())
        return [strict(dict(zip(table, values, strict=True))) for values in zip(*columns, strict=True)]

    def _class_streams(self) -> dict[str, Iterator[dict[str, Any]]]:
        if not (sizes := self._votes.array("classes.size")):
            return {}
        blocks = (slice(start, start + _CLASSES_AT_ONCE) for start in range(0, sizes.shape[0], _CLASSES_AT_ONCE))
        return {"classes": (record for block in blocks for record in self._class_records(block))}

    def _class_nodes(self) -> Nodes:
        sizes, right = (self._votes.whole(f"classes.{name}") for name in ("size", "right"))
        records = self._class_records(np.lexsort((-sizes, right / sizes))[:_CLASSES_ON_PAGE])
        rows = [
            (quoting.class_name(each["label"]), f"{each['size']:,}", share(each["accuracy"]), share(each["precision"]))
            for each in records
        ]
        said = (
            f" by a vote of the {self._votes.summary['k']} nearest neighbours. Balanced accuracy, the mean over "
            f"{len(sizes):,} class{'' if len(sizes) == 1 else 'es'}, is {share(self.balanced_accuracy)}."
        )
        reading = "Precision is the share of a class's predictions that are right."
        return [
            Paragraph([strong(f"Accuracy: {share(self.accuracy)}"), said]),
            Table(["least accurate classes", "size", "accuracy", "precision"], rows, _SHOWN),
            Extra([Paragraph(reading, "muted")]),
        ]

    def _disputed_nodes(self) -> Nodes:
        if not self.most_disputed:
            return []
        rows = [
            (
                quoting.name_of(each, self._is_self_join),
                share(each["vote_share"]),
                quoting.class_name(each["label"]),
                ["→ ", quoting.class_name(each["predicted"])],
            )
            for each in self.most_disputed
        ]
        headings = "most disputed", "votes", Heading("label", words=True), Heading("predicted", words=True)
        what, flag = ("rows", "--table") if self._is_self_join else ("queries", "--predictions")
        said = f"The neighbours of {self.n_disagreeing:,} {what} vote for another label, and "
        table = Table(headings, rows, _SHOWN, notes=list(map(quoting.notes, self.most_disputed)))
        return [Paragraph([said, code(flag), " marks them all."]), Extra([table])]

    def _label_section(self) -> Section | None:
        if self.balanced_accuracy is not None:
            return Section("Labels", [*self._class_nodes(), *self._disputed_nodes()])
        if self.accuracy_interval:
            estimate = (
                " by a vote of the nearest neighbours. This is an estimate from the sample, with a 95% interval of "
                "{} to {}.".format(*map(share, self.accuracy_interval))
            )
            return Section("Labels", [Paragraph([strong(f"Accuracy: about {share(self.accuracy)}"), estimate])])
        if self.accuracy is not None:  # an earlier version kept no more than this
            said: Text = [strong(f"Accuracy: {share(self.accuracy)}"), " by a vote of the nearest neighbours."]
            return Section("Labels", [Paragraph(said)])
        if not (voters := self._votes.array("voter")):
            return None
        predicted = voters.shape[0] - self._votes.summary["n_unpredicted"]
        how = (
            f" get a label from a vote of their {self._votes.summary['k']} nearest neighbours. ",
            code("--predictions"),
            " writes the labels to a file. To learn how often they are right, give ",
            code("--query-labels"),
            " for some or all of the queries.",
        )
        return Section("Labels", [Paragraph([strong(f"Predicted: {predicted:,} of {voters.shape[0]:,} queries"), how])])
