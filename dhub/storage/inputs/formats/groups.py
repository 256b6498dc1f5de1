"""Trees of named arrays, HDF5 or zarr, with the layouts of AnnData, ann-benchmarks, 10x Genomics and loom."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.checks import listed, matrix_shape
from dhub.storage.inputs.contents import Contents, Request, choose_key, other_arrays
from dhub.storage.inputs.joins import CARRIED
from dhub.storage.texts import spooled

_SPARSE_LAYOUTS = {"csr_matrix": "csr", "csc_matrix": "csc", "csr": "csr", "csc": "csc"}
_SPARSE_PARTS = ("indptr", "indices", "data")
#: ann-benchmarks' names for its metrics.
_METRICS = {"angular": "cosine", "cosine": "cosine", "normalized": "cosine", "dot": "dot", "ip": "dot"}
_METRICS |= {name: name for name in ("euclidean", "hamming", "jaccard")}
_NO_COORDINATE = "not a netCDF variable"
_ALL = slice(None)
_MAX_DEPTH = 16  # HDF5 links can form a loop

#: Gives a slice of an array's values, given the array and its name.
Values: TypeAlias = Callable[[Any, str, slice], np.ndarray]


@dataclass(frozen=True)
class Tree:
    format: str
    root: Any
    #: The rows of a dense array, given its name.
    dense: Callable[[Any, str], Contents]
    values: Values
    #: A group's members by name. One that cannot be opened is the text of the error.
    children: Callable[[Any], Iterable[tuple[str, Any]]]


def read(request: Request, tree: Tree) -> Contents:
    root = tree.root
    annotated = root.attrs.get("encoding-type") == "anndata" or ("obs" in root and "var" in root)
    if root.attrs.get("type") == "sparse" and "size_train" in root and not request.lists:
        return _sets(request, tree)
    nodes = dict(_arrays(tree, root, "", ("obs", "var", "uns") if annotated else ()))
    unread = {key: why for key, node in nodes.items() if (why := _why_unread(node))}
    shapes = {key: _shape(node) for key, node in nodes.items() if key not in unread}
    numeric = {key: shape for key, shape in shapes.items() if shape and _is_numeric(nodes[key])}
    counts = [key for key in numeric if _is_tenx(nodes[key])]
    numeric |= {key: numeric[key][::-1] for key in counts}
    if len(counts) == 1 and request.options.key not in numeric.keys() - counts:
        return _tenx(request, tree, nodes[counts[0]], counts[0])
    benchmark, loom = {"train", "test", "neighbors"} <= set(nodes), "col_attrs" in root and "matrix" in nodes
    default = "X" if annotated else "train" if benchmark else "matrix" if loom else None
    key = choose_key(request, numeric, default, unread)
    if key in counts:
        return _tenx(request, tree, nodes[key], key)
    contents = _matrix(request, tree, nodes[key], f"{request.name} ({key})")
    contents.format, contents.key = "anndata" if annotated else "loom" if loom else tree.format, key
    contents.left_out += other_arrays(request, [name for name in numeric if len(shapes[name]) > 1] + [*unread], key)
    if key in ("train", "test"):
        contents.metric = metric_of(root)

    if annotated and "obs" in root and not hasattr(root["obs"], "shape") and "var" not in key.split("/")[0]:
        columns = {name: node for name, node in tree.children(root["obs"]) if name != "__categories"}
        index = columns.get(root["obs"].attrs.get("_index", "_index"))
        if index is not None and not key.startswith("raw/var"):
            contents.vectors["ids"] = [_vector(tree.values, index, request.name)]
        genes = root.get("raw/var" if key == "raw/X" else "var")
        if key.split("/")[0] in ("X", "layers", "raw") and genes is not None and "_index" in genes.attrs:
            contents.feature_names = list(map(str, _vector(tree.values, genes[genes.attrs["_index"]], request.name)))
        columns |= {f"obs/{name}": node for name, node in columns.items() if f"obs/{name}" in request.wanted.values()}
    else:
        vectors = [name for name, shape in shapes.items() if len(shape) == 1 or shape[1:] == (1,)]
        columns = {name.removeprefix("col_attrs/") if loom else name: nodes[name] for name in vectors}
        # xarray names an array's dimensions, each of which may have a coordinate. loom has its own names for them.
        across = ["CellID", "row_attrs/Gene"] if loom else _dimensions(nodes[key])
        for name in (name for name in across[:1] if name in columns and name != key):
            contents.vectors[CARRIED] = [_vector(tree.values, columns[name], request.name)]
        for name in (name for name in across[1:2] if name in columns):
            contents.feature_names = list(map(str, _vector(tree.values, columns[name], request.name)))

    def column(name: str) -> np.ndarray:
        values = _vector(tree.values, columns[name], request.name)
        # Before AnnData 0.8, a categorical column was its codes, and the names stood apart.
        if annotated and (path := f"obs/__categories/{name.removeprefix('obs/')}") in root:
            names = np.append(np.asarray(_vector(tree.values, root[path], request.name), object), np.array(None))
            return names[values]
        return values

    return contents.offer(request, list(columns), column)


def _dimensions(node: Any) -> list[str]:
    if hasattr(node, "dims"):  # netCDF writes a coordinate even where there is none, and says so
        scales = [dimension[0] if len(dimension) else node for dimension in node.dims]
        return ["" if _NO_COORDINATE in _text(each.attrs.get("NAME")) else each.name.lstrip("/") for each in scales]
    names = getattr(getattr(node, "metadata", None), "dimension_names", None)
    return list(names or node.attrs.get("_ARRAY_DIMENSIONS", ()))


def _sets(request: Request, tree: Tree) -> Contents:
    """ann-benchmarks' sets: the members of one row after another, and how many each row has."""
    from dhub.storage.inputs.sparse import compressed_blocks

    root = tree.root
    sizes = {key: tree.values(root[f"size_{key}"], request.name, _ALL) for key in ("train", "test") if key in root}

    def members(key: str, start: int, stop: int) -> np.ndarray:
        return tree.values(root[key], request.name, slice(start, stop))

    parts = (members(key, start, start + 2**20) for key in sizes for start in range(0, len(root[key]), 2**20))
    width = max([int(root.attrs.get("dimension", 1)), *(int(part.max()) + 1 for part in parts)])
    key = choose_key(request, {key: (len(each), width) for key, each in sizes.items()}, "train")
    shape, indptr = matrix_shape(request.name, (len(sizes[key]), width), sparse=True), np.r_[0, np.cumsum(sizes[key])]
    rows = compressed_blocks(
        request, "csr", shape, indptr, partial(members, key), lambda start, stop: np.ones(stop - start, np.float32)
    )
    return Contents(tree.format, rows, key, metric=metric_of(root))


