"""The size of the union of two balls, from the sorted neighbour lists of their centres.

A list holds the whole of a ball whose radius is less than its last distance. Of a larger ball it holds a part, which
gives a lower bound on the union, and an estimate.
"""

from __future__ import annotations

import math

import numpy as np

from dhub.kernels.compiler import helper, kernel

_EMPTY = -1
#: The dimension that is assumed where a list's distances are too alike to show one.
_LARGEST_DIMENSION = 64.0


@helper
def _slot(table: np.ndarray, index: int) -> int:
    """Where an index stands in a hash table of (index, place in the list), or would stand."""
    slot = ((index * 0x9E3779B1) >> 15) & (len(table) - 1)
    while (table[slot, 0] != index) & (table[slot, 0] != _EMPTY):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@helper
def _enter(table: np.ndarray, indices: np.ndarray, own: int) -> None:
    """The row itself, if it is a column, takes the place before the first. Unlisted columns come after the last."""
    for slot in range(len(table)):
        table[slot, 0], table[slot, 1] = _EMPTY, len(indices)
    for place in range(-1 if own >= 0 else 0, len(indices)):
        index = own if place < 0 else np.int64(indices[place])
        slot = _slot(table, index)
        table[slot, 0], table[slot, 1] = index, place


@helper
def _place_of(numbers: np.ndarray, number: int) -> int:
    """In ascending numbers, or −1."""
    if number < numbers[0] or number > numbers[-1]:
        return -1
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return number - numbers[0]
    low, count = 0, len(numbers)
    while count > 1:
        half = count // 2
        low += half if numbers[low + half] <= number else 0
        count -= half
    return low if numbers[low] == number else -1


@helper
def _estimate(distances: np.ndarray, radius: float, bound: int, n: int) -> int:
    """Beyond a list, its ball is taken to grow by the power of the radius by which the list's last half does.

    The further it grows, the more of the other ball it takes in.
    """
    width, last, middle = len(distances), distances[-1], distances[(len(distances) - 1) // 2]
    if not radius > last:
        return bound
    dimension = min(math.log(2) / math.log(last / middle), _LARGEST_DIMENSION) if last > middle > 0 else 1.0
    growth = min((radius / last) ** dimension, n / width) if last > 0 else 2.0
    return max(bound, min(int(width * growth + (bound - width) / growth), n))


@helper
def _insert(least: np.ndarray, value: int) -> None:
    at = len(least) - 1
    while at > 0 and least[at - 1] > value:
        least[at], at = least[at - 1], at - 1
    least[at] = value


@kernel
def list_unions(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    columns: tuple[np.ndarray, np.ndarray, np.ndarray],
    n: int,
    self_join: bool,
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
    least: np.ndarray,
    table: np.ndarray,
) -> None:
    """For each entry of the rows' lists that is among the columns, a bound, an estimate, and whether they are exact.

    Both sides are (numbers, distances, indices). `least` has each row's smallest estimates so far, if it has any room:
    a pair that cannot get among them is left as it was found. `table` is a power of two long, and longer than a list.
    """
    (numbers, distances, indices), (their_numbers, their_distances, their_indices) = rows, columns
    bounds, estimates, exact = found
    own, width, depth = np.int64(self_join), indices.shape[1], their_indices.shape[1]
    for i in range(len(numbers)):
        ball, is_entered = 0, False
        for at in range(width):
            j = _place_of(their_numbers, np.int64(indices[i, at]))
            if j < 0:
                continue
            radius, ball = distances[i, at], max(ball, at + 1)
            while ball < width and distances[i, ball] <= radius:
                ball += 1
            limit = least[i, -1] if least.shape[1] else n
            if ball + own > limit:
                break
            if limit <= depth and their_distances[j, limit - 1] <= radius:
                continue
            if not is_entered:
                _enter(table, indices[i], numbers[i] if self_join else -1)
                is_entered = True
            union, inside = ball + own, 0
            while inside < depth and their_distances[j, inside] <= radius:
                union += table[_slot(table, np.int64(their_indices[j, inside])), 1] >= ball
                inside += 1
            is_whole = inside < depth or depth == n - 1
            estimate = union if is_whole else _estimate(their_distances[j], radius, union, n)
            bounds[i, at], estimates[i, at] = union, estimate
            exact[i, at] = is_whole and (ball < width or width == n - own)
            if least.shape[1] and estimate < limit:
                _insert(least[i], estimate)
