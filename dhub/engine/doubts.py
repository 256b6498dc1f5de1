"""Signs in an input's values that it was meant to be read in another way. Each stops the run and names a way out."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dhub.engine.job import Input
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.caveats import fill_value_message
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.roles import flag_value
from dhub.storage.source import Source

_CORNER = 256
#: Fewer values than this show no pattern.
_ENOUGH_VALUES = 256


def check_values(given: Input, data: Data) -> None:
    source, options = data.source, given.options
    if message := fill_value_message(source.name, data.largest, data.sample):
        options.doubt("fill-value", message)
    if given.is_precomputed:
        if given.like is None and (reason := _why_no_distances(source)):
            options.doubt("similarities", f"{source.name} {reason}")
        return
    if given.metric_is_default and _looks_like_distances(source):
        way = (
            "Pass --metric precomputed for distances" if source.nnz is None else "`dhub hubness` measures such a graph"
        )
        raise InputError(
            f"{source.name} is square, and looks like a matrix of distances or similarities. {way}. "
            "If its rows are vectors, pass --metric euclidean."
        )
    if _is_condensed(source):
        options.doubt(
            "one-feature",
            f"{source.name} has one feature, and looks like the condensed distances of SciPy's pdist. If it is, save "
            "scipy.spatial.distance.squareform of it, and name the metric precomputed.",
        )
    if source.nnz is None and data.sample.size >= _ENOUGH_VALUES and (reason := _why_not_numbers(given, data)):
        options.doubt("bytes", f"{source.name} {reason}")


def _corner(source: Source) -> np.ndarray:
    side = min(*source.shape, _CORNER)
    if source.nnz is not None:
        return source.read(0, side)[:, :side].toarray().astype(np.float64)  # type: ignore[union-attr]
    return source.read_tile(0, side, 0, side).astype(np.float64)


def _why_no_distances(source: Source) -> str | None:
    if min(source.shape) < 3 or source.nnz is not None:
        return None
    corner = _corner(source)
    others = corner[~np.eye(len(corner), dtype=bool)].reshape(len(corner), -1)
    if np.mean(corner.diagonal() - np.median(others, axis=1) > 1e-3 * abs(corner).max()) > 0.5:
        return (
            "looks like similarities: most rows have a larger value for themselves than for others. A precomputed "
            "matrix holds distances, so save those, such as 1 − similarity."
        )
    if np.triu(corner, 1).any() != np.tril(corner, -1).any():
        return "has values on one side of its diagonal only. Save the whole matrix, as D + D.T."
    # Copies are at distance 0 too, but each has the row of the first point at that distance.
    if np.mean(others == 0) > 0.5 and not np.allclose(corner, corner[(corner == 0).argmax(axis=1)]):
        return (
            "looks like a graph: most of its values are 0, which as a distance is the nearest. If 0 stands for no "
            "edge, pass it as a sparse matrix of distances to `dhub hubness`."
        )
    return None


def _looks_like_distances(source: Source) -> bool:
    if source.shape[0] != source.shape[1] or source.shape[0] < 8:
        return False
    corner = _corner(source)
    if source.nnz is not None:  # a graph of nearest neighbours has as many entries in each row
        return not corner.diagonal().any() and source.nnz == source.max_row_nnz * source.shape[0] > 0
    rounding = 2e-3 * corner.max()
    hollow = abs(corner.diagonal()).max() <= rounding and corner.min() >= -rounding
    symmetric = abs(corner - corner.T).max() <= abs(rounding)
    return bool((hollow or symmetric) and np.mean(abs(corner - np.median(corner)) > rounding) > 0.4)


def _is_condensed(source: Source) -> bool:
    """Whether its length is a number of pairs, and the first points' distances obey the triangle inequality."""
    count, width = source.shape
    points = (1 + math.isqrt(1 + 8 * count)) // 2
    if width > 1 or source.nnz is not None or points < 12 or points * (points - 1) != 2 * count:
        return False
    values = np.asarray(source.read(0, 3 * points - 6), np.float64).ravel()
    if values.min() < 0 or values.min() == values.max():
        return False
    # Roots, since squared Euclidean and cosine distances obey it only so.
    first, second, third = np.split(np.sqrt(values), [points - 1, 2 * points - 3])
    sides = ((first[0], first[1:], second), (first[1], first[2:], third), (second[0], second[1:], third))
    varied = len(np.unique(values)) > points and (np.diff(values) < 0).any() and values.std() < values.mean()
    return bool(varied and all(((abs(a - b) <= base) & (base <= a + b)).all() for base, a, b in sides))


def _why_not_numbers(given: Input, data: Data) -> str | None:
    sample, stored = data.sample, data.source.dtype
    if not np.array_equal(sample, np.round(sample)) or data.magnitude >= 2**32:
        return None
    is_bytes = sample.min() >= -128 and sample.max() <= (127 if sample.min() < 0 else 255)
    if not is_bytes and not (stored.kind in "iu" and stored.itemsize in (2, 4)):
        return None
    raw = np.ascontiguousarray(sample.astype(np.int64).astype(np.uint8 if is_bytes else stored)).view(np.uint8)
    compares_values = given.metric is not None and given.metric.name in ("hamming", "jaccard")
    if compares_values and is_bytes and len(np.unique(raw)) > 64:
        return "holds bytes of many values, which would be compared whole. Pass --packed if each holds eight bits."
    for size in (2, 4):
        if raw.shape[1] % size:
            continue
        # A float's last byte holds its sign and most of its exponent, which hardly varies. The one before it does.
        last, before = raw[:, size - 1 :: size], raw[:, size - 2 :: size]
        low, high = np.quantile(last & 127, [0.1, 0.9])
        signed = 0.05 < np.mean(last > 127) < 0.95
        if low >= 24 and high <= min(88, low + 20) and before.std() > 55 and (signed or is_bytes):
            dtype = "float32" if size == 4 else "bfloat16" if high - low <= 3 else "float16"
            return f"holds whole numbers that look like the bytes of floats. Pass --dtype {dtype} if they are."
    return None


def dominant_column(given: Input, dataset: Dataset, data: Data) -> Iterator[str]:
    """A table's columns may have different units. That is no doubt, but the user should know what it does."""
    if dataset.columns is None or not (names := dataset.named_features) or len(data.sample) < 12:
        return
    if given.metric is None or given.metric.precomputed or given.metric.name in ("hamming", "jaccard"):
        return
    variances = (data.sample / (data.magnitude or 1)).var(axis=0)
    widest = int(variances.argmax())
    if variances[widest] > 2 / 3 * variances.sum() and variances[widest] > 25 * np.median(np.delete(variances, widest)):
        yield (
            f"Column {flag_value(names[widest])} of {dataset.source.name} decides the distances: it has "
            f"{variances[widest] / variances.sum():.0%} of the variance in a sample of rows. To let the others count, "
            "scale the columns alike."
        )
