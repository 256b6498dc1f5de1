"""Give each process a card, and move the passes that have a form for it there."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Mapping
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
from dhub.gpu import device
from dhub.gpu.side import host_bytes
from dhub.storage.inputs.computing import current_worker

#: Of what is free on a card at the start. The rest covers what PyTorch's allocator keeps back.
_SHARE = 0.8
#: Per pair and per feature of a pair, from a large card's data sheet. Like the CPU's figures they only size tasks.
_PAIR_NANOSECONDS, _FEATURE_NANOSECONDS = 5e-4, 4e-6
#: The launches and waits of one meeting.
_MEETING_NANOSECONDS = 5e6
#: A pass that stays on the CPU with more work than this deserves a warning.
_LONG_NANOSECONDS = 6e10

log = logging.getLogger("dhub")


def wants_cards(name: object) -> bool:
    if (plain := str(name or "cpu").strip().lower()) not in ("cpu", "cuda"):
        advice = " To choose a card, set CUDA_VISIBLE_DEVICES." * plain.startswith("cuda:")
        raise InputError(f"device must be cpu or cuda, not {name!r}.{advice}")
    return plain == "cuda"


def _process() -> Any:
    """A worker keeps its name when it is restarted."""
    return worker.name if (worker := current_worker()) else None


def _signed(call: Callable[[], Any]) -> tuple[Any, Any]:
    return _process(), call()


def _ask_all(runner: Runner, call: Callable[[], Any]) -> dict[Any, Any]:
    """Each process's answer. These calls are slow, so they are tasks."""
    asked, answers = set[str](), dict[Any, Any]()

    def take(place: str) -> Task | None:
        task = None if place in asked else Task(partial(_signed, call))
        asked.add(place)
        return task

    runner.run(take, lambda _, answer: answers.update([answer]), title="Opening the GPUs")
    return answers


def _describe(places: Mapping[Any, int]) -> tuple[str, str, int]:
    return device.describe(places.get(_process(), 0))


@dataclass(frozen=True)
class Seats:
    """Each process's card, by its place among those that it sees, and the bytes that it may hold there.

    A worker that joins later takes the first card that it sees, and as little of it as any other has.
    """

    places: Mapping[Any, int]
    memory: Mapping[Any, int]

    def __call__(self, *arguments: Any) -> None:
        process = _process()
        device.fold_nearest(
            self.places.get(process, 0), self.memory.get(process, min(self.memory.values())), *arguments
        )


class Cards:
    def __init__(self, runner: Runner) -> None:
        """Each process takes the first of its cards that has the fewest takers, and checks it."""
        budget = dask.config.get("dhub.card-memory", None)
        most = None if budget is None else parse_memory(budget, "The Dask setting dhub.card-memory")
        seen, takers, places = _ask_all(runner, device.visible), Counter[str](), {}
        for process, cards in seen.items():
            takers[card := min(cards, key=takers.__getitem__)] += 1
            places[process] = cards.index(card)
        found = _ask_all(runner, partial(_describe, places))
        takers, memory = Counter(card for card, _, _ in found.values()), {}
        for process, (card, _, free) in found.items():
            memory[process] = (int(free * _SHARE) if most is None else min(most, free)) // takers[card]
        self._seats, self._count, self._told = Seats(places, memory), len(takers), set[str]()
        names = Counter({card: name for card, name, _ in found.values()}.values())
        used = ", ".join(f"{count} × {name}" for name, count in names.items())
        log.info("Using %s, with %s for each process.", used, size(min(memory.values())))
        if idle := {card for cards in seen.values() for card in cards} - set(takers):
            log.info("%d more card(s) stay idle. Each worker takes one: see --workers (client=).", len(idle))

    def adopt(self, work: Pass, fold: BlockFold, space: Space, slots: int) -> tuple[Pass, BlockFold]:
        """The pass and its fold as they run on the cards, or else as they were."""
        if not isinstance(fold, Nearest):
            self._leave(work, "this pass", work.nanoseconds > _LONG_NANOSECONDS)
            return work, fold
        if obstacle := device.obstacle(fold.metrics, space.frame, space.sparse, fold.rescaling):
            self._leave(work, obstacle, True)
            return work, fold
        # The host packs nothing, and all its threads wait for the same few cards.
        each = (_PAIR_NANOSECONDS + space.width * _FEATURE_NANOSECONDS) * slots / self._count
        holding = replace(
            space.holding("screen", True), pair_nanoseconds=each, meeting_nanoseconds=_MEETING_NANOSECONDS
        )
        row, fixed = host_bytes(fold.ranking.k)
        needs = replace(work.needs, left=row, right=row, fixed=fixed, mirrored=0)
        return replace(work, holdings=(holding,), needs=needs), replace(fold, back_end=self._seats)

    def _leave(self, work: Pass, cause: str, warn: bool) -> None:
        if (line := f"{work.title}: runs on the CPU, as there is no GPU form for {cause}.") not in self._told:
            self._told.add(line)
            log.log(logging.WARNING if warn else logging.INFO, "%s", line)
