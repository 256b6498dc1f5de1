"""Open, load and convert an input of any kind."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import DhubWarning, InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.checks import lacks_chunks, listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.destination import location_of, replacing, writing
from dhub.storage.inputs.excerpts import OwnColumn
from dhub.storage.inputs.fingerprints import file_fingerprint
from dhub.storage.inputs.ids import id_text, keys_of, repeated
from dhub.storage.inputs.joins import RowNames, carried_names, join_features, join_rows, rearranged, telling
from dhub.storage.inputs.memory import is_a, origin_of
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.reading import name_of, read_input
from dhub.storage.inputs.recoded import RecodedSource, recoded_blocks
from dhub.storage.inputs.roles import TEXTS
from dhub.storage.inputs.sources import blocks_of
from dhub.storage.inputs.store import StoreSource, StoreWriter
from dhub.storage.inputs.vectors import clean_carried, gaps, joined, of_object, read_joined, read_vector
from dhub.storage.locations import absolute, redact
from dhub.storage.preview import Preview
from dhub.storage.scratch import Scratch
from dhub.storage.source import Source

if TYPE_CHECKING:
    import dask.array as da

    from dhub.storage.inputs.formats.zarr import ZarrSource

_NO_OPTIONS = ReadOptions()
_LOAD_MEMORY = 2**29


@dataclass(frozen=True)
class Dataset:
    source: Source
    #: Numbers, or an object array of `str`.
    labels: np.ndarray | None
    ids: np.ndarray | None
    #: What was read, for every run to print.
    summary: dict[str, Any]
    #: A table's feature columns, or the like, in order.
    feature_names: list[str] | None = None
    #: What deserves a look. A run repeats these and keeps them in its result.
    warnings: tuple[str, ...] = ()
    groups: np.ndarray | None = None
    #: The start of each row's text, for reports to quote.
    texts: np.ndarray | None = None
    #: What other inputs are joined by.
    names: Sequence[RowNames] = ()
    #: Whether the user named the ids, as opposed to the input carrying them.
    has_named_ids: bool = False
    #: The columns that `--drop` and `--keep` may name, if it is a table.
    columns: Sequence[str] | None = None
    #: What was joined to what and how, for the result to say. An analysis may add to it.
    joins: list[str] = field(default_factory=list)

    @property
    def named_features(self) -> list[str] | None:
        """None for a table too, if one column holds all features."""
        return self.feature_names if len(self.feature_names or ()) == self.source.shape[1] > 1 else None


def open_dataset(
    data: object,
    *,
    options: ReadOptions = _NO_OPTIONS,
    labels: object = None,
    ids: object = None,
    groups: object = None,
    texts: object = None,
    scratch: Callable[[], str | None],
    memory: int,
    shared: bool = False,
    task_memory: int | None = None,
    corpus: Dataset | None = None,
    beside: Dataset | None = None,
    square: bool = False,
    **context: Any,
) -> Dataset:
    """Read `data` in place, or stream it within `memory` bytes into a store at `scratch()`.

    With `shared`, other processes can open the source. The caller removes what is written to scratch, for which a
    dry run gives None.
    `task_memory` is what each later reader has, which decides whether large zarr chunks can stay in place.
    Its features are joined to those of its `corpus`, and its rows to those of what it stands `beside`. A `square`
    matrix of distances has its columns in the order of its rows. `context` holds further fields of a `Request`.
    """
    context |= {"corpus_columns": _column_roles(corpus), "partner": telling(beside.names) if beside else ()}
    given = {"labels": labels, "ids": ids, "groups": groups, TEXTS: texts}
    opened = _OpenedInput(data, options, given, memory, **context)
    source = opened.contents.rows
    unwieldy = (chunked := _as_zarr(source)) is not None and not chunked.suits(task_memory or memory)
    if isinstance(source, Source) and (source.shared or not shared) and not unwieldy:
        dataset = opened.dataset(source, opened.vectors(source.shape[0]))
    elif (folder := scratch()) is None:
        source = source if isinstance(source, Source) else Preview(source, opened.name)
        dataset = opened.dataset(source, opened.vectors(source.shape[0]))
    else:
        vectors = opened.write(url := absolute(folder), with_vectors=False)
        dataset = opened.dataset(StoreSource(url, opened.name), vectors)
    return _joined(dataset, options.join, corpus, beside, square, scratch, memory)


def _joined(
    dataset: Dataset,
    way: str | None,
    corpus: Dataset | None,
    beside: Dataset | None,
    square: bool,
    scratch: Callable[[], str | None],
    memory: int,
) -> Dataset:
    """What stands in another order is copied to scratch in the right one."""
    name, rows, columns, told = dataset.source.name, None, None, []
    if square and corpus is None and _has_its_ids_as_columns(dataset):
        ids = list(map(id_text, np.asarray(dataset.ids)))
        columns = join_features(ids, dataset.feature_names, (name, name), way).order
        dataset = replace(dataset, feature_names=ids)
    if corpus:
        # A table has left out its further columns already, so one that is still wider comes from another model.
        wider = dataset.columns is not None and dataset.source.shape[1] > corpus.source.shape[1]
        join = join_features(
            corpus.named_features, None if wider else dataset.named_features, (corpus.source.name, name), way
        )
        columns = join.order
        told.append(f"the features of {name} to those of {corpus.source.name} {join.how}")
    if beside:
        join = join_rows(beside.names, dataset.names, (beside.source.name, name), way)
        rows = join.order
        told.append(f"the rows of {name} to those of {beside.source.name} {join.how}")
        if square and rows is not None and dataset.source.shape[0] == dataset.source.shape[1]:
            columns = rows if columns is None else columns[rows]
    source = dataset.source
    moved = rows is not None or columns is not None
    if moved and (folder := scratch()) is None:  # a dry run needs only the shape
        source = copy.copy(source) if columns is None else Preview(rearranged(source, None, columns, memory), name)
        source.shape = (source.shape[0] if rows is None else len(rows), source.shape[1])
    elif moved and folder:
        with writing(name, url := absolute(folder)):
            writer = StoreWriter(url)
            writer.write_rows(rearranged(source, rows, columns, memory), name)
            writer.finish({}, {"left_out": [], "settled": {}, "warnings": [], "metric": None})
        source = StoreSource(url, name)
    if beside and rows is not None:
        dataset = replace(dataset, ids=beside.ids, names=beside.names, labels=None, groups=None)
    if corpus and columns is not None:
        dataset = replace(dataset, feature_names=corpus.feature_names)
    summary = dataset.summary | {"rows": source.shape[0], "features": source.shape[1]}
    return replace(dataset, source=source, summary=summary, joins=[*dataset.joins, *told])


def _has_its_ids_as_columns(dataset: Dataset) -> bool:
    if dataset.ids is None or dataset.named_features is None:
        return False
    return np.array_equal(np.sort(keys_of(dataset.ids)), np.sort(keys_of(np.array(dataset.named_features, object))))


def refuse_absent_columns(options: ReadOptions, inputs: Mapping[str, Sequence[str] | None]) -> None:
    """`inputs` has the columns of each table, and None for any other input."""
    tables = {name: list(columns) for name, columns in inputs.items() if columns is not None}
    for flag, wanted in (*product(["drop"], options.drop), *product(["keep"], options.keep)):
        if not tables:
            raise InputError(f"--drop and --keep apply to tables, and {next(iter(inputs))} has no named columns.")
        from dhub.storage.inputs.tabular.columns import ColumnFinder

        parts = [wanted] if any(wanted in columns for columns in tables.values()) else wanted.split(",")
        if not all(any(ColumnFinder(*table).all(part.strip()) for table in tables.items()) for part in parts):
            has = (f"{name} has no such column. It has: {listed(columns, 30)}." for name, columns in tables.items())
            raise InputError(f"--{flag} {wanted}: {' '.join(has)}")


def _column_roles(corpus: Dataset | None) -> dict[str, bool]:
    if corpus is None or corpus.feature_names is None:
        return {}
    return dict.fromkeys(corpus.summary["left_out"], False) | dict.fromkeys(corpus.feature_names, True)


def _as_zarr(rows: Any) -> ZarrSource | None:
    """The zarr array that the rows are, or are decoded from."""
    if isinstance(rows, RecodedSource):
        return _as_zarr(rows.stored)
    return rows if is_a(rows, "dhub.storage.inputs.formats.zarr", "ZarrSource") else None


def _in_order(rows: Any, request: Request) -> Iterator[Rows]:
    if isinstance(rows, RecodedSource):
        return recoded_blocks(_in_order(rows.stored, request), rows.code)
    return rows.in_order(request)


def convert(
    data: object,
    out: str | os.PathLike[str],
    *,
    options: ReadOptions = _NO_OPTIONS,
    labels: object = None,
    ids: object = None,
    memory: int,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Stream `data`, its labels and its ids into a checksummed store at `out`, and say what was read."""
    with replacing(absolute(out), [data, labels, ids], overwrite) as url:
        opened = _OpenedInput(data, options, {"labels": labels, "ids": ids}, memory)
        vectors = opened.write(url, with_vectors=True)
    opened.warn()
    return opened.dataset(StoreSource(absolute(out)), vectors).summary


