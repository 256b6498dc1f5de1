"""What every result has."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from dhub.engine.opening import describe, name_with_key
from dhub.rendering import charts, html, terminal
from dhub.rendering.document import (
    Command,
    Document,
    Extra,
    Glossary,
    Nodes,
    Paragraph,
    Section,
    Text,
    charts_in,
    strong,
)
from dhub.rendering.formats import printable
from dhub.rendering.report_file import ReportFile
from dhub.results import approximation
from dhub.results.call import Call
from dhub.storage.locations import Location
from dhub.storage.results import APPROXIMATE, StoredResult
from dhub.storage.slicing import dask_array

if TYPE_CHECKING:
    import dask.array as da
    from matplotlib.figure import Figure

_CHUNKS_PER_BLOCK = 8
_WHAT_WAS_READ = ("name", "format", "key", "rows", "features", "dtype", "sparse", "left_out", "joins")


def strict(value: Any) -> Any:
    """As strict JSON allows: undefined is None and infinite is "inf"."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


class Reading(NamedTuple):
    """A value that `--fail-above` holds to a limit."""

    title: str
    value: float | None
    interval: list[float] | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(ABC):
    """A subclass's fields are keys of the stored summary. Only those that have a default may be absent there."""

    _stored: StoredResult = field(compare=False)

    @classmethod
    def _build(cls, summary: Mapping[str, Any], stored: StoredResult) -> Self:
        return cls(_stored=stored, **{name: summary[name] for name in cls._names() if name in summary})

    @classmethod
    def _names(cls) -> list[str]:
        return [each.name for each in fields(cls) if not each.name.startswith("_")]

    def to_dict(self) -> dict[str, Any]:
        """All but the per-point arrays, ready for strict JSON.

        Returns
        -------
        dict
            Keyed by the attributes' names, with `inputs`, which says what was read and left out, and `warnings`.
            An undefined value is None, and an infinite one "inf".

        Examples
        --------
        >>> import dhub
        >>> dhub.knn([0, 1, 3, 7], k=2).to_dict()["n_corpus"]
        4
        """
        found = {name: strict(getattr(self, name)) for name in self._names()}
        if note := self._stored.approximation:
            found[APPROXIMATE] = note
        if not self._stored.prefix:
            found |= strict({"inputs": self._inputs(), "warnings": self._stored.manifest["warnings"]})
        return found

    def _inputs(self) -> dict[str, dict[str, Any]]:
        """What was read and left out. A whole result says so, and its parts do not repeat it."""
        inputs = {} if self._stored.prefix else self._stored.manifest["inputs"]
        return {role: {name: each[name] for name in _WHAT_WAS_READ if name in each} for role, each in inputs.items()}

    @property
    def provenance(self) -> dict[str, Any]:
        """How the result was computed: parameters, inputs, warnings, version, seconds and a command to repeat it."""
        manifest = self._stored.manifest
        found = {key: manifest[key] for key in ("kind", "parameters", "inputs", "warnings", "dhub_version", "seconds")}
        found |= {"since": manifest["since"]} if "since" in manifest else {}
        return strict(found | {"command": str(self._call)})

    def plot(self) -> Figure:
        """Draw the report's charts. This needs the `report` extra.

        Returns
        -------
        matplotlib.figure.Figure
            It shows itself in a notebook; elsewhere use its `savefig`.

        Examples
        --------
        >>> import dhub
        >>> dhub.knn([0, 1, 3, 7], k=2).plot().savefig("graph.svg")
        """
        nothing = charts.Chart(self._document().title, "", charts.message("There is nothing to draw."))
        figure = charts.figure(list(charts_in(self._document().nodes)) or [nothing])
        if note := self._stored.approximation:
            figure.suptitle(f"From {approximation.short(note)}")
        return figure

    def write_report(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the result as one HTML page that needs no other file. This needs the `report` extra.

        Parameters
        ----------
        path : str or path
            A local file. An earlier report there is replaced.
        overwrite : bool, default False
            Replace a file that is no dhub report.

        Examples
        --------
        >>> import dhub
        >>> dhub.hubness([[1], [0], [1]]).write_report("report.html")
        """
        read = [each["path"] for each in self._stored.manifest["inputs"].values()]
        ReportFile(os.fspath(path), overwrite, [self._stored.url, *read]).write(self._report())

    @abstractmethod
    def _document(self) -> Document:
        """The one description that the text, the notebook cell, the figure and the report all show."""

    def _shown(self) -> Document:
        note = self._stored.approximation
        return approximation.marked(self._document(), note) if note else self._document()

    def _readings(self, name: str) -> list[Reading]:
        return [Reading(name, getattr(self, name), getattr(self, f"{name}_interval", None))]

    @property
    def _call(self) -> Call:
        return Call(**self._stored.manifest["call"])

    def _array(self, name: str) -> da.Array | None:
        if (array := self._stored.array(name)) is None:
            return None
        return dask_array(array, self._stored.url, array.chunk_rows * _CHUNKS_PER_BLOCK, name)

    def _warnings(self, prefix: str = "") -> Nodes:
        warnings = self._stored.manifest["warnings"]
        return [Paragraph([strong(f"{prefix}Warning."), f" {warning}"], "notice") for warning in warnings]

    def _method(self) -> Nodes:
        """How it was computed, and how to repeat it."""
        manifest, entries = self._stored.manifest, dict[str, Text]()
        for role, read in manifest["inputs"].items():
            entries[role] = describe(read).removeprefix("Read ").replace("\n", ". ")
        settings = {
            name: value for name, value in manifest["parameters"].items() if value is not None and value is not False
        }
        entries["settings"] = "; ".join(f"{name} = {_setting(value)}" for name, value in settings.items())
        entries["run"] = f"dhub {manifest['dhub_version']}, {manifest['seconds']:.1f} s"
        return [Paragraph(f"{self._coverage()} To repeat it:"), Command(str(self._call)), Glossary(entries)]

    def _coverage(self) -> str:
        if self._stored.approximation:
            return "Computed from approximate lists, whose recall was measured against the exact lists of a sample."
        if self._stored.manifest["parameters"].get("sample"):
            return "Estimated from a random sample of rows, each compared with all the others."
        return "Computed from all pairs of points, with no approximate search."

    def _named_subject(self, subject: Text) -> Text:
        inputs = list(self._stored.manifest["inputs"].values())
        return [f"{name_with_key(inputs[0])} · ", subject] if inputs else subject

    def _page(self, method: Section | Extra) -> Document:
        """The document with what a terminal has already shown in its log: the input's name and the warnings."""
        document = self._shown()
        return replace(
            document,
            subject=self._named_subject(document.subject),
            nodes=[*self._warnings(), *document.nodes, method],
        )

    def _report(self) -> Document:
        return self._page(Section("How it was computed", self._method()))

    def __repr__(self) -> str:
        read = "\n".join(map(describe, self._inputs().values()))
        return f"{terminal.render(self._shown())}\n\n{read}".rstrip()

    def _repr_html_(self) -> str:
        page = self._page(Extra(self._method(), "How it was computed"))
        read = [Paragraph(line, "muted") for each in self._inputs().values() for line in describe(each).splitlines()]
        return html.cell(replace(page, nodes=[*page.nodes[:-1], *read, page.nodes[-1]]))


def _setting(value: object) -> str:
    if isinstance(value, Mapping):
        return value["path"] or "in memory"
    return ", ".join(map(printable, value)) if isinstance(value, list) else str(value)
