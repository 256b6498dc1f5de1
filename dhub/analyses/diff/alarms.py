"""Whether anything broke between two audits. The limits lie well above what a night's ordinary edits do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dhub.rendering.formats import counted, share

#: Of the rows: so many missing, changed or newly repeated, and so many with another row's vector.
_MANY, _MANY_MOVED = 0.05, 0.01
#: Vectors that were only computed or rounded anew displace less of a list than this.
_HARMLESS = 0.02
#: Added rows stand apart if the earlier rows list them less than this share as often as rows of their own kind.
_APART, _FEWEST_APART = 0.15, 20
LISTS = {"new_hubs": "new hubs", "risers": "risers", "gone_hubs": "gone hubs"}


def _found(diff: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    before, after, by_id = diff["before"], diff["after"], diff["joined_by"] == "id"
    kept, moved, changed = after["n"] - diff["n_added"], diff.get("n_moved", 0), diff.get("n_changed", 0)
    if moved >= _MANY_MOVED * kept:
        where = "under another id than before" if by_id else "in another row than before, and there are no ids (--ids)"
        yield "moved", f"{moved:,} of {kept:,} vectors stand {where}"
    elif changed >= _MANY * kept and diff.get("displaced_share", 1) >= _HARMLESS:
        text = f"{changed:,} of {kept:,} vectors have changed {'under their ids' if by_id else 'in place'}"
        yield (
            "changed",
            text if "displaced_share" in diff else f"{text}, and no query is in both audits to show how far",
        )
    added, places = diff["n_added"] / after["n"], diff.get("places_of_added", 1)
    if added >= _MANY and diff["n_added"] >= _FEWEST_APART and places < _APART * added:
        taken = f"they are {share(added)} of the rows and take {share(places)} of the others' lists"
        yield "apart", f"{diff['n_added']:,} added rows stand apart, as those of another model would: {taken}"
    if diff["n_removed"] >= _MANY * before["n"]:
        yield "missing", f"{diff['n_removed']:,} of {before['n']:,} rows are missing"
    copies = [each["copies"] / each["n"] for each in (before, after)]
    if copies[1] - copies[0] >= _MANY:
        yield "copies", f"copies have risen from {share(copies[0])} to {share(copies[1])} of the rows"
    for key in ("new_hubs", "risers"):
        if diff[f"n_{key}"]:
            yield key, f"{counted(diff[f'n_{key}'], LISTS[key])} beyond chance"


def alarms(diff: Mapping[str, Any]) -> list[dict[str, str]]:
    """From the diff's summary. Causes come before the hubs that they may have made."""
    return [{"cause": cause, "text": text} for cause, text in _found(diff)]
