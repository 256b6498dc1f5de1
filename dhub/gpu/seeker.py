"""One side of a sweep on the card: each row's limit, and the pairs that may still enter its list."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhub.gpu import kernels, launch
from dhub.gpu.card import Card
from dhub.gpu.rows import Rows
from dhub.gpu.side import MOST_SHORTLISTED, Shortlist, Side

#: Values past this may overflow in one arithmetic and not in another.
_HUGE = 1e300


class Pairs(NamedTuple):
    """Pairs with bounds on their values."""

    rows: Tensor
    columns: Tensor
    low: Tensor
    high: Tensor

    def at(self, places: Any) -> Pairs:
        return Pairs(*(field[places] for field in self))


class Seeker:
    """`side` is the host's half. One without lists is only sought."""

    def __init__(self, card: Card, rows: Rows, side: Side) -> None:
        self.rows, self.side, keys, lists = rows, side, rows.keys, side.lists
        #: None for the distance itself. A rescaling without a rule never gets here.
        self._rule = side.rescaling.device_rule if side.rescaling else None
        self._statistics: Any = card.upload(side.statistics, rows.order) if self._rule else None
        #: The pairs that a row needs: none, or as many as its list holds and one more if it can meet itself.
        self.wanted = lists.ranking.k + lists.ranking.skip_self if lists else 0
        self._limits = card.upload(side.limits(rows.order))
        self._waiting: list[Pairs] = []
        self.form = kernels.LINE if self._rule else kernels.CAP
        if self._rule and keys.rooted and not self._rule.squared:
            self.form = kernels.ROOT_LINE

    @property
    def waiting(self) -> int:
        return sum(len(pairs.rows) for pairs in self._waiting)

    @property
    def places(self) -> int:
        return self.wanted * self.rows.count

    @property
    def is_crowded(self) -> bool:
        return self.waiting > MOST_SHORTLISTED * self.places

    def terms(self, precision: torch.dtype) -> Tensor:
        """Six numbers a row, as the screen reads them. Every rounding and clipping lets more pairs through."""
        rows, kind = self.rows, torch.finfo(precision)
        if rule := self._rule:
            unit = rows.keys.gain**2 if rule.squared else rows.keys.gain
            parts = *rule.query_terms(self._limits, self._statistics, unit), *rule.corpus_terms(self._statistics, unit)
        else:
            cap = self._limits * rows.keys.gain
            parts = cap.square() if rows.keys.rooted else cap, 0.0, math.inf, 1.0
        cap, gain, shift, spread = (each + torch.zeros_like(self._limits) for each in parts)
        tame = (spread > 64 * kind.tiny) & (spread < kind.max / 2**16)
        reach = torch.stack([cap, gain, torch.where(tame, shift, math.inf)]).clamp(min=-kind.max / 2**8)
        reach += reach.abs() * (8 * kind.eps + 2.0**-46) + 64 * kind.tiny
        reach = torch.where(reach.isnan(), math.inf, reach)
        if not self.wanted:
            reach[0] = -math.inf
        return launch.terms(torch.vstack([rows.terms[precision], reach, torch.where(tame, spread, 1.0)]), precision)

    def consider(self, pairs: Pairs, others: Seeker) -> int:
        """Keep those of `pairs`, which come with bounds on distances, that may be within their rows' limits."""
        if not self.wanted:
            return 0
        if self._rule:
            both = self._statistics[pairs.rows], others._statistics[pairs.columns]
            low, high = self._rule.value(pairs.low, *both, -1), self._rule.value(pairs.high, *both, 1)
            low, high = low.nan_to_num(-math.inf, _HUGE, -math.inf), torch.where(high < _HUGE, high, math.inf)
            pairs = pairs._replace(low=low.clamp(max=_HUGE), high=high)
        self._waiting.append(self._within_limits(pairs))
        return len(self._waiting[-1].rows)

    def _within_limits(self, pairs: Pairs) -> Pairs:
        return pairs.at((pairs.low <= self._limits[pairs.rows]).nonzero()[:, 0])

    def narrow(self) -> None:
        """Lower each limit to the upper bound of the last pair that its list has room for."""
        if not self.waiting:
            self._waiting = []
            return
        pairs, self._waiting = Pairs(*map(torch.cat, zip(*self._waiting, strict=True))), []
        order = pairs.high.argsort()
        pairs = pairs.at(order[pairs.rows[order].int().argsort(stable=True)])
        edges = torch.searchsorted(pairs.rows, torch.arange(self.rows.count + 1, device=order.device))
        last = edges[:-1] + (self.wanted - 1)
        bounds = torch.where(last < edges[1:], pairs.high[last.clamp(max=len(order) - 1)], math.inf)
        self._limits = torch.minimum(self._limits, bounds)
        self._waiting = [self._within_limits(pairs)]

    def release(self, others: Seeker) -> Shortlist:
        """After `narrow`, move waiting pairs to the host: all of them, unless the seeker `is_crowded`."""
        if not self._waiting:
            return Shortlist(*np.empty((2, 0), np.int64), *np.empty((2, 0)))
        pairs, most = self._waiting.pop(), MOST_SHORTLISTED * self.places
        self._waiting = [pairs.at(slice(most, None))] * (len(pairs.rows) > most)
        rows, columns, low, high = (field[:most].cpu().numpy() for field in pairs)
        return Shortlist(self.rows.order[rows], others.rows.order[columns], low, high)
