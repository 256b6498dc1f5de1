"""Speed and memory, as ratios to a peer in the same run. Run each as `python -m benchmarks.NAME`."""

import os

# Inherited settings would hold the peers' BLAS below its best kernel. They must go before NumPy loads.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