def load(source: Any, *, key: str | None = None, **read_options: Any) -> da.Array:
    """Open a file, folder, glob or URL in any format that dhub reads, as a lazy array.

    A format without random access is converted to a temporary store, which lasts as long as the array and
    its derivatives.

    Parameters
    ----------
    source : str or path
        What to read.
    key : str, optional
        The array or list column to read where a file holds several, such as "obsm/X_pca".
    **read_options
        What settles an ambiguous file, such as `format`, `separator`, `header`, `encoding`, or the table columns
        to `drop`, and `packed=True` for bytes that hold eight features each.
        docs/formats.md lists them all.

    Returns
    -------
    dask.array.Array
        With a row for each point.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> np.save("vectors.npy", np.ones((4, 3)))
    >>> dhub.load("vectors.npy").shape
    (4, 3)
    """
    from dhub.storage.inputs.lazy import Origin, as_dask

    known = [each.name for each in fields(ReadOptions)]
    if unknown := sorted(set(read_options) - set(known)):
        raise TypeError(f"load() has no option {unknown[0]!r}; it takes {', '.join(known)}.")
    options = ReadOptions(key=key, **read_options)
    if is_a(source, "dask.array", "Array") and source.ndim == 2 and options == _NO_OPTIONS:
        return source
    opened = _OpenedInput(source, options, {}, _LOAD_MEMORY)
    given = absolute(source) if isinstance(source, str | os.PathLike) else source
    url, rows, fingerprint_at_load = location_of(source), opened.contents.rows, None
    if isinstance(rows, Source):
        vectors = opened.vectors(rows.shape[0])
    else:
        fingerprint_at_load, url, folder = file_fingerprint(given), None, Scratch(None)
        vectors = opened.write(store := folder.fresh(), with_vectors=False)
        rows = StoreSource(store, opened.name, owner=folder)
        rows.shared = False  # other machines have their own temporary folders
    opened.warn()
    parts = {what: [values] for what, values in vectors.items()}
    whole = replace(opened.contents, rows=rows, vectors=parts)
    return as_dask(Origin(given, url, options, whole, rows, range(rows.shape[0]), fingerprint_at_load))


