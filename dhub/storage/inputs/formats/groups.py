"""Trees of named arrays, HDF5 or zarr, with the layouts of AnnData and ann-benchmarks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.storage.inputs.checks import matrix_shape
from dhub.storage.inputs.contents import Contents, Request, choose_key
from dhub.storage.source import Rows, Source

_SPARSE_LAYOUTS = {"csr_matrix": "csr", "csc_matrix": "csc", "csr": "csr", "csc": "csc"}
_MAX_DEPTH = 16  # HDF5 links can form a loop


@dataclass(frozen=True)
class Tree:
    format: str
    root: Any
    #: The rows of a dense array, given its name.
    dense: Callable[[Any, str], Source | Iterator[Rows]]
    #: The values of an array, or of a slice of it, given its name.
    values: Callable[[Any, str, slice], np.ndarray]
    children: Callable[[Any], Iterable[tuple[str, Any]]]


def read(request: Request, tree: Tree) -> Contents:
    root = tree.root
    annotated = root.attrs.get("encoding-type") == "anndata" or ("obs" in root and "var" in root)
    if root.attrs.get("type") == "sparse" and "size_train" in root:
        raise InputError(f"{request.name} holds ann-benchmarks sets, not vectors.")
    nodes = dict(_arrays(tree, root, "", ("obs", "var", "uns") if annotated else ()))
    shapes = {key: _shape(node) for key, node in nodes.items()}
    numeric = {key: shape for key, shape in shapes.items() if shape and _is_numeric(nodes[key])}
    benchmark = {"train", "test", "neighbors"} <= set(nodes)
    key = choose_key(request, numeric, "X" if annotated else "train" if benchmark else None)
    name = f"{request.name} ({key})"
    rows = _sparse_rows(request, tree, nodes[key], name) if _layout(nodes[key]) else tree.dense(nodes[key], name)
    contents = Contents("anndata" if annotated else tree.format, rows, key)

    if annotated and "obs" in root and not hasattr(root["obs"], "shape") and "var" not in key.split("/")[0]:
        columns = {name: node for name, node in tree.children(root["obs"]) if name != "__categories"}
        index = columns.get(root["obs"].attrs.get("_index", "_index"))
        if index is not None and not key.startswith("raw/var"):
            contents.vectors["ids"] = [_column(tree, index, request.name)]
        columns |= {f"obs/{name}": node for name, node in columns.items() if f"obs/{name}" in request.wanted.values()}
    else:
        columns = {name: nodes[name] for name, shape in shapes.items() if len(shape) == 1 or shape[1:] == (1,)}
    return contents.offer(request, list(columns), lambda name: _column(tree, columns[name], request.name))


def _arrays(tree: Tree, group: Any, prefix: str, skipped: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for name, node in sorted(tree.children(group), key=lambda child: child[0]):
        if name in skipped:
            continue
        if hasattr(node, "shape") or _layout(node):
            yield prefix + name, node
        elif node.attrs.get("encoding-type") != "dataframe" and prefix.count("/") < _MAX_DEPTH:
            yield from _arrays(tree, node, f"{prefix}{name}/", ())


def _layout(node: Any) -> str | None:
    return _SPARSE_LAYOUTS.get(str(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format"))))


def _shape(node: Any) -> tuple[int, ...]:
    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape")) if _layout(node) else node.shape
    return () if shape is None else tuple(map(int, shape))


def _is_numeric(node: Any) -> bool:
    return bool(_layout(node)) or np.dtype(node.dtype).kind in "biufc"


def _sparse_rows(request: Request, tree: Tree, node: Any, name: str) -> Iterator[Rows]:
    from dhub.storage.inputs.sparse import Reader, compressed_blocks

    if missing := [part for part in ("indptr", "indices", "data") if part not in node]:
        raise InputError(f"{name} is damaged: it has no {missing[0]}.")

    def reader(array: Any) -> Reader:
        return lambda start, stop: tree.values(array, name, slice(start, stop))

    shape = matrix_shape(name, _shape(node), sparse=True)
    indptr = tree.values(node["indptr"], name, slice(None))
    layout = str(_layout(node))
    return compressed_blocks(request, layout, shape, indptr, reader(node["indices"]), reader(node["data"]))


def _column(tree: Tree, node: Any, name: str) -> np.ndarray:
    """A plain, categorical or nullable column, with None for what is missing."""
    if hasattr(node, "shape"):
        values = tree.values(node, name, slice(None))
        # Before AnnData 0.8, a categorical column was its codes, with -1 for none.
        return np.where(values < 0, np.array(None), values) if "categories" in node.attrs else values
    if "codes" in node:
        categories = np.append(_column(tree, node["categories"], name).astype(object), np.array(None))
        return categories[_column(tree, node["codes"], name)]
    if "mask" in node:
        values = _column(tree, node["values"], name).astype(object)
        return np.where(_column(tree, node["mask"], name), np.array(None), values)
    raise InputError(f"{name}: {node.name} is not a column.")
