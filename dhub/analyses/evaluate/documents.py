"""A corpus of chunks: which document each row belongs to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chunking:
    #: The documents, in the order of their first chunks, and each row's place among them.
    names: np.ndarray
    of_rows: np.ndarray

    @classmethod
    def of(cls, documents: np.ndarray) -> Chunking:
        import pandas as pd

        of_rows, names = pd.factorize(np.asarray(documents[:]))
        return cls(np.asarray(names), of_rows)

    def of_first(self, rows: int) -> Chunking:
        """For the first rows, which is what a dry run tries."""
        return Chunking(self.names[: self.of_rows[:rows].max() + 1], self.of_rows[:rows])
