"""The names by which a column says that it is a label, an id or an index."""

from __future__ import annotations

import re
import shlex

LABEL_NAME = re.compile(r"labels?|class(es)?|targets?|category|cluster|y", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:u?u?ids?|idx|index|row(_?(id|num|number))?|.*[\s_.-]id|id[\s_.-]\D.*)|.*[a-z](Id|ID)")
INDEX_NAME = re.compile(r"|#|Unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0")
DOUBTFUL_NAME = re.compile(r"(.*[\W_])?(label|class|target|index|idx|cluster|group|fold|split)([\W_]\D*)?", re.I)
#: The role of the values that `show` names.
TEXTS = "texts"


def is_id_column(name: str) -> bool:
    """Whether it gives the ids without being asked for."""
    return name.lower() in ("id", "_id")


def flag_value(name: str) -> str:
    """A column's name as it is typed after a flag. An unnamed column is the first."""
    return shlex.quote(name or "0")


def holds_ids(what: str) -> bool:
    """Whether its values are names, in which 007 is not 7."""
    return role_of(what) in ("ids", "documents")


def role_of(what: str) -> str:
    """Whether per-row values such as "query_labels" or "ids of a.csv" are ids, labels or something else."""
    name = what.partition(" ")[0]
    if name.endswith("ids") or what.startswith("@"):
        return "ids"
    if name.endswith(("labels", "groups")):
        return "labels"
    return TEXTS if name == TEXTS else what
