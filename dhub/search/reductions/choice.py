"""A reduction as a job was asked for it: by name with its parameters, or as a remedy that is already fitted."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dhub import defaults
from dhub.engine.runners.tasks import with_retries
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric, resolve
from dhub.search import requests
from dhub.search.reductions.bank import check_bank
from dhub.search.reductions.table import REDUCTIONS, MutualProximity, Reduction, Whitening
from dhub.storage import files
from dhub.storage.inputs import ArraySource, Dataset
from dhub.storage.locations import absolute, redact
from dhub.storage.results import StoredResult, open_stored, stored_of
from dhub.storage.source import Source

#: A value of a remedy as it is read, packed and written.
_VALUE_BYTES = 24
_HOW_TO_GO_ON = "Fit one to this corpus, or carry this one over: give it to fit-remedy as the reduction for these rows."


@dataclass(frozen=True)
class Fitted:
    """A remedy's summary and statistics. docs/store-format.md describes them."""

    summary: dict[str, Any]
    statistics: Source
    #: Where a command finds it again.
    path: str | None = None
    #: Whether the queries will be rows like the corpus's, which is then the right bank.
    for_like_rows: bool = False
    #: With all else that new rows need.
    stored: StoredResult | None = None

    @classmethod
    def of(cls, stored: StoredResult) -> Fitted:
        if stored.manifest["kind"] == "evaluate" and not stored.prefix:
            if "remedy" not in stored.summary:
                raise InputError(f"The evaluation in {redact(stored.url)} recommends no remedy.")
            stored = stored.within("remedy")
        if "corpus" not in stored.summary or not (statistics := stored.array("statistics")):
            raise InputError(f"reduction takes a name or a remedy, and this is a {stored.manifest['kind']} result.")
        return cls(stored.summary, statistics, None if stored.owner else redact(stored.url), stored=stored)

    def in_memory(self) -> Fitted:
        """One that can be pickled, and outlives its store."""
        return Fitted(self.summary, ArraySource(self.statistics.read(0, self.statistics.shape[0])))

    def for_tasks(self, session: Session) -> Source:
        """Workers need not see where the remedy is kept."""
        if not session.runner.shared:
            return self.statistics
        values = math.prod(self.statistics.shape)
        session.reserve(values * _VALUE_BYTES, f"passing the {values:,} values of the remedy to the workers")
        return session.store("remedy", self.statistics.read(0, self.statistics.shape[0]))


@dataclass(frozen=True)
class ReductionChoice:
    reduction: Reduction = field(repr=False)
    k: int = defaults.REDUCTION_K
    strength: float | None = None
    #: None leaves the default, which depends on the data.
    temperature: float | None = None
    fitted: Fitted | None = field(default=None, repr=False)

    @classmethod
    def of(cls, name: str, k: int, **settings: float) -> ReductionChoice:
        usual = {"strength": REDUCTIONS[name].usual_strength}
        return cls(REDUCTIONS[name], k, **(usual | settings))  # type: ignore[arg-type]

    @property
    def needs_copies(self) -> bool:
        """Whether its search must know which rows are equal."""
        return isinstance(self.reduction, MutualProximity)

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        if self.fitted is None:
            requests.check_reduction(datasets, self.reduction.name, self.k)
            return
        source, (n, d) = datasets["X"].source, (self.fitted.summary[key] for key in "nd")
        if source.shape != (n, d):
            raise InputError(
                f"The remedy was fitted to a corpus of {n:,} × {d:,}, and {source.name} is "
                f"{source.shape[0]:,} × {source.shape[1]:,}. {_HOW_TO_GO_ON}"
            )

    def check_content(self, corpus: Data) -> None:
        if self.fitted and self.fitted.summary["corpus"]["digest"] != corpus.digest:
            raise InputError(
                f"The remedy was fitted to another corpus than {corpus.source.name}, or its values or their order "
                f"have changed since. {_HOW_TO_GO_ON}"
            )

    @property
    def least_bank(self) -> int:
        return self.k if self.reduction.least_neighbors is None else self.reduction.least_neighbors

    def warn_of_bank(self, session: Session, data: Mapping[str, Data]) -> None:
        if "reference" in data:
            check_bank(session, data["reference"], self.least_bank)
        if self.reduction.serves_as != "bias" or (self.fitted and self.fitted.for_like_rows):
            return
        own = self.fitted.summary["n_reference"] is None if self.fitted else "reference" not in data
        # With labels the job is label transfer, to which this harm does not apply.
        if own and "queries" in data and data["X"].labels is None:
            session.warn(
                f"{self.reduction.name} takes the corpus as its own bank, which usually harms retrieval. "
                "Fit it on a bank of typical queries (--reference, reference=)."
            )


