"""From a stored remedy to the vectors for an index: find its corpus again, check it, and widen it."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.analyses.fit_remedy.widened import CorpusVectors, QueryVectors
from dhub.engine.job import Input
from dhub.engine.opening import open_inputs
from dhub.engine.runners.threads import ThreadRunner
from dhub.engine.session import Session
from dhub.engine.validation import Data, validate
from dhub.errors import InputError, NotFoundError
from dhub.rendering.formats import metric_name
from dhub.search.reductions.table import names_where
from dhub.storage import files, vector_exports
from dhub.storage.inputs import ReadOptions
from dhub.storage.inputs.destination import refuse_overlaps
from dhub.storage.locations import Location, absolute
from dhub.storage.results import StoredResult
from dhub.storage.scratch import Scratch
from dhub.storage.slicing import dask_array
from dhub.storage.source import Source
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    import dask.array as da

_BLOCK_VALUES = 2**23


def why_not(reduction: str, metric: str) -> str:
    return (
        f"No vector index can serve {reduction} over {metric} distance, as its ranking is no inner product. "
        f"That takes cosine or dot with one of {names_where(lambda each: each.serves_as == 'bias')}, "
        f"or cosine with one of {names_where(lambda each: each.serves_as == 'scale')}. "
        "dhub's own search, knn, takes any remedy."
    )


def why_no_table(reduction: str) -> str:
    return f"{reduction} has no bias or scale per row, so it has no table and no index can serve it."


def _query_columns(remedy: StoredResult) -> list[float]:
    if remedy.summary["query_columns"] is None:
        raise InputError(
            why_not(remedy.summary["reduction"], metric_name(remedy.summary["metric"], remedy.summary["p"]))
        )
    return remedy.summary["query_columns"]


def _record(remedy: StoredResult) -> dict[str, Any]:
    return dict(remedy.summary["corpus"])


def _checked(remedy: StoredResult, role: str, given: Input, scratch: Location | None) -> tuple[Data, Scratch]:
    """An input that has no NaN, and the folder of its staged copy. It is read by this process alone."""
    known, folder = remedy.manifest["inputs"]["X"], Scratch(scratch)
    if "first_index" in known and isinstance(given.data, str | os.PathLike):
        given = replace(
            given, options=replace(given.options, features=remedy.summary["d"], first_index=known["first_index"])
        )
    with contextlib.closing(ThreadRunner(None, False)) as runner:
        session = Session(runner, False)
        dataset = open_inputs({"X": given}, session, folder.fresh)["X"]
        names = _record(remedy)["feature_names"]
        if (
            names
            and dataset.feature_names
            and names != dataset.feature_names
            and set(names) == set(dataset.feature_names)
        ):
            raise InputError(f"{dataset.source.name} has the corpus's columns in another order. Use the same.")
        return validate(session, role, dataset), folder


def _as_fitted(remedy: StoredResult) -> Input:
    """The corpus's files, to be read as they were for the fit."""
    record = _record(remedy)
    if record["location"] is None:
        raise InputError("This remedy does not hold its corpus, which was in memory. Pass it as X.")
    if not files.expand(record["location"]):
        raise NotFoundError(f"The remedy's corpus is no longer at {record['location']}. Pass it as X.")
    return Input(record["location"], ReadOptions(**record["options"]), **record["columns"])


def corpus(remedy: StoredResult, X: object, scratch: Location | None = None) -> CorpusVectors:
    columns = _query_columns(remedy)
    rows: Source | None = remedy.array("corpus") if X is None else None
    owner = None
    if rows is None:
        given = _as_fitted(remedy) if X is None else Input.of(X)
        data, owner = _checked(remedy, "X", given, scratch)
        if data.digest != _record(remedy)["digest"]:
            raise InputError(
                f"{data.source.name} is not the corpus that this remedy was fitted to, or it has changed since. "
                "Fit the remedy again."
            )
        rows = data.source
    return CorpusVectors(rows, remedy.summary["metric"] == "cosine", columns, owner, remedy)


def _validated_queries(
    remedy: StoredResult, rows: object, ids: object, scratch: Location | None
) -> tuple[QueryVectors, Data]:
    columns = _query_columns(remedy)
    if isinstance(rows, list | tuple | np.ndarray) and len(rows) == remedy.summary["d"] > 1 and np.ndim(rows[0]) == 0:
        rows = [rows]
    data, owner = _checked(remedy, "queries", Input.of(rows, ids=ids, arguments={"ids": "query_ids"}), scratch)
    if data.source.shape[1] != remedy.summary["d"]:
        raise InputError(
            f"The queries have {data.source.shape[1]:,} features, and the corpus has {remedy.summary['d']:,}."
        )
    return QueryVectors(data.source, remedy.summary["metric"] == "cosine", columns, owner), data


def queries(remedy: StoredResult, rows: object) -> QueryVectors:
    return _validated_queries(remedy, rows, None, None)[0]


def lazy(vectors: Source) -> da.Array:
    return dask_array(vectors, None, max(1, _BLOCK_VALUES // vectors.shape[1]), "vectors")


def write(
    remedy: StoredResult,
    path: Location,
    X: object,
    rows: object,
    query_ids: object,
    overwrite: bool,
    scratch: Location | None,
) -> None:
    if rows is None and query_ids is not None:
        raise InputError("query_ids needs queries.")
    _query_columns(remedy)
    given = (each.data if isinstance(each, Input) else each for each in (X, rows, query_ids))
    refuse_overlaps(absolute(path), (*given, remedy.url, _record(remedy)["location"]))
    vector_exports.check(path, overwrite)
    if rows is None:
        vector_exports.write(path, corpus(remedy, X, scratch), StoredIds.of(remedy), overwrite)
    else:
        vectors, data = _validated_queries(remedy, rows, query_ids, scratch)
        vector_exports.write(path, vectors, data.ids, overwrite)
