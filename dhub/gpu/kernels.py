"""The three Triton kernels: round a panel, screen a rectangle of pairs, and measure the survivors.

Row i stands for the vector `rows[i] * factors[i]` throughout. Sizes are left unspecialised, so that each kernel
compiles once for all panels.
"""
# mypy: ignore-errors

import triton
import triton.language as tl

#: How a row's terms bound the keys that it wants: by its cap alone, or by a line in the other row's terms,
#: which gives either a key or the root of one.
CAP, LINE, ROOT_LINE = (tl.constexpr(at) for at in range(3))
#: Row tiles that share their column tiles while those are in the L2 cache.
_BAND = tl.constexpr(8)


@triton.jit
def _centred(rows, factors, centre, i, f, width):
    """Features f of rows i, less the centre, in float64. Features past the width are 0."""
    values = tl.load(rows + i * width + f, f < width, 0).to(tl.float64)
    return values * tl.load(factors + i) - tl.load(centre + f, f < width, 0)


@triton.jit(do_not_specialize=["count"])
def pack(rows, factors, centre, halves, sums, count, width, depth, ROWS: tl.constexpr, FEATURES: tl.constexpr):
    """Round each centred row w to step × halves. `sums` gets its step, |w|², |w − step × halves|² and w·centre."""
    at = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    i, largest = tl.minimum(at, count - 1)[:, None], tl.zeros((ROWS, FEATURES), tl.float64)
    for start in range(0, depth, FEATURES):
        w = _centred(rows, factors, centre, i, start + tl.arange(0, FEATURES)[None, :], width)
        largest = tl.maximum(largest, tl.abs(w))
    step = tl.maximum(tl.max(largest, 1) * 2.0**-14, 2.0**-60).to(tl.float32).to(tl.float64)
    inverse = (1 / step)[:, None]
    squares, lost, along = tl.zeros_like(largest), tl.zeros_like(largest), tl.zeros_like(largest)
    for start in range(0, depth, FEATURES):
        f = start + tl.arange(0, FEATURES)[None, :]
        w = _centred(rows, factors, centre, i, f, width)
        # Subnormal values become 0 here, so that it does not matter what the tensor cores do with them.
        rounded = tl.where(tl.abs(w * inverse) < 2.0**-14, 0, w * inverse).to(tl.float32).to(tl.float16)
        tl.store(halves + i * depth + f, rounded, (at < count)[:, None] & (f < depth))
        rest = w - rounded.to(tl.float32).to(tl.float64) * step[:, None]
        squares += w * w
        lost += rest * rest
        along += w * tl.load(centre + f, f < width, 0)
    tl.store(sums + 4 * at, step, at < count)
    tl.store(sums + 4 * at + 1, tl.sum(squares, 1), at < count)
    tl.store(sums + 4 * at + 2, tl.sum(lost, 1), at < count)
    tl.store(sums + 4 * at + 3, tl.sum(along, 1), at < count)


@triton.jit
def _reach(queries, query_pitch, corpus, corpus_pitch, FORM: tl.constexpr):
    """The largest key that my row wants from theirs."""
    reach = tl.load(queries + 2 * query_pitch)
    if FORM != CAP:
        gain, spread = tl.load(queries + 3 * query_pitch), tl.load(corpus + 5 * corpus_pitch)
        reach = tl.minimum(reach, tl.load(corpus + 4 * corpus_pitch) + gain * spread)
    return reach


