"""Give each process a GPU, and move the passes that have a form for it there."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask

from dhub.engine.budget import parse_memory, size
from dhub.engine.costs import Pass
from dhub.engine.runners.tasks import Runner, Task
from dhub.engine.space import Space
from dhub.errors import InputError
from dhub.folds.base import BlockFold
from dhub.folds.search import Nearest
from dhub.gpu import backend
from dhub.gpu.host import host_bytes
from dhub.storage.inputs.computing import current_worker

#: Of what is free on a GPU at the start. The rest covers what PyTorch's allocator keeps back.
_SHARE = 0.8
#: Per pair and per feature of a pair, from a large GPU's data sheet. Like the CPU's figures they only size tasks.
_PAIR_NANOSECONDS, _FEATURE_NANOSECONDS = 5e-4, 4e-6
#: The launches and waits of one meeting.
_MEETING_NANOSECONDS = 5e6
#: A pass that stays on the CPU with more work than this deserves a warning.
_LONG_NANOSECONDS = 6e10

log = logging.getLogger("dhub")


def wants_devices(name: object) -> bool:
    if (plain := str(name or "cpu").strip().lower()) not in ("cpu", "cuda"):
        advice = " To choose a card, set CUDA_VISIBLE_DEVICES." if plain.startswith("cuda:") else ""
        raise InputError(f"device must be cpu or cuda, not {name!r}.{advice}")
    return plain == "cuda"


def _process() -> Hashable:
    """A worker keeps its name when it is restarted."""
    return worker.name if (worker := current_worker()) else None


def _signed(call: Callable[[], Any]) -> tuple[Hashable, Any]:
    return _process(), call()


def _ask_all(runner: Runner, call: Callable[[], Any]) -> dict[Hashable, Any]:
    """Each process's answer. These calls are slow, so they are tasks."""
    asked, answers = set[str](), dict[Hashable, Any]()

    def take(place: str) -> Task | None:
        task = None if place in asked else Task(partial(_signed, call))
        asked.add(place)
        return task

    runner.run(take, lambda _, answer: answers.update([answer]), title="Opening the GPUs")
    return answers


def _describe(places: Mapping[Hashable, int]) -> tuple[str, str, int]:
    return backend.describe(places.get(_process(), 0))


@dataclass(frozen=True)
class DeviceAssignment:
    """Each process's GPU, by its place among those that it sees, and the bytes that it may hold there.

    A worker that joins later takes the first GPU that it sees, and as little of it as any other has.
    """

    places: Mapping[Hashable, int]
    memory: Mapping[Hashable, int]

    def __call__(self, *arguments: Any) -> None:
        process = _process()
        backend.fold_nearest(
            self.places.get(process, 0), self.memory.get(process, min(self.memory.values())), *arguments
        )


class Devices:
    def __init__(self, runner: Runner) -> None:
        """Each process takes the first of its GPUs that has the fewest takers, and checks it."""
        budget = dask.config.get("dhub.card-memory", None)
        most = None if budget is None else parse_memory(budget, "The Dask setting dhub.card-memory")
        seen, takers, places = _ask_all(runner, backend.visible), Counter[str](), {}
        for process, devices in seen.items():
            takers[device := min(devices, key=takers.__getitem__)] += 1
            places[process] = devices.index(device)
        found = _ask_all(runner, partial(_describe, places))
        takers, memory = Counter(device for device, _, _ in found.values()), {}
        for process, (device, _, free) in found.items():
            memory[process] = (int(free * _SHARE) if most is None else min(most, free)) // takers[device]
        self._assignment, self._count, self._told = DeviceAssignment(places, memory), len(takers), set[str]()
        names = Counter({device: name for device, name, _ in found.values()}.values())
        used = ", ".join(f"{count} × {name}" for name, count in names.items())
        log.info("Using %s, with %s for each process.", used, size(min(memory.values())))
        if idle := {device for devices in seen.values() for device in devices} - set(takers):
            log.info("%d more card(s) stay idle. Each worker takes one: see --workers (client=).", len(idle))

    def adopt(self, work: Pass, fold: BlockFold, space: Space, slots: int) -> tuple[Pass, BlockFold]:
        """The pass and its fold as they run on the GPUs, or else as they were."""
        if not isinstance(fold, Nearest):
            self._leave(work, "this pass", work.nanoseconds > _LONG_NANOSECONDS)
            return work, fold
        if obstacle := backend.obstacle(fold.metrics, space.frame, space.sparse, fold.rescaling):
            self._leave(work, obstacle, True)
            return work, fold
        # The host packs nothing, and all its threads wait for the same few GPUs.
        each = (_PAIR_NANOSECONDS + space.width * _FEATURE_NANOSECONDS) * slots / self._count
        panel_cost = replace(
            space.panel_cost("screen", True), pair_nanoseconds=each, meeting_nanoseconds=_MEETING_NANOSECONDS
        )
        row, fixed = host_bytes(fold.ranking.k)
        cost = replace(work.cost, left=row, right=row, fixed=fixed, mirrored=0)
        return replace(work, panel_costs=(panel_cost,), cost=cost), replace(fold, back_end=self._assignment)

    def _leave(self, work: Pass, cause: str, warn: bool) -> None:
        if (line := f"{work.title}: runs on the CPU, as there is no GPU form for {cause}.") not in self._told:
            self._told.add(line)
            log.log(logging.WARNING if warn else logging.INFO, "%s", line)
