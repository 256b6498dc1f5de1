"""Neighbour lists in an AnnData, where and as `scanpy.pp.neighbors` would have left them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.analyses.knn.connectivities import connectivities
from dhub.analyses.knn.sparse import as_csr, shift_for
from dhub.checks import one_of
from dhub.errors import InputError
from dhub.storage.inputs.joins import RowNames, join_rows
from dhub.storage.inputs.memory import is_a
from dhub.storage.results import StoredResult
from dhub.storage.stored_ids import StoredIds

if TYPE_CHECKING:
    from anndata import AnnData

#: UMAP measures only the centres of unconnected parts by the metric. Where it has none such, Euclidean does for that.
_KNOWN_TO_UMAP = ("euclidean", "manhattan", "chebyshev", "cosine", "correlation", "hamming", "jaccard")


def _rows_of_cells(stored: StoredResult, adata: AnnData, join: str | None) -> np.ndarray | None:
    """For each cell, its row in the graph. None if they are in order."""
    n, ids = stored.summary["n_corpus"], StoredIds.of(stored)
    if adata.n_obs != n:
        raise InputError(
            f"The graph has {n:,} rows, and the AnnData {adata.n_obs:,}. It needs the same cells, since a part of a "
            "graph lacks neighbours. Add the graph before you take a subset, or search the subset."
        )
    if ids is None:
        return None
    names = [RowNames(np.asarray(adata.obs_names, object))], [RowNames(ids.read(0, n))]
    try:
        return join_rows(*names, ("the AnnData", "the graph"), join).order
    except InputError as error:
        raise InputError(str(error).replace("--join position", 'join="position"')) from None


def _representation(stored: StoredResult, adata: AnnData) -> dict[str, str]:
    """What was searched, or the like. Unless one is named, scanpy computes a PCA before its UMAP."""
    key = stored.manifest["inputs"]["X"].get("key", "")
    usable = [*(["X"] if adata.X is not None else []), *adata.obsm]
    found = [name for name in (key.removeprefix("obsm/"), "X_pca", *usable) if name in usable]
    return {"use_rep": found[0]} if found else {}


def add_graph(stored: StoredResult, adata: AnnData, key_added: str | None, join: str | None) -> None:
    """`adata` changes only once everything is known."""
    summary = stored.summary
    if not is_a(adata, "anndata", "AnnData"):
        raise InputError(f"add_to_anndata takes an AnnData, not a {type(adata).__name__}.")
    if not summary["self_join"]:
        raise InputError("scanpy needs the cells' neighbours among themselves, so search without queries.")
    rows = _rows_of_cells(stored, adata, join and one_of("join", join, ("id", "position")))
    indices, distances = stored.whole("indices"), stored.whole("distances")
    if rows is not None:
        indices, distances = np.argsort(rows)[indices[rows]], distances[rows]
    distances += shift_for(distances)
    matrices = {
        "connectivities": connectivities(indices, distances),
        "distances": as_csr(indices, distances, len(indices)),
    }
    metric = summary["metric"] if summary["metric"] in _KNOWN_TO_UMAP else "euclidean"
    settings = {"n_neighbors": summary["k"] + 1, "method": "umap", "random_state": 0, "metric": metric}
    entry: dict[str, Any] = {
        "params": settings | _representation(stored, adata),
        # Earlier versions of AnnData cannot save or open a None.
        "dhub": {name: value for name, value in summary.items() if isinstance(value, str | int | float)},
    }
    if note := stored.approximation:
        entry["dhub"]["recall"] = note["recall"]
    for name, matrix in matrices.items():
        entry[f"{name}_key"] = key = name if key_added is None else f"{key_added}_{name}"
        adata.obsp[key] = matrix
    adata.uns["neighbors" if key_added is None else key_added] = entry