def parameters_of(choice: ReductionChoice | None, k: int | None = None) -> dict[str, Any]:
    """What sets a job apart. `k` stands in without a reduction."""
    fitted = choice and choice.fitted
    return {
        "reduction": choice and choice.reduction.name,
        "reduction_k": choice.k if choice else k,
        "remedy": fitted and {"path": fitted.path, "digest": fitted.summary["fingerprint"]},
    }


def reads_of(choice: ReductionChoice | None) -> tuple[Source, ...]:
    return (choice.fitted.statistics,) if choice and choice.fitted else ()


def _as_fitted(reduction: object) -> Fitted | None:
    if isinstance(reduction, Fitted):
        return reduction
    if stored := stored_of(reduction):
        return Fitted.of(stored)
    is_name = isinstance(reduction, str) and reduction.strip().lower() in REDUCTIONS
    if is_name or not isinstance(reduction, str | os.PathLike):
        return None
    if (
        isinstance(reduction, str)
        and not set(reduction) & set("./\\")
        and not (reduction and files.exists(absolute(reduction)))
    ):
        return None
    return replace(Fitted.of(with_retries(partial(open_stored, absolute(reduction)))), path=redact(reduction))


def choose(
    reduction: object,
    metric: str | None,
    p: float | None,
    k: int,
    reference: object,
    strength: float | None = None,
    temperature: float | None = None,
) -> tuple[Metric, ReductionChoice | None]:
    """The metric and the reduction that a user's arguments name. A remedy brings its own metric."""
    tuning = {"strength": strength, "temperature": temperature}
    settings = {name: value for name, value in tuning.items() if value is not None}
    if fitted := _as_fitted(reduction):
        known = fitted.summary
        own, own_k = resolve(known["metric"], known["p"]), known["reduction_k"] or defaults.REDUCTION_K
        if (metric, p) != (None, None) and resolve(metric, p) != own:
            raise InputError(f"The remedy was fitted under {own.label}, not {resolve(metric, p).label}.")
        if reference is not None or settings or k not in (defaults.REDUCTION_K, own_k):
            given = "reference" if reference is not None else next(iter(settings), "reduction_k")
            raise InputError(f"The remedy is already fitted, so it takes no {given}.")
        return own, ReductionChoice(
            REDUCTIONS[known["reduction"]], own_k, known["strength"], known["temperature"], fitted
        )
    if (metric, p) == (None, None) and (named := REDUCTIONS.get(str(reduction).strip().lower())):
        metric = named.only_under
    chosen = resolve(metric, p)
    name = requests.checked_reduction(reduction, chosen, reference)
    for setting in settings:
        if name not in (takers := [each.name for each in REDUCTIONS.values() if each.setting == setting]):
            raise InputError(f"{setting} belongs to {' and '.join(takers)}, not to {name}.")
    if strength == 0 and name and not isinstance(REDUCTIONS[name], Whitening):
        raise InputError(f"strength must be finite and above 0 for {name}, where 0 would be plain search.")
    return chosen, ReductionChoice.of(name, k, **settings) if name else None