def metric_of(root: Any) -> str | None:
    return _METRICS.get(_text(root.attrs.get("distance")).lower())


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _arrays(tree: Tree, group: Any, prefix: str, skipped: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for name, node in sorted(tree.children(group), key=lambda child: child[0]):
        if name in skipped or (prefix, name) == ("raw/", "var"):
            continue
        if isinstance(node, str) or hasattr(node, "shape") or _is_sparse(node) or _is_frame(node):
            yield prefix + name, node
        elif prefix.count("/") < _MAX_DEPTH:
            yield from _arrays(tree, node, f"{prefix}{name}/", ())


def _why_unread(node: Any) -> str | None:
    """For an array that could hold vectors in a form that is not read, what that form is."""
    if isinstance(node, str):
        return node
    dtype = getattr(node, "dtype", None)
    if dtype is not None and (dtype.kind == "V" or (dtype.metadata or {}).get("vlen", str) not in (str, bytes)):
        return "records or rows of varying length"
    return None


def _declared_layout(node: Any) -> str | None:
    return _SPARSE_LAYOUTS.get(_text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format"))))


def _is_sparse(node: Any) -> bool:
    if hasattr(node, "shape"):
        return False
    return bool(_declared_layout(node)) or all(part in node for part in (*_SPARSE_PARTS, "shape"))


def _is_tenx(node: Any) -> bool:
    if not _is_sparse(node) or _declared_layout(node):
        return False
    by_column = node["indptr"].shape == (int(node["shape"][-1]) + 1,)
    return by_column and (node.name == "/matrix" or "barcodes" in node)


def _is_frame(node: Any) -> bool:
    return node.attrs.get("encoding-type") == "dataframe"


def _is_numeric(node: Any) -> bool:
    return not hasattr(node, "dtype") or np.dtype(node.dtype).kind in "biufc"


def _shape(node: Any) -> tuple[int, ...]:
    if _is_frame(node):
        index = node[node.attrs["_index"]]
        return (index if hasattr(index, "shape") else index["values"]).shape[0], len(node.attrs["column-order"])
    shape = _sparse_shape(node) if _is_sparse(node) else node.shape
    return () if shape is None else tuple(map(int, shape))


def _sparse_shape(node: Any) -> Any:
    return node["shape"][:] if "shape" in node else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))


