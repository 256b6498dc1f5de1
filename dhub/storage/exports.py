"""Neighbour lists in the forms that search benchmarks take as ground truth, written block by block."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.extras import require
from dhub.storage.locations import redact
from dhub.storage.single_file import check_place, drafted
from dhub.storage.source import Source
from dhub.storage.stored_ids import StoredIds

#: What ann-benchmarks calls the distances that it knows, and the points under each.
_ANN_BENCHMARKS = {
    "euclidean": ("euclidean", "float"),
    "cosine": ("angular", "float"),
    "hamming": ("hamming", "bit"),
    "jaccard": ("jaccard", "bit"),
}
_BLOCK_ENTRIES = 2**17


@dataclass(frozen=True)
class Truth:
    indices: Source
    distances: Source
    #: None if the distances are secondary ones.
    metric: str | None
    ids: StoredIds | None
    query_ids: StoredIds | None
    #: The corpus and the queries, which only HDF5 holds.
    vectors: tuple[Source, Source] | None = None

    def blocks(self) -> Iterator[tuple[int, int]]:
        rows, k = self.indices.shape
        step = max(1, _BLOCK_ENTRIES // k)
        return ((start, min(start + step, rows)) for start in range(0, rows, step))


def _float32(distances: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = distances.astype("<f4")
    if not np.isfinite(narrow).all():
        raise InputError("The distances are too large for this format's float32. Export to .parquet, .ivecs or .npy.")
    return narrow


def _write_ivecs(path: str, truth: Truth) -> None:
    with open(path, "wb") as file:
        for block in truth.blocks():
            file.write(np.insert(truth.indices.read(*block), 0, truth.indices.shape[1], axis=1).astype("<i4").data)


def _write_npy(path: str, truth: Truth) -> None:
    with open(path, "wb") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": truth.indices.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in truth.blocks():
            file.write(truth.indices.read(*block).astype("<i8").tobytes())


def _write_ibin(path: str, truth: Truth) -> None:
    """The rows alone: USearch, for one, refuses a .ibin that is longer than its header says."""
    with open(path, "wb") as file:
        file.write(np.array(truth.indices.shape, "<u4").tobytes())
        for block in truth.blocks():
            file.write(truth.indices.read(*block).astype("<i4").tobytes())


def _write_big_ann(path: str, truth: Truth) -> None:
    """Its files hold what faiss returns: squared Euclidean distances, and inner products."""
    scores: dict[str | None, Callable] = {"euclidean": np.square, "dot": np.negative}
    score = scores.get(truth.metric, np.positive)
    _write_ibin(path, truth)
    with open(path, "ab") as file:
        for block in truth.blocks():
            file.write(_float32(score(truth.distances.read(*block))).tobytes())


def _write_parquet(path: str, truth: Truth) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    def lists(values: np.ndarray) -> Any:
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return arrow.ListArray.from_arrays(starts, values.ravel())

    def table(start: int, stop: int) -> Any:
        rows, indices = np.arange(start, stop), truth.indices.read(start, stop)
        columns = {
            "row": rows,
            "id": truth.query_ids.take(rows) if truth.query_ids else rows,
            "neighbors": lists(indices),
            "neighbors_id": lists(truth.ids.take(indices) if truth.ids else indices),
            "distances": lists(truth.distances.read(start, stop)),
        }
        return arrow.table(columns)

    with parquet.ParquetWriter(path, table(0, 1).schema) as writer:
        for block in truth.blocks():
            writer.write_table(table(*block))


def _dense_blocks(source: Source) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(source.chunk_rows if source.nnz is None else 1, 8 * _BLOCK_ENTRIES // source.shape[1])
    for start in range(0, source.shape[0], step):
        rows = source.read(start, stop := min(start + step, source.shape[0]))
        yield slice(start, stop), rows if isinstance(rows, np.ndarray) else rows.toarray()


def _write_vectors(file: Any, name: str, source: Source, bits: bool) -> None:
    dataset = file.create_dataset(name, source.shape, bool if bits else np.result_type(source.dtype, np.float32))
    for rows, values in _dense_blocks(source):
        if bits and not np.array_equal(values, values.astype(bool)):
            raise InputError(f"ann-benchmarks' hamming distance takes only 0 and 1, and {source.name} has others.")
        dataset[rows] = values.astype(dataset.dtype, copy=False)


def _write_sets(file: Any, name: str, source: Source) -> None:
    """Each row's non-zero features, one row after another, and how many each row has."""
    members = file.create_dataset(name, (0,), np.int32, maxshape=(None,), chunks=(2**14,))
    sizes = file.create_dataset(f"size_{name}", source.shape[:1], np.int32)
    for start, stop in source.spans(0, source.shape[0]):
        owners, features = source.read(start, stop).nonzero()
        sizes[start:stop] = np.bincount(owners, minlength=stop - start)
        members.resize((len(members) + len(features),))
        members[len(members) - len(features) :] = features


def _write_hdf5(path: str, truth: Truth) -> None:
    assert truth.vectors
    (distance, point_type), width = _ANN_BENCHMARKS[str(truth.metric)], truth.vectors[0].shape[1]
    layout = "sparse" if distance == "jaccard" else "dense"
    with require("h5py", "hdf5", "An HDF5 file").File(path, "w") as file:
        file.attrs.update({"type": layout, "distance": distance, "dimension": width, "point_type": point_type})
        for name, source in zip(("train", "test"), truth.vectors, strict=True):
            if layout == "sparse":
                _write_sets(file, name, source)
            else:
                _write_vectors(file, name, source, point_type == "bit")
        neighbors = file.create_dataset("neighbors", truth.indices.shape, np.int32)
        distances = file.create_dataset("distances", truth.indices.shape, np.float32)
        for start, stop in truth.blocks():
            neighbors[start:stop] = truth.indices.read(start, stop)
            distances[start:stop] = _float32(truth.distances.read(start, stop))


_WRITERS = {
    ".ivecs": _write_ivecs,
    ".ibin": _write_ibin,
    ".bin": _write_big_ann,
    ".hdf5": _write_hdf5,
    ".h5": _write_hdf5,
    ".npy": _write_npy,
    ".parquet": _write_parquet,
}


def _ending(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(redact(path))[1].lower()


def is_export(path: str | os.PathLike[str]) -> bool:
    return _ending(path) in _WRITERS


def _writer(path: str | os.PathLike[str]) -> Callable[[str, Truth], None]:
    if not is_export(path):
        raise InputError(f"An export's name must end in one of {', '.join(_WRITERS)}, and {redact(path)} does not.")
    return _WRITERS[_ending(path)]


def holds_vectors(path: str | os.PathLike[str]) -> bool:
    return _writer(path) is _write_hdf5


def check(path: str | os.PathLike[str], overwrite: bool, metric: str | None, self_join: bool) -> None:
    """Refuse what can be known before the lists are."""
    if holds_vectors(path):
        require("h5py", "hdf5", "An HDF5 file")
        if metric not in _ANN_BENCHMARKS:
            raise InputError(
                f"ann-benchmarks' HDF5 form takes the metrics {', '.join(_ANN_BENCHMARKS)}, without a reduction. "
                "Export these lists to .ivecs, .bin, .ibin, .npy or .parquet."
            )
        if self_join:
            raise InputError("ann-benchmarks' HDF5 form needs separate queries. Give some with --queries (queries=).")
    check_place(path, overwrite)


def write(path: str | os.PathLike[str], truth: Truth, overwrite: bool) -> None:
    with drafted(path, overwrite) as draft:
        _writer(path)(draft, truth)
