"""The tasks and bytes of a probing search on rows like real embeddings, for a dry run."""

from __future__ import annotations

import math

from dhub.engine.budget import Resources
from dhub.engine.probing import sizes
from dhub.engine.probing.forecast import ProbingCost
from dhub.engine.pruning import shuffle
from dhub.engine.simulation import Outcome
from dhub.engine.space import Space

#: The passes that read the input: for the k-means sample, the pilot twice, the samples, the regions, the copy,
#: and the hubs twice.
_INPUT_READS = 8


def _moved(total: float, resources: Resources) -> Outcome:
    """Putting a table of so many bytes in another order."""
    tasks = 2 * math.ceil(max(8 * total / resources.task_bytes, resources.slots))
    return Outcome(tasks, shuffle.bytes_read(total, resources), 2 * total)


def _round(cost: ProbingCost, space: Space, resources: Resources, width: int) -> Outcome:
    work, record = cost.work, sizes.record_bytes(cost.work, space)
    fitted = sizes.RoundSizes.of(work, space, width, resources)
    rows, hosts = (len(fitted.blocks(each.count)) for each in (work.rows, work.columns))
    visits = work.rows.count * min(cost.visits(width), hosts)
    # In its own region, a block's rows meet only the hosts beside them.
    picked = work.rows.count * (1 if width == 1 else hosts)
    lists = work.rows.count * work.cost.kept
    read, written = work.columns.count * record + 2 * lists, 2 * lists
    if sizes.is_sent(picked, visits):
        waves = math.ceil(visits / work.rows.count / sizes.WAVE)
        read += (visits + waves * work.rows.count) * record
        return Outcome((2 + waves) * rows + hosts, read, written + visits * record)
    return Outcome(2 * rows + hosts, read + picked * record, written)


def usual_traffic(cost: ProbingCost, space: Space, resources: Resources) -> Outcome:
    work, record = cost.work, sizes.record_bytes(cost.work, space)
    row_sets = [work.columns] if work.self_join else [work.rows, work.columns]
    stored = sum(each.read_bytes(range(each.count)) for each in row_sets)
    probes = 4 * work.rows.count * max(cost.usual_widths)
    steps = [
        Outcome(_INPUT_READS * resources.slots, _INPUT_READS * stored, 3 * probes),
        *(_moved(each.count * record, resources) for each in row_sets),
        _moved(probes, resources),
        *(_round(cost, space, resources, width) for width in cost.usual_widths),
        _moved(work.rows.count * work.cost.kept, resources),
    ]
    return Outcome(*(sum(getattr(each, name) for each in steps) for name in ("tasks", "bytes_read", "bytes_written")))
