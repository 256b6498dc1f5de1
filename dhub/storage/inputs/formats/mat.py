"""MATLAB's .mat files. Version 7.3 is HDF5, and `mat5` reads the earlier ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.checks import decoding, matrix_shape
from dhub.storage.inputs.contents import Contents, Request, choose_key, other_arrays
from dhub.storage.inputs.formats import hdf5
from dhub.storage.inputs.sources import blocks_of, is_sparse
from dhub.storage.inputs.sparse import compressed_blocks
from dhub.storage.source import Source

_NUMBER_CLASSES = ("double", "single", "logical", "int", "uint")
#: A cell array of up to this many matrices holds views of the data, such as X{1} and X{2}.
MAX_VIEWS = 40


@dataclass(frozen=True)
class Variable:
    """Numbers have `rows`, a list of texts has `texts`, and what has neither cannot be read."""

    shape: tuple[int, ...] = ()
    rows: Callable[[], Source | Iterator[Rows]] | None = None
    texts: Callable[[], np.ndarray] | None = None


def read(request: Request) -> Contents:
    with files.open_binary(request.url) as file:
        head = file.read(128)
    if head.startswith(b"\x89HDF"):
        return hdf5.read(request)
    if head.startswith(b"# Created by Octave"):
        raise InputError(f"{request.name} is in Octave's text format. In Octave, save it with: save -v7 x.mat X")
    if head[124:] in (b"\0\2IM", b"\2\0MI"):  # the version that is HDF5
        with decoding(request.name, OSError):
            return _choose(request, dict(_members(request, hdf5.open_file(request), "")))
    from dhub.storage.inputs.formats import mat5

    return _choose(request, mat5.variables(request, head))


def _choose(request: Request, variables: Mapping[str, Variable]) -> Contents:
    # MATLAB has no vectors or scalars, only matrices with one row or column.
    sized = {name: tuple(size for size in each.shape if size != 1) for name, each in variables.items()}
    shapes = {name: shape for name, shape in sized.items() if shape and 0 not in shape and variables[name].rows}
    unread = {name: "no full or sparse real matrix" for name, each in variables.items() if each == Variable()}
    key = choose_key(request, shapes, unread=unread)

    def vector(name: str) -> np.ndarray:
        if texts := variables[name].texts:
            return texts()
        blocks: Iterator[Any] = blocks_of(rows(name), request.block_bytes)
        return np.concatenate([np.ravel(block.toarray() if is_sparse(block) else block) for block in blocks])

    def rows(name: str) -> Source | Iterator[Rows]:
        make = variables[name].rows
        assert make is not None
        return make()

    matrix_shape(f"{request.name} ({key})", variables[key].shape, sparse=True)
    columns = [name for name, shape in sized.items() if len(shape) == 1]
    chosen = rows(key) if len(shapes[key]) == 2 else iter([vector(key)])
    contents = Contents("matlab", chosen, key, other_arrays(request, [*shapes, *unread], key))
    lengths = {sized[name][0]: name for name in columns}
    by_column = len(shapes[key]) == 2 and shapes[key][0] not in lengths and shapes[key][1] in lengths
    if by_column and not request.options.transpose:
        request.options.doubt(
            "orientation",
            f"{request.name}: {lengths[shapes[key][1]]} has a value for each column of {key}, not for each row. "
            "Pass --transpose if the columns are the points.",
        )
    return contents.offer(request, columns, vector)


def _members(request: Request, group: Any, prefix: str) -> Iterator[tuple[str, Variable]]:
    for name, node in hdf5.children(group):
        if not name.startswith("#"):
            yield from _variables(request, node, prefix + name)


def _variables(request: Request, node: Any, key: str) -> Iterator[tuple[str, Variable]]:
    """HDF5 lists the dimensions of MATLAB's arrays in reverse."""
    kind, name = _class_of(node), f"{request.name} ({key})"
    if node.attrs.get("MATLAB_empty") or key.count("/") + key.count("{") > 16:  # links can form a loop
        return
    if "MATLAB_sparse" in node.attrs:
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        yield key, Variable(shape, partial(_sparse_rows, request, node, shape, name))
    elif not hasattr(node, "shape"):
        yield from _members(request, node, f"{key}/")
    elif kind.startswith(_NUMBER_CLASSES) and node.dtype.kind in "biuf":
        yield key, Variable(node.shape[::-1], partial(hdf5.dense, request, node, name, transposed=True))
    elif kind == "char":
        yield key, Variable(node.shape[1:], texts=lambda: np.array(_texts(node), object))
    elif kind == "cell" and _class_of(node.file[node[(0,) * node.ndim]]) == "char":
        cells = partial(map, node.file.__getitem__, np.ravel(node))
        yield key, Variable(node.shape, texts=lambda: np.array([_texts(cell)[0] for cell in cells()], object))
    elif kind == "cell" and node.size <= MAX_VIEWS:
        for number, reference in enumerate(np.ravel(node), 1):
            yield from _variables(request, node.file[reference], f"{key}{{{number}}}")
    else:
        yield key, Variable()


def _class_of(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _texts(node: Any) -> list[str | None]:
    """The rows of a character array, without the spaces that pad them."""
    if node.attrs.get("MATLAB_empty") or _class_of(node) != "char":
        return [None]
    encoding = "utf-16" if node.dtype.itemsize == 2 else "utf-32"
    return [row.tobytes().decode(f"{encoding}-le", "backslashreplace").rstrip(" \0") for row in np.asarray(node).T]


def _sparse_rows(request: Request, node: Any, shape: tuple[int, int], name: str) -> Iterator[Rows]:
    def reader(part: str) -> Callable[[int, int], np.ndarray]:
        # A matrix of zeros has neither part.
        return lambda start, stop: hdf5.values(node[part], name, slice(start, stop)) if stop else np.empty(0, int)

    return compressed_blocks(request, "csc", shape, np.asarray(node["jc"]), reader("ir"), reader("data"))
