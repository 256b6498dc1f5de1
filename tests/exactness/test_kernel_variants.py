"""The kernels compile and stay exact for every instruction set that this machine can run."""

import os
import platform
import subprocess
import sys

import pytest

from dhub.kernels.compiler import cpu_has

SSE = "+sse,+sse2,+cx8,+cmov,+64bit"
AVX2 = f"{SSE},+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+bmi,+bmi2"
#: Name: (CPU, features, the feature that the machine needs, the one that gives it other kernels of its own).
VARIANTS = {
    "sse2": ("x86-64", SSE, "sse2", "avx"),
    "avx2": ("haswell", AVX2, "avx2", "avx512f"),
    "avx512 without vnni": (
        "skylake-avx512",
        f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512cd",
        "avx512bw",
        "avx512vnni",
    ),
}


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the variants are x86's")
@pytest.mark.parametrize("variant", VARIANTS)
def test_property_tests_pass(variant):
    name, features, needed, better = VARIANTS[variant]
    if not cpu_has(needed):
        pytest.skip(f"this CPU lacks {needed}")
    if not cpu_has(better):
        pytest.skip("every other test runs on this variant")
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "DHUB_TEST_SHARE": "0.25"}
    searches = "test_dense or one_pass or long_sweeps or test_long_panels or test_screens"
    chosen = f"{searches} or a_sieve or test_grid_sieve or equals_brute_force"
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", os.path.dirname(__file__), "-k", chosen]
    done = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
