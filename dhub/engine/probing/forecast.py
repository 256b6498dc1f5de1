"""What probing would cost beside the exact search, in nanoseconds of one core.

The lists depend on these figures, so the figures depend on nothing but the job: not on the machine or the budget.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dhub.engine.costs import Pass
from dhub.engine.probing import means

#: The share of the exact search's time that probing must get under.
WORTH_IT = 0.75
#: The rows whose exact lists the pilot finds, and the most regions that a row probes in a round over neighbours.
PILOT_ROWS, NEIGHBOUR_PROBES = 256, 32
#: What such a round usually leaves of the missing neighbours, if those are few.
_LEFT_BY_NEIGHBOURS = 0.35
#: The probes that real embeddings need for a recall of 0.95. Halving what is missed takes four times as many.
_USUAL_PROBES = 12


def missed_after_neighbours(missed: np.ndarray) -> np.ndarray:
    """The share of the neighbours that is still missing after a round over the neighbours' neighbours."""
    return missed * (_LEFT_BY_NEIGHBOURS + (1 - _LEFT_BY_NEIGHBOURS) * missed)


@dataclass(frozen=True)
class ProbingCost:
    #: The search as a plain pass.
    work: Pass
    features: float
    k: int
    min_recall: float

    @property
    def centres(self) -> int:
        """Finding a row's regions then costs about as much as meeting their rows does."""
        rows, columns = self.work.rows.count, self.work.columns.count
        balanced = 5 * math.sqrt(columns if self.work.self_join else rows * columns / (rows + columns))
        return max(int(min(balanced, columns / max(2 * self.k, means.ROWS_PER_CENTRE))), 1)

    @property
    def hubs(self) -> int:
        """The most listed rows that every row meets at the end."""
        return self.centres // 4 + 1

    @property
    def sample(self) -> int:
        """The rows of each sample: enough that its margin is about a fifth of the share that may be missed."""
        missed = 1 - self.min_recall
        return math.ceil(min(max(450 / math.sqrt(missed), 40 / missed), self.work.rows.count // 3))

    @property
    def _pair(self) -> float:
        return self.work.panel_costs[0].pair_nanoseconds

    @property
    def _load(self) -> float:
        return self.work.panel_costs[0].load_nanoseconds

    @property
    def _entry(self) -> float:
        """Deciding a neighbour, and putting it in its list."""
        return 100 + self.features

    @property
    def _all_rows(self) -> int:
        return self.work.rows.count + (0 if self.work.self_join else self.work.columns.count)

    @property
    def exact(self) -> float:
        return self.work.nanoseconds + self.work.rows.count * self.k * 2 * self._entry

    def exact_in_regions(self, share: float) -> float:
        """If bounds leave each row only this share of the corpus."""
        return self.routing(1) + self._all_rows * 3 * self._load + self.round(1, share * self.work.columns.count)

    @property
    def start(self) -> float:
        """The centres, the samples, the ordered copy, the round in which a row meets its own region, and the hubs."""
        placing = means.ITERATIONS * means.ROWS_PER_CENTRE * self.centres**2 * self._pair
        sampling = self.work.columns.count * (3 * self._load + (PILOT_ROWS + 2 * self.sample) * self._pair)
        hubs = self.work.rows.count * (self._load + self.hubs * self._pair)
        return placing + sampling + hubs + self._all_rows * 3 * self._load + self.round(1, self.region_rows)

    @property
    def region_rows(self) -> float:
        return self.work.columns.count / self.centres

    def routing(self, width: int) -> float:
        """Finding each row's nearest centres."""
        return self._all_rows * (self._load + self.centres * self._pair) + self.work.rows.count * width * self._entry

    @staticmethod
    def visits(width: float) -> float:
        """The blocks that so many probes of a row usually lie in, where blocks are many."""
        return min(width, 2 * math.sqrt(width))

    def round(self, width: int, pairs: float) -> float:
        """Each row probes `width` regions, which hold `pairs` rows together."""
        each = 2 * self.visits(width) * self._load + pairs * self._pair + self.k * self._entry
        return self.work.rows.count * each + self.work.columns.count * self._load

    @property
    def neighbour_round(self) -> float:
        return self.round(NEIGHBOUR_PROBES // 2, NEIGHBOUR_PROBES // 2 * self.region_rows)

    def total(self, width: int, pairs: float | None = None) -> float:
        """With one round over the nearest centres."""
        return self.start + self.routing(width) + self.round(width, pairs or width * self.region_rows)

    @property
    def could_pay(self) -> bool:
        """On the best of data."""
        return self.sample > 1 and self.total(2) < WORTH_IT * self.exact

    @property
    def usual_widths(self) -> list[int]:
        """The probes of each round on real embeddings, for a forecast that has not seen the rows."""
        width = _USUAL_PROBES * (0.05 / (1 - self.min_recall)) ** 2
        if not self.work.self_join:
            width *= 8
        elif width > 4 * _USUAL_PROBES:
            return [1, min(math.ceil(width / 4), self.centres), NEIGHBOUR_PROBES // 2]
        return [1, min(math.ceil(2 * width), self.centres)]

    @property
    def usually_pays(self) -> bool:
        return self.could_pay and self.usual < WORTH_IT * self.exact

    @property
    def usual(self) -> float:
        _, width, *later = self.usual_widths
        return self.total(width) + len(later) * self.neighbour_round
