"""How many rows a round's tasks hold, and how its visitors reach them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.engine import plan
from dhub.engine.budget import Resources
from dhub.engine.costs import Pass
from dhub.engine.grid import Blocks
from dhub.engine.pruning.ordering import RECORD_BYTES
from dhub.engine.space import Space
from dhub.kernels import tiles
from dhub.storage.checkpoints import Field

#: Of a task's memory, what a panel of visitors may take, and what the neighbours may that wait to be saved.
_VISITOR_SHARE, _FOUND_SHARE = 1 / 6, 1 / 12
#: Longer panels of visitors leave the CPU's cache, and shorter ones than the least are all overhead.
_LEAST_ROWS, _MOST_VISITORS = 64, 16384
#: The probes of so many panels are read at a time.
PANELS_PER_READ = 4
#: A row's norms and error terms with their temporaries.
_TERM_BYTES = 400
#: Sending a visitor through storage costs as much as reading this many rows does.
_SENDING = 5
#: The visitors that wait in storage at a time, as a multiple of the rows.
WAVE = 2


def record_bytes(work: Pass, space: Space) -> float:
    return space.width * space.dtype.itemsize + work.columns.extra_bytes + RECORD_BYTES


@dataclass(frozen=True)
class RoundSizes:
    #: With only as many threads as fit.
    resources: Resources
    #: The rows of a panel.
    hosts: int
    visitors: int
    #: The bytes of neighbours from which a task saves what it has found.
    found_bytes: int

    @classmethod
    def of(cls, work: Pass, space: Space, width: int, resources: Resources) -> RoundSizes:
        """`work` is the search as a plain pass, and `width` the number of a row's probes."""
        cost, record = work.cost, record_bytes(work, space)
        operand = space.width * np.dtype(tiles.INTEGER or np.float32).itemsize
        # Records are read in pieces, joined, and copied without their repeats.
        host = max(3 * record, record + 2 * operand + _TERM_BYTES + cost.right + cost.mirrored + cost.kept)
        visitor = 3 * record + operand + _TERM_BYTES + cost.left + 3 * cost.kept + 16 * PANELS_PER_READ * (width + 2)
        fixed = cost.fixed + Field.read_overhead + 4 * _LEAST_ROWS * host
        resources = plan.with_room_for(resources, fixed + _LEAST_ROWS * visitor / _VISITOR_SHARE, "a round of probes")
        free = resources.task_bytes - fixed
        visitors = int(min(free * _VISITOR_SHARE / visitor, _MOST_VISITORS))
        hosts = int((free * (1 - _FOUND_SHARE) - visitors * visitor) / host)
        # What was found is joined, and copied on its way to storage.
        return cls(resources, hosts, visitors, int(free * _FOUND_SHARE / 4))

    def blocks(self, count: int) -> Blocks:
        """As few as give each slot a task, since a visitor is loaded once for each block that it probes."""
        slots = self.resources.slots
        return plan.split(count, max(count / self.hosts, min(slots, count / _LEAST_ROWS), 1), slots)


def is_sent(reads: float, visits: float) -> bool:
    """Whether to copy each block's visitors to storage for it. Otherwise it picks them from all the rows it `reads`."""
    return reads > (_SENDING + 1 / WAVE) * visits
