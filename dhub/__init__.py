"""Exact, out-of-core hubness and distortion audits of high-dimensional data.

The names in `__all__` and `dhub.sklearn` are the public interface. They load on first use, which keeps
`dhub --help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dhub import analyses
from dhub.errors import DhubError, DhubWarning
from dhub.version import __version__

if TYPE_CHECKING:
    from dhub.analyses.audit.analysis import audit
    from dhub.analyses.audit.result import Audit, Remedies
    from dhub.analyses.compare.analysis import compare
    from dhub.analyses.compare.result import Comparison
    from dhub.analyses.diff.analysis import diff
    from dhub.analyses.diff.result import AuditDiff
    from dhub.analyses.distortion.analysis import distortion
    from dhub.analyses.distortion.result import Distortion, DistortionTable
    from dhub.analyses.duplicates.analysis import duplicates
    from dhub.analyses.duplicates.result import Duplicates
    from dhub.analyses.evaluate.analysis import evaluate
    from dhub.analyses.evaluate.difference import EvaluationDiff
    from dhub.analyses.evaluate.result import Evaluation
    from dhub.analyses.fit_remedy.analysis import fit_remedy
    from dhub.analyses.fit_remedy.result import Remedy
    from dhub.analyses.hubness.analysis import hubness
    from dhub.analyses.hubness.result import Hubness, HubnessEstimate
    from dhub.analyses.knn.analysis import knn
    from dhub.analyses.knn.result import NeighborGraph
    from dhub.analyses.recall.analysis import recall
    from dhub.analyses.recall.result import Recall
    from dhub.analyses.select_p.analysis import select_p
    from dhub.analyses.select_p.result import NormSelection
    from dhub.pairwise import pairwise_distances
    from dhub.results.plan import Plan
    from dhub.saved import open_result
    from dhub.storage.inputs import load

__all__ = [
    "Audit",
    "AuditDiff",
    "Comparison",
    "DhubError",
    "DhubWarning",
    "Distortion",
    "DistortionTable",
    "Duplicates",
    "Evaluation",
    "EvaluationDiff",
    "Hubness",
    "HubnessEstimate",
    "NeighborGraph",
    "NormSelection",
    "Plan",
    "Recall",
    "Remedies",
    "Remedy",
    "__version__",
    "audit",
    "compare",
    "diff",
    "distortion",
    "duplicates",
    "evaluate",
    "fit_remedy",
    "hubness",
    "knn",
    "load",
    "open_result",
    "pairwise_distances",
    "recall",
    "select_p",
]

_OUTSIDE_ANALYSES = {
    "EvaluationDiff": "analyses.evaluate.difference",
    "load": "storage.inputs",
    "open_result": "saved",
    "pairwise_distances": "pairwise",
    "Plan": "results.plan",
}


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return import_module("dhub.sklearn")
    if name in _OUTSIDE_ANALYSES:
        return getattr(import_module(f"dhub.{_OUTSIDE_ANALYSES[name]}"), name)
    if name in analyses.names():
        return getattr(import_module(f"dhub.analyses.{name}.analysis"), name)
    for each in analyses.names() if name in __all__ else ():
        if found := getattr(import_module(f"dhub.analyses.{each}.result"), name, None):
            return found
    raise AttributeError(f"module 'dhub' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
