"""How little a point's distances differ from one another, which is what lets hubs arise."""

from __future__ import annotations

import numpy as np

from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.folds.moments import Moments

_SAMPLED_POINTS = 64


def concentration(session: Session, space: Space, rows: Data, among: Data, seed: int) -> float | None:
    """The mean of sd / mean over a seeded sample of points."""
    picked = np.sort(np.random.default_rng(seed).choice(rows.n, min(rows.n, _SAMPLED_POINTS), replace=False))
    fold, row_sets = (
        Moments(rows is among, "blocks", space.metric.angular),
        (RowSet(rows.source, picked=picked), RowSet(among.source)),
    )
    mean, deviation = session.run("concentration", "Concentration", fold, space, *row_sets).read("statistics").T
    return float(np.mean(deviation[mean > 0] / mean[mean > 0])) if (mean > 0).any() else None
