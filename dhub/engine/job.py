"""What to compute."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.metrics.base import Metric
from dhub.storage import texts
from dhub.storage.inputs import Dataset, ReadOptions, file_fingerprint
from dhub.storage.results import Manifest, Part


@dataclass(frozen=True)
class Input:
    """A matrix as the user gave it, with all that the engine needs to know of its part in a job."""

    data: Any
    options: ReadOptions = field(default_factory=ReadOptions)
    labels: object = None
    ids: object = None
    groups: object = None
    texts: object = None
    #: The arguments that gave those four, where they have other names, such as "query_ids" or "weights".
    arguments: Mapping[str, str] = field(default_factory=dict)
    #: What its own read options start with, as "queries" does in `--queries-header`. The first input has none.
    prefix: str = ""
    #: Which of "labels" and "ids" the analysis takes for it.
    offers: tuple[str, ...] = ()
    #: The input whose features it shares, as queries share their corpus's. Any other further input has a row for each
    #: row of the first, or as lists for each query.
    like: str | None = None
    #: Whether it holds row numbers, and no vectors.
    lists: bool = False
    #: What it is measured by, and whether that is only the default, which its values may contradict.
    metric: Metric | None = None
    metric_is_default: bool = False
    #: Whether a precomputed matrix must hold true distances, so that the rounding around its zeros is taken off.
    needs_distances: bool = False
    #: Whether the job will ask for its groups of equal rows, and for its `row_hashes`.
    find_copies: bool = False
    hash_rows: bool = False

    @classmethod
    def of(cls, given: object, **changes: Any) -> Input:
        """From the matrix itself, or from an `Input` that already has its read options."""
        return replace(given if isinstance(given, Input) else cls(given), **changes)

    @property
    def is_precomputed(self) -> bool:
        return self.metric is not None and self.metric.precomputed

    @property
    def vectors(self) -> dict[str, Any]:
        """What it has a value of for each row, by `open_dataset`'s names."""
        further = {what: value for what in ("groups", "texts") if (value := getattr(self, what)) is not None}
        return {"labels": self.labels, "ids": self.ids} | further

    def stamp(self, role: str) -> list[object] | None:
        """How it is read, and its files' sizes and times. None if those cannot vouch for its content."""
        parts = [value is None or file_fingerprint(value) for value in (self.data, *self.vectors.values())]
        return None if None in parts else [role, repr(self.options), *parts]


Compute = Callable[[Session, Mapping[str, Data]], Part]


@dataclass(frozen=True)
class Job:
    #: By their roles, under which `check` and `compute` get them.
    inputs: dict[str, Input]
    compute: Compute
    #: Refuses inputs by their shapes, before any pass.
    check: Callable[[Mapping[str, Dataset]], None] = lambda _: None
    #: With the inputs' content, these determine the result. An analysis names only those that it has normalised.
    parameters: dict[str, Any] = field(default_factory=dict)
    #: What it reads beside its inputs, such as judgements.
    also_reads: tuple[object, ...] = ()
    #: May give the result for a manifest's parameters and content from elsewhere, in place of `compute`.
    reuse: Callable[[Session, Manifest], Part | None] = lambda *_: None
    #: A dry run computes on the first rows of each input. This takes the place of `compute` where those make no job.
    trial: Compute | None = None
    #: For a dry run too: the longest list that is asked for, and the size of a sample, which does not grow with X.
    longest_list: int = 0
    sample: int | None = None
    #: The kind of result, and the call that asked for it. The analysis's declaration fills these in.
    kind: str = ""
    call: dict[str, Any] = field(default_factory=dict)

    @property
    def reads(self) -> list[object]:
        """All that no output may replace."""
        return [
            *(part for each in self.inputs.values() for part in (each.data, *each.vectors.values())),
            *self.also_reads,
        ]


def vector_digest(values: np.ndarray | None) -> str | None:
    if values is None:
        return None
    found = texts.digest(values) if values.dtype == object else hashlib.sha256(np.ascontiguousarray(values).data)
    return found.hexdigest()[:32]
