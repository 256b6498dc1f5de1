"""The bank of typical queries that a reduction is fitted on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dhub.engine.validation import Data
from dhub.storage.subset import Subset


def only(data: Data, rows: np.ndarray) -> Data:
    """Some ascending rows of an input, without what stands beside them."""
    if len(rows) == data.n:
        return data
    return replace(data, source=Subset(data.source, rows), labels=None, ids=None, groups=None, copies=None, hashes=None)


def first_copies(data: Data) -> np.ndarray:
    """For each row, the first that equals it."""
    firsts = np.arange(data.n)
    if copies := data.copies:
        firsts[copies.members] = np.repeat(copies.firsts, copies.sizes)
    return firsts


def distinct(bank: Data) -> Data:
    """Each query once. With repeats, the answers to frequent queries would look like hubs and be pushed down."""
    if not bank.copies or not len(bank.copies.members):
        return bank
    return replace(only(bank, np.unique(first_copies(bank))), role="distinct queries of the bank")
