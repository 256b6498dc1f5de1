"""The contract between inputs and the engine: a matrix whose row ranges can be read in any process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Rows: TypeAlias = "np.ndarray | csr_array"


class Source(ABC):
    """A 2-D matrix with random access to rows. Small when pickled, and safe to read from many threads."""

    #: What messages call it: a path without credentials, or "the array".
    name: str
    shape: tuple[int, int]
    #: A native-endian bool, integer or float type.
    dtype: np.dtype
    #: Stored values if `read` gives sparse rows, else None.
    nnz: int | None = None
    #: The most stored values in any one row, if sparse.
    max_row_nnz: int = 0
    #: Reads that start and stop at multiples of this waste nothing.
    chunk_rows: int = 1
    #: The most memory that one `read` holds beside its result, such as a decoded chunk.
    read_overhead: int = 0
    #: False if other processes cannot open it, so that a cluster needs a staged copy.
    shared: bool = True

    @abstractmethod
    def read(self, start: int, stop: int) -> Rows:
        """Rows [start, stop), which the caller must not change. Sparse rows have sorted, unique indices."""

    def missing_chunks(self) -> int:
        """How many chunks are absent from storage and so read as a fill value."""
        return 0
