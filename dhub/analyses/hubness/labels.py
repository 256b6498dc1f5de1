"""Labels as classes: which rows have one, and whether they are classes at all."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dhub.errors import InputError
from dhub.storage import texts
from dhub.storage.inputs.vectors import gaps

#: The code of a row without a label.
NO_CLASS = -1
_FEWEST_JUDGED, _MOST_FRACTIONS, _MANY_CLASSES = 10, 20, 100


def _are_classes(classes: np.ndarray, has_any: bool, warn: Callable[[str], None]) -> bool:
    if not has_any:
        warn("The labels go unused, because all are missing.")
        return False
    if classes.dtype.kind == "f" and len(classes) > _MOST_FRACTIONS and (classes != np.round(classes)).any():
        warn(f"The labels go unused, because they are measurements with {len(classes):,} values, not classes.")
        return False
    return True


def corpus_codes(labels: np.ndarray, warn: Callable[[str], None]) -> np.ndarray | None:
    """As `class_codes`, for labels that only vote. One row is enough for a class."""
    classes, codes = encoded(labels)
    return codes if _are_classes(classes, bool(len(classes)), warn) else None


def class_codes(
    labels: np.ndarray, query_labels: np.ndarray, warn: Callable[[str], None]
) -> dict[str, np.ndarray] | None:
    """Small integers for the "corpus" and the "queries". None, with a warning, if a vote would mean nothing."""
    self_join = query_labels is labels
    if (labels.dtype == object) != (query_labels.dtype == object):
        raise InputError("Of labels and query_labels, one is text and the other numbers.")
    classes, codes = encoded(labels) if self_join else encoded(labels, query_labels)
    corpus, queries = codes[: len(labels)], codes[-len(query_labels) :]
    sizes, asked = np.bincount(corpus[corpus >= 0], minlength=len(classes)), queries[queries >= 0]
    if not _are_classes(classes, bool(len(asked) and sizes.any()), warn):
        return None
    lone = float(np.mean(sizes[asked] <= (1 if self_join else 0)))  # no neighbour can be of such a row's class
    if lone > 0.9 and len(asked) >= _FEWEST_JUDGED:
        reason = (
            "occur only once, as ids do (--ids takes those)" if self_join else "of the queries are not the corpus's"
        )
        warn(f"The labels go unused, because {lone:.0%} {reason}.")
        return None
    if labels.dtype != object and len(classes) > _MANY_CLASSES and lone > 0.1:
        warn(
            f"The labels make {len(classes):,} classes, and {lone:.0%} of the rows are alone in theirs. "
            "If they are measurements, accuracy and bad hubness mean nothing."
        )
    if missing := int((corpus < 0).sum()):
        role, whose = ("neither vote nor are scored", "row") if self_join else ("do not vote", "query")
        warn(
            f"{missing:,} of {len(corpus):,} rows have no label. They stay in the search, but {role}, and a {whose} "
            "with only such neighbours counts as wrong."
        )
    if not self_join and (missing := len(queries) - len(asked)):
        warn(f"{missing:,} of {len(queries):,} queries have no label, and are not scored.")
    return {"corpus": corpus, "queries": queries}


def encoded(*parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and the code of each label in all parts. Text that stays in storage is known by its hash."""
    present = ~np.concatenate([gaps(part) for part in parts])
    stored = any(isinstance(part, texts.Texts) for part in parts)
    labels = np.concatenate([texts.hashes(part) for part in parts] if stored else parts)
    codes = np.full(len(labels), NO_CLASS, np.int32)
    if labels.dtype == object:
        known: dict[str, int] = {}
        codes[present] = np.fromiter((known.setdefault(label, len(known)) for label in labels[present]), np.int32)
        return np.array(list(known), object), codes
    classes, codes[present] = np.unique(labels[present], return_inverse=True)
    return classes, codes
