"""Two sets of scores for the same queries, in words and as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dhub.rendering.document import Table
from dhub.rendering.formats import points, share
from dhub.stats.selection import CONFIDENCE


def array_of(score: str) -> str:
    """What a store calls the array with each query's value."""
    return score.replace("@", "_at_")


def span(interval: Sequence[float]) -> str:
    return " to ".join(map(points, interval))


def change_in_words(one: str, other: str, measure: str, change: float, interval: Sequence[float]) -> tuple[str, str]:
    """A headline and its tone. It names a direction only if the interval does."""
    if not any(interval):
        return f"{one} has the same {measure} as {other}", "low"
    if interval[0] <= 0 <= interval[1]:
        return f"{one} is not shown to differ from {other}: {span(interval)} points of {measure}", "undetermined"
    side, tone = ("above", "low") if change > 0 else ("below", "moderate")
    return f"{one} scores {100 * abs(change):.1f} points of {measure} {side} {other}", tone


def changes_table(
    titles: Sequence[str],
    before: Mapping[str, float],
    after: Mapping[str, float],
    intervals: Mapping[str, Sequence[float]],
) -> Table:
    rows = [
        (name, share(before[name]), share(after[name]), points(after[name] - before[name]), span(interval))
        for name, interval in intervals.items()
    ]
    return Table(("score", *titles, "change", f"{CONFIDENCE:.0%} interval"), rows)
