"""Imported by the fork server: numba's first call takes a second, which every forked process is then spared."""

import numpy as np

from dhub.metrics.points import fingerprint

fingerprint(np.ones((2, 2), np.float32))
