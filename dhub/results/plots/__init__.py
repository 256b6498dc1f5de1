"""The figures of each result, for `.plot()` and for the report. Importing this needs the `report` extra."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dhub.extras import require

require("matplotlib", "report", "A plot")

from dhub.results.plots import choices, distortion, graph, hubness  # noqa: E402
from dhub.results.plots.panel import Panel, figure  # noqa: E402

if TYPE_CHECKING:
    from dhub.results.audit import Audit
    from dhub.results.base import Result

__all__ = ["Panel", "figure", "panels"]


def _audit(audit: Audit) -> list[Panel]:
    return [panel for part in (audit.hubness, audit.remedies, audit.distortion) if part for panel in panels(part)]


# By name, so that this package does not import the classes that call it.
_PANELS: dict[str, Callable[[Any], list[Panel]]] = {
    "Audit": _audit,
    "Comparison": choices.comparison,
    "Distortion": distortion.single,
    "DistortionTable": distortion.several,
    "Hubness": hubness.measured,
    "HubnessEstimate": hubness.estimated,
    "NeighborGraph": graph.distances,
    "NormSelection": choices.norms,
    "Remedies": choices.remedies,
}


def panels(result: Result) -> list[Panel]:
    return _PANELS[type(result).__name__](result)
