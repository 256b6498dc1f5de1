"""One side of a sweep on the GPU: each row's threshold, and the pairs that may still enter its list."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhub.gpu import kernels, launch
from dhub.gpu.device import Device
from dhub.gpu.host import MOST_SHORTLISTED, HostLists, Shortlist
from dhub.gpu.rows import DeviceRows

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


class DeviceTopK:
    """`host` is the host's half. One without lists is only sought."""

    def __init__(self, device: Device, rows: DeviceRows, host: HostLists) -> None:
        self.rows, self.host, keys, lists = rows, host, rows.keys, host.lists
        #: None for the distance itself. A rescaling without a rule never gets here.
        self._rule = host.rescaling.device_rule if host.rescaling else None
        self._statistics: Any = device.upload(host.statistics, rows.order) if self._rule else None
        #: The pairs that a row needs: none, or as many as its list holds and one more if it can meet itself.
        self.wanted = lists.ranking.k + lists.ranking.own_entries if lists else 0
        self._thresholds = device.upload(host.thresholds(rows.order))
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
            parts = (
                *rule.query_terms(self._thresholds, self._statistics, unit),
                *rule.corpus_terms(self._statistics, unit),
            )
        else:
            cap = self._thresholds * rows.keys.gain
            parts = cap.square() if rows.keys.rooted else cap, 0.0, math.inf, 1.0
        cap, gain, shift, spread = (each + torch.zeros_like(self._thresholds) for each in parts)
        tame = (spread > 64 * kind.tiny) & (spread < kind.max / 2**16)
        reach = torch.stack([cap, gain, torch.where(tame, shift, math.inf)]).clamp(min=-kind.max / 2**8)
        reach += reach.abs() * (8 * kind.eps + 2.0**-46) + 64 * kind.tiny
        reach = torch.where(reach.isnan(), math.inf, reach)
        if not self.wanted:
            reach[0] = -math.inf
        return launch.terms(torch.vstack([rows.terms[precision], reach, torch.where(tame, spread, 1.0)]), precision)

    def consider(self, pairs: Pairs, others: DeviceTopK) -> int:
        """Keep those of `pairs`, which come with bounds on distances, that may be within their rows' thresholds."""
        if not self.wanted:
            return 0
        if self._rule:
            both = self._statistics[pairs.rows], others._statistics[pairs.columns]
            low, high = self._rule.value(pairs.low, *both, -1), self._rule.value(pairs.high, *both, 1)
            low, high = low.nan_to_num(-math.inf, _HUGE, -math.inf), torch.where(high < _HUGE, high, math.inf)
            pairs = pairs._replace(low=low.clamp(max=_HUGE), high=high)
        self._waiting.append(self._within_thresholds(pairs))
        return len(self._waiting[-1].rows)

    def _within_thresholds(self, pairs: Pairs) -> Pairs:
        return pairs.at((pairs.low <= self._thresholds[pairs.rows]).nonzero()[:, 0])

    def narrow(self) -> None:
        """Lower each threshold to the upper bound of the last pair that its list has room for."""
        if not self.waiting:
            self._waiting = []
            return
        pairs, self._waiting = Pairs(*map(torch.cat, zip(*self._waiting, strict=True))), []
        order = pairs.high.argsort()
        pairs = pairs.at(order[pairs.rows[order].int().argsort(stable=True)])
        edges = torch.searchsorted(pairs.rows, torch.arange(self.rows.count + 1, device=order.device))
        last = edges[:-1] + (self.wanted - 1)
        bounds = torch.where(last < edges[1:], pairs.high[last.clamp(max=len(order) - 1)], math.inf)
        self._thresholds = torch.minimum(self._thresholds, bounds)
        self._waiting = [self._within_thresholds(pairs)]

    def release(self, others: DeviceTopK) -> Shortlist:
        """After `narrow`, move waiting pairs to the host: all of them, unless the top-k state `is_crowded`."""
        if not self._waiting:
            return Shortlist(*np.empty((2, 0), np.int64), *np.empty((2, 0)))
        pairs, most = self._waiting.pop(), MOST_SHORTLISTED * self.places
        self._waiting = [pairs.at(slice(most, None))] if len(pairs.rows) > most else []
        rows, columns, low, high = (field[:most].cpu().numpy() for field in pairs)
        return Shortlist(self.rows.order[rows], others.rows.order[columns], low, high)
