"""Tile sizes, and the kernels as functions of tensors."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from dhub.gpu import kernels

#: With TRITON_INTERPRET=1, Triton runs the kernels on the CPU, slowly, and CPU tensors stand in for a GPU's.
INTERPRETED = not isinstance(kernels.screen, triton.JITFunction)
#: Halves are padded to a multiple of this many features.
DEPTH_STEP = 64

PACK = {"ROWS": 4, "FEATURES": 128, "num_warps": 4}
MEASURE = {"PAIRS": 8, "FEATURES": 128, "num_warps": 4}
#: The screens by the type that they sum in, the fastest first. Two programs of the first fit on a multiprocessor of an
#: A100 or H100, so that one multiplies while the other compares.
SCREEN = {
    torch.float32: {"TILE": 128, "FEATURES": 64, "num_warps": 8, "num_stages": 3, "maxnreg": 128},
    torch.float64: {"TILE": 64, "FEATURES": 16, "num_warps": 4, "num_stages": 3},
}
#: The interpreter pays for each program, whatever its size.
_FEWER_PROGRAMS = {"ROWS": 256, "PAIRS": 1024} if INTERPRETED else {}
#: Launches only queue work, and neither Triton's first compilation nor its interpreter may run in two threads.
_launching = threading.Lock()


class LaunchError(Exception):
    """Triton could not build, load or start a kernel. It has no one type for that."""


def _launch(kernel: Any, programs: int, *arguments: Any, **sizes: Any) -> None:
    try:
        with _launching:
            # The bounds hold with and without fused multiply-adds.
            kernel[(programs,)](*arguments, **sizes, enable_fp_fusion=True)
    except Exception as error:
        raise LaunchError(f"Triton could not run a kernel: {error}") from error


class Operand(NamedTuple):
    """Rows on the GPU, which stand for values × factors."""

    values: Tensor
    factors: Tensor
    centre: Tensor


def _sized(sizes: dict[str, int]) -> dict[str, int]:
    return {name: _FEWER_PROGRAMS.get(name, size) for name, size in sizes.items()}


def pack(rows: Operand) -> tuple[Tensor, Tensor]:
    """The halves and the sums that `kernels.pack` describes."""
    (count, width), sizes = rows.values.shape, _sized(PACK)
    depth = width + -width % DEPTH_STEP
    halves, sums = rows.values.new_empty((count, depth), dtype=torch.float16), rows.factors.new_empty((count, 4))
    _launch(kernels.pack, triton.cdiv(count, sizes["ROWS"]), *rows, halves, sums, count, width, depth, **sizes)
    return halves, sums


def terms(lines: Tensor, precision: torch.dtype) -> Tensor:
    """One side's six lines of terms as the screen that sums in `precision` reads them."""
    tile = SCREEN[precision]["TILE"]
    return torch.nn.functional.pad(lines.to(precision), (0, tile + -lines.shape[1] % tile), value=1.0)


def screen(
    left: Operand, right: Operand, sides: Sequence[Tensor], rows: range, columns: range, form: Any, triangle: bool
) -> Tensor:
    """A line of 32-bit words for each of `rows`. A `triangle` leaves out the pairs whose column exceeds their row."""
    sizes = SCREEN[sides[0].dtype]
    bits = left.values.new_empty((len(rows), triton.cdiv(len(columns), 32)), dtype=torch.int32)
    tiles = triton.cdiv(len(rows), sizes["TILE"]) * triton.cdiv(len(columns), sizes["TILE"])
    tensors = left.values, right.values, left.factors, right.factors, *sides, left.centre, bits
    place = rows.start, len(rows), columns.start, len(columns), 0 if triangle else -columns.stop
    pitches = (side.shape[1] for side in sides)
    _launch(kernels.screen, tiles, *tensors, *pitches, *place, left.values.shape[1], FORM=form.value, **sizes)
    return bits


def measure(left: Operand, right: Operand, rows: Tensor, columns: Tensor, product: bool) -> Tensor:
    sizes, keys = _sized(MEASURE), left.factors.new_empty(len(rows))
    tensors = left.values, right.values, left.factors, right.factors, rows, columns, keys
    programs = triton.cdiv(len(rows), sizes["PAIRS"])
    _launch(kernels.measure, programs, *tensors, len(rows), left.values.shape[1], PRODUCT=product, **sizes)
    return keys
