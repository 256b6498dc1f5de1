"""How a job runs. Each option here is a keyword of every function and a flag of every command."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dhub.storage.locations import Location

if TYPE_CHECKING:
    from distributed import Client


def _about(kind: str, meaning: str, metavar: str | None = None, *, flag: bool = True) -> dict[str, object]:
    return {"kind": kind, "meaning": meaning, "metavar": metavar, "flag": flag}


@dataclass(frozen=True)
class RunOptions:
    """None of these changes a result."""

    out: Location | None = field(
        default=None,
        metadata=_about(
            "str or path", "Keep the result and its checkpoints at this path or URL. The same run resumes.", "STORE"
        ),
    )
    overwrite: bool = field(
        default=False, metadata=_about("bool", "Replace a different dhub result, or a file that the run is to write.")
    )
    scratch: Location | None = field(
        default=None,
        metadata=_about(
            "str or path", "A folder for working files that all workers see. By default a temporary one.", "FOLDER"
        ),
    )
    memory: str | float | None = field(
        default=None, metadata=_about("str or int", "The budget of each process, as 2GB or in bytes.", "SIZE")
    )
    client: Client | None = field(
        default=None,
        metadata=_about(
            "distributed.Client", "The cluster. By default the current client, or else threads.", flag=False
        ),
    )
    progress: bool | None = field(
        default=None, metadata=_about("bool", "Show a bar. By default one appears on a terminal or in a notebook.")
    )
    device: str | None = field(
        default=None,
        metadata=_about(
            "str", "cpu (the default), or cuda to search on NVIDIA GPUs. The lists are the same.", "cpu|cuda"
        ),
    )
    dry_run: bool = field(
        default=False, metadata=_about("bool", "Compute nothing, and give the plan with an estimated time.")
    )
    #: Whether `memory` bounds the whole process, as for a command, or what the call adds to it.
    whole_process: bool = False
