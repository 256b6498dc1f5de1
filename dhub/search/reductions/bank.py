"""The bank of typical queries that a reduction is fitted on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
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


def report_repeats(session: Session, rows: int, left: int, needed: int) -> None:
    """Say that repeats count once, and refuse a bank that is then too small."""
    if left == rows:
        return
    found = f"{rows - left:,} of the bank's {rows:,} rows repeat an earlier one"
    if left < needed:
        raise InputError(f"{found}. That leaves {left:,}, and the reduction needs {needed} (reduction_k).")
    session.warn(f"{found}. Each query counts once.")


def check_bank(session: Session, bank: Data, needed: int) -> None:
    report_repeats(session, bank.n, distinct(bank).n, needed)
