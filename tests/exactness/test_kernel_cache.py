"""Kernels that different processes compiled into one cache work side by side."""

import os
import subprocess
import sys

COMPILE = "from dhub.kernels import canonical; canonical.{}"
USE_BOTH = """
import numpy as np, scipy.sparse, dhub
from tests import reference

rng = np.random.default_rng(0)
x = rng.lognormal(size=(200, 90)) * (rng.random((200, 90)) < 0.02)
x[1] = x[3]  # a distance of 0 takes the path on which dense and sparse rows differ
for data in (x, scipy.sparse.csr_array(x)):
    found = dhub.pairwise_distances(data[:3], data[3:], p=0.5).compute()
    np.testing.assert_array_equal(found, reference.distances(x[:3], x[3:], p=0.5))
"""


def test_closures_compiled_by_different_processes_do_not_replace_each_other(tmp_path, pytestconfig):
    environment = os.environ | {"DHUB_CACHE_DIR": str(tmp_path)}
    for program in (COMPILE.format("dense('quarters', 8)"), COMPILE.format("sparse('quarters')"), USE_BOTH):
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