@triton.jit(do_not_specialize=["first_row", "rows", "columns", "least_gap"])
def screen(
    left,
    right,
    left_factors,
    right_factors,
    left_terms,
    right_terms,
    centre,
    bits,
    left_pitch,
    right_pitch,
    first_row,
    rows,
    first_column,
    columns,
    least_gap,
    width,
    FORM: tl.constexpr,
    TILE: tl.constexpr,
    FEATURES: tl.constexpr,
):
    """One bit per pair of a rectangle: whether its key may be within the reach of either row.

    The sides are the halves of `pack`, or else the stored rows, which are multiplied in float64.
    Only pairs whose row less their column is at least `least_gap` count.
    The terms are six lines, a pitch apart and padded by a tile: offset, step, cap, gain, shift and spread.
    """
    across = tl.cdiv(columns, TILE)
    top = tl.program_id(0) // (_BAND * across) * _BAND
    height, place = tl.minimum(tl.cdiv(rows, TILE) - top, _BAND), tl.program_id(0) % (_BAND * across)
    row, column = (top + place % height) * TILE, place // height * TILE
    # Rows past the edge repeat the last one, which spares every load a mask.
    i = (first_row + tl.minimum(row + tl.arange(0, TILE), rows - 1)).to(tl.int64)
    j = (first_column + tl.minimum(column + tl.arange(0, TILE), columns - 1)).to(tl.int64)
    counts = first_row + row + TILE - 1 - first_column - column >= least_gap
    f, product = tl.arange(0, FEATURES), tl.zeros((TILE, TILE), left_terms.dtype.element_ty)
    for start in range(0, tl.where(counts, width, 0), FEATURES):
        if left.dtype.element_ty == tl.float16:
            a = tl.load(left + i[:, None] * width + f[None, :] + start)
            b = tl.load(right + j[None, :] * width + f[:, None] + start)
        else:
            a = _centred(left, left_factors, centre, i[:, None], start + f[None, :], width)
            b = _centred(right, right_factors, centre, j[None, :], start + f[:, None], width)
        product = tl.dot(a, b, product, input_precision="ieee", out_dtype=product.dtype)

    x = left_terms + first_row + row + tl.arange(0, TILE)[:, None]
    y = right_terms + first_column + column + tl.arange(0, TILE)[None, :]
    key = (tl.load(x) + tl.load(y)) - (2 * tl.load(x + left_pitch) * tl.load(y + right_pitch)) * product
    reach = tl.maximum(_reach(x, left_pitch, y, right_pitch, FORM), _reach(y, right_pitch, x, left_pitch, FORM))
    if FORM == ROOT_LINE:
        reach *= tl.abs(reach)
    flags = tl.where(key > reach, 0, 1 << (tl.arange(0, TILE) % 32)[None, :])
    words = tl.sum(tl.reshape(flags, (TILE, TILE // 32, 32)), 2)

    down, word = (row + tl.arange(0, TILE))[:, None], (column // 32 + tl.arange(0, TILE // 32))[None, :]
    valid = tl.minimum(columns, first_row + down - first_column - least_gap + 1) - 32 * word
    words &= tl.where(valid >= 32, -1, (1 << tl.minimum(tl.maximum(valid, 0), 31)) - 1)
    tl.store(bits + down.to(tl.int64) * tl.cdiv(columns, 32) + word, words, (down < rows) & (32 * word < columns))


@triton.jit(do_not_specialize=["count"])
def measure(
    left,
    right,
    left_factors,
    right_factors,
    rows,
    columns,
    out,
    count,
    width,
    PRODUCT: tl.constexpr,
    PAIRS: tl.constexpr,
    FEATURES: tl.constexpr,
):
    """The float64 keys of listed pairs, from their own rows, summed in any order."""
    at = tl.program_id(0) * PAIRS + tl.arange(0, PAIRS)
    i, j = tl.load(rows + at, at < count, 0)[:, None], tl.load(columns + at, at < count, 0)[:, None]
    x_factor, y_factor = tl.load(left_factors + i), tl.load(right_factors + j)
    total = tl.zeros((PAIRS, FEATURES), tl.float64)
    for start in range(0, width, FEATURES):
        f = start + tl.arange(0, FEATURES)[None, :]
        x = tl.load(left + i * width + f, f < width, 0).to(tl.float64) * x_factor
        y = tl.load(right + j * width + f, f < width, 0).to(tl.float64) * y_factor
        if PRODUCT:
            total -= 2 * x * y
        else:
            total += (x - y) * (x - y)
    tl.store(out + at, tl.sum(total, 1), at < count)