class _OpenedInput:
    """An input whose format, labels and ids are settled, and whose rows are not yet read."""

    def __init__(
        self, data: object, options: ReadOptions, given: Mapping[str, Any], memory: int, **context: Any
    ) -> None:
        wanted = {what: value for what, value in given.items() if isinstance(value, str)}
        context["is_joined"] = not context.get("alone", True) or any(each is not None for each in given.values())
        self._request = Request("", name_of(data), options, memory, wanted, **context)
        self._names: list[RowNames] = []
        self._joins: list[str] = []
        self._has_named_ids = given.get("ids") is not None
        self.contents = read_input(data, self._request)
        rows = self.contents.rows
        self.name = rows.name if isinstance(rows, Source) else self._request.name
        if options.key is not None and self.contents.key != options.key.strip("/"):
            raise InputError(f"--key {options.key} does not apply: {self.name} holds a single matrix.")
        self._columns = self.contents.columns if self.contents.is_table else None
        if self._request.alone and not self._request.corpus_columns:
            refuse_absent_columns(options, {self.name: self._columns})
        if isinstance(rows, Source) and origin_of(data) is None and (missing := rows.missing_chunks()):
            options.doubt("missing-chunks", lacks_chunks(self.name, missing))
        self._outside = {
            what: value
            for what, value in given.items()
            if value is not None and what not in self.contents.answered and not isinstance(value, OwnColumn)
        }
        for what, value in self._outside.items():
            if isinstance(value, str | os.PathLike) and not (
                files.exists(absolute(value)) or files.expand(absolute(value))
            ):
                self._refuse_unknown(what, redact(value))

    def _refuse_unknown(self, what: str, value: str) -> None:
        if self.contents.columns:
            raise _UnknownColumnError(
                f"{self._request.flag(what)} {value} is neither a file nor a column of {self.name}, "
                f"which has: {listed(self.contents.columns, most=30)}."
            )
        raise _UnknownColumnError(
            f"{self._request.flag(what)} {value} does not exist, and {self.name} has no named columns."
        )

    def vectors(self, rows: int) -> dict[str, np.ndarray]:
        """The ids come first, since the others are joined by them."""
        request, found = self._request, dict[str, np.ndarray]()
        own = {what: joined(parts) for what, parts in self.contents.vectors.items() if parts}
        self._names = carried_names(clean_carried(own, rows))
        for what in ("ids", "labels", "groups", TEXTS):
            name = what if what == TEXTS else request.argument(what)
            if what in self._outside:
                found[what], how = read_joined(self._outside[what], name, rows, request.options, self._names, self.name)
                self._joins.append(how)
                if what == "ids" and not telling(self._names):
                    # A Series of ids brings the index that its frame's labels have.
                    self._names = carried_names(clean_carried(of_object(self._outside[what], what), rows))
            elif what in own:
                found[what] = read_vector(own[what], f"{name} of {self.name}", rows=rows)
            if what == "ids" and what in found:
                column = request.wanted[what] if what in self.contents.answered else "id"
                self._names.insert(0, RowNames(found[what], column))
        for names in (names for names in self._names if names.is_id and "ids" not in found):
            if not gaps(names.values).any() and not len(repeated(keys_of(names.values))):
                found["ids"] = names.values
        return found

    def write(self, url: str, *, with_vectors: bool) -> dict[str, np.ndarray]:
        rows = self.contents.rows
        # Where the length is known, wrong labels are refused before the long part.
        vectors = self.vectors(rows.shape[0]) if isinstance(rows, Source) else None
        if (chunked := _as_zarr(rows)) is not None and chunked.is_tall():
            rows = _in_order(rows, self._request)
        with writing(self.name, url):
            writer = StoreWriter(url)
            count = writer.write_rows(blocks_of(rows, self._request.block_bytes), self.name)
            vectors = self.vectors(count) if vectors is None else vectors
            origin: dict[str, Any] = {"name": self.name, "key": self.contents.key, "left_out": self.contents.left_out}
            origin |= {"settled": self.contents.settled, "warnings": self.warnings, "metric": self.contents.metric}
            features = self.contents.feature_names or ()
            names = {"features": np.array(features, object)} if len(features) > 1 else {}
            writer.finish(vectors | names if with_vectors else {}, origin)
        return vectors

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.contents.warnings))

    def warn(self) -> None:
        for message in self.warnings:
            warnings.warn(message, DhubWarning, stacklevel=3)

    def dataset(self, source: Source, vectors: Mapping[str, np.ndarray]) -> Dataset:
        summary = {
            "name": self.name,
            "format": self.contents.format,
            "rows": int(source.shape[0]),
            "features": int(source.shape[1]),
            "dtype": source.dtype.name,
            "sparse": source.nnz is not None,
            "left_out": list(self.contents.left_out),
            **self.contents.settled,
        }
        if self.contents.key is not None:
            summary["key"] = self.contents.key
        if self.contents.metric is not None:
            summary["stated_metric"] = self.contents.metric
        return Dataset(
            source,
            vectors.get("labels"),
            vectors.get("ids"),
            summary,
            self.contents.feature_names,
            self.warnings,
            vectors.get("groups"),
            vectors.get(TEXTS),
            self._names,
            self._has_named_ids,
            self._columns,
            self._joins,
        )


class _UnknownColumnError(NotFoundError, InputError):
    """A name that is no column and no file, so either kind of handler may be meant."""