def _matrix(request: Request, tree: Tree, node: Any, name: str) -> Contents:
    if _is_frame(node):
        columns = {title: node[title] for title in map(_text, node.attrs["column-order"])}
        numbers = {title: _holds_numbers(column) for title, column in columns.items()}

        def values(title: str, rows: slice) -> np.ndarray:
            return _column(tree.values, columns[title], name, rows)

        return stacked(replace(request, name=name), _shape(node)[0], numbers, values)
    if _is_sparse(node):
        return Contents(tree.format, sparse_rows(request, tree.values, node, name))
    return tree.dense(node, name)


def _holds_numbers(column: Any) -> bool:
    if hasattr(column, "dtype"):
        return column.dtype.kind in "biuf" and "categories" not in column.attrs
    return column.attrs.get("encoding-type") in ("nullable-integer", "nullable-boolean")


def stacked(
    request: Request, rows: int, numbers: Mapping[str, bool], values: Callable[[str, slice], np.ndarray]
) -> Contents:
    """A data frame of AnnData's, given which of its columns hold numbers, and a reader of a column's rows."""
    features, others = ([title for title in numbers if numbers[title] == kept] for kept in (True, False))
    if not features:
        raise InputError(f"{request.name} has no column of numbers, only: {listed(others)}.")

    def blocks() -> Iterator[Rows]:
        step = request.block_rows(8 * len(features))
        for start in range(0, rows, step):
            yield np.column_stack([values(title, slice(start, start + step)).astype(float) for title in features])

    return Contents("anndata", blocks(), left_out=others, feature_names=features)


def sparse_rows(request: Request, values: Values, node: Any, name: str, transposed: bool = False) -> Iterator[Rows]:
    from dhub.storage.inputs.sparse import ArrayReader, compressed_blocks

    if missing := [part for part in _SPARSE_PARTS if part not in node]:
        raise InputError(f"{name} is damaged: it has no {missing[0]}.")

    def reader(array: Any) -> ArrayReader:
        return lambda start, stop: values(array, name, slice(start, stop))

    shape = matrix_shape(name, list(_sparse_shape(node))[:: -1 if transposed else 1], sparse=True)
    indptr = values(node["indptr"], name, slice(None))
    layout = _declared_layout(node) or ("csr" if len(indptr) == shape[0] + 1 else "csc")
    return compressed_blocks(request, layout, shape, indptr, reader(node["indices"]), reader(node["data"]))


def _tenx(request: Request, tree: Tree, node: Any, key: str) -> Contents:
    from dhub.storage.inputs.formats import tenx

    def texts(part: str) -> Any:
        return _vector(tree.values, node[part], request.name) if part in node else None

    # `--key` names the group, as for the genomes of an old file, or a type of feature.
    by_group = (request.options.key or "").strip("/") == key
    inner = replace(request, options=replace(request.options, key=None)) if by_group else request
    rows, (features, cells) = sparse_rows(request, tree.values, node, request.name, True), _shape(node)
    kinds = np.asarray(texts("features/feature_type")) if "features/feature_type" in node else None
    names = texts("features/name") if "features/name" in node else texts("gene_names")
    contents = tenx.cells(inner, rows, (cells, features), texts("barcodes"), kinds, names)
    contents.key = key if by_group else contents.key
    return contents


def _vector(values: Values, node: Any, name: str) -> np.ndarray:
    """A whole column. Text is read in parts, so that it need not fit in memory."""
    array = node["values"] if hasattr(node, "attrs") and not hasattr(node, "shape") and "mask" in node else node
    if hasattr(array, "shape") and array.dtype.kind in "OSUT" and not _why_unread(array):
        return spooled(lambda start, stop: _column(values, node, name, slice(start, stop)), array.shape[0])
    return _column(values, node, name)


def _column(values: Values, node: Any, name: str, rows: slice = _ALL) -> np.ndarray:
    """A plain, categorical or nullable column, with None for what is missing."""
    if isinstance(node, str):
        raise InputError(f"{name} has a column that cannot be read: {node}.")
    if hasattr(node, "shape"):
        return values(node, name, rows)
    if "codes" in node:
        categories = np.append(_column(values, node["categories"], name).astype(object), np.array(None))
        return categories[_column(values, node["codes"], name, rows)]
    if "mask" in node:
        found = _column(values, node["values"], name, rows).astype(object)
        return np.where(_column(values, node["mask"], name, rows), np.array(None), found)
    raise InputError(f"{name}: {node.name} is not a column.")
