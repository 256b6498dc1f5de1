"""What the parameters mean, for `help()` and for `--help`. A docstring describes only those that are its own."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import NamedTuple, TypeVar

from dhub.engine.options import RunOptions
from dhub.metrics.metric import METRICS
from dhub.search.reductions.table import REDUCTIONS
from dhub.storage.inputs.options import DOUBTS

_Documented = TypeVar("_Documented")
_SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", re.MULTILINE | re.DOTALL)

_SHARED = f"""
X : array, sparse matrix, DataFrame, AnnData, Dask array, path or URL
    The data, with a row for each point. It need not fit in memory.
queries : like X, optional
    Rows to search for among those of X. Without them, each row of X is searched for among the others.
labels : array, column name or path, optional
    The class of each row of X.
query_labels : array, column name or path, optional
    The class of each query.
ids : array, column name or path, optional
    A name for each row of X, by which other inputs are joined to it. By default those that X carries, such as a
    column called id.
query_ids : array, column name or path, optional
    A name for each query.
groups : array, column name or path, optional
    The group of each row of X, such as its cell type, batch or language, for a table with a row per group.
query_groups : array, column name or path, optional
    The group of each query.
show : array, column name or path, optional
    A text for each row of X, such as its title. The result quotes its start for the rows that it names.
query_show : array, column name or path, optional
    A text for each query. By default the column that show names, if the queries have it too.
metric : str, optional
    The distance, by default the one that the file names or else Euclidean: minkowski,
    {", ".join(METRICS)}. With precomputed, X is a square
    matrix of distances.
p : float, optional
    The exponent of an ℓp norm: above 0, or inf. Giving it selects that norm.
embedding_metric : str, optional
    The embedding's distance. By default that of X, or Euclidean if X is precomputed.
embedding_p : float, optional
    The exponent of the embedding's ℓp norm.
reduction : str, Remedy or path, optional
    A secondary distance that reduces hubness: {", ".join(REDUCTIONS)}. Or a remedy that was fitted to X, which
    brings its own metric.
reduction_k : int
    How many neighbours a reduction takes each point's scale from.
reference : like X, optional
    A bank of typical queries, which a reduction takes the corpus's scales or biases against.
ps : iterable of float, optional
    The exponents to try. By default 0.25, 0.5, ..., 4.
vote_k : int
    How many neighbours vote on a point's label.
sample : int, optional
    Estimate from this many rows, with 95% intervals, where the exact result would take too long.
min_recall : float, optional
    Compare only some of the pairs, until a sample shows that the lists hold at least this share of the true
    neighbours, such as 0.95. For large, dense data. Without it the lists are exact.
ties : str
    How equal values are ordered: nearest (by the primary distance and then the row), hash (by the primary distance
    and then a seeded hash of the ids or row numbers), index, or random.
since : result, path or URL, optional
    An earlier result of audit or knn, for data that has since been edited. Only the distances that can have changed
    a list are computed, and the result is the same as without it.
seed : int
    Fixes every random choice.
key : str, optional
    The array or column to read from the first input, where it holds several, such as obsm/X_pca.
drop : iterable of str, optional
    A table's columns to leave out. On the command line, repeat the flag for each.
keep : iterable of str, optional
    A table's columns to take as features despite their names.
format : str, optional
    The file's format, where its name does not tell.
separator : str, optional
    A text table's separator: one character, tab or space.
decimal : str, optional
    A text table's decimal mark.
header : int, optional
    The line of a text table that names the columns, or 0 for none.
encoding : str, optional
    That of text files. By default UTF-8.
features : int, optional
    The width of LIBSVM data.
first_index : int, optional
    The number of LIBSVM data's first feature: 0 or 1.
packed : bool, optional
    Read each byte as eight features, as numpy.packbits wrote them.
dtype : str, optional
    The type of the floats whose bytes are stored as whole numbers: float16, bfloat16, float32 or float64.
transpose : bool, optional
    Take the columns as the points. Like the options above, this is given for a further input alone by that input's
    name, as in --queries-transpose or --embedding-drop.
join : str, optional
    position matches inputs by their order, whatever ids they carry. id takes whole numbers in lists and judgements
    as ids.
accept : iterable of str, optional
    A doubt that stopped the run, if the input is right as it stands: {", ".join(DOUBTS)}.
"""


class Description(NamedTuple):
    type: str
    meaning: str


def _parsed(text: str) -> dict[str, Description]:
    entries = re.findall(r"^([\w, ]+) : (.*)\n((?: {4}.*\n?)+)", text, re.MULTILINE)
    return {
        name: Description(kind, " ".join(body.split())) for names, kind, body in entries for name in names.split(", ")
    }


RUN_OPTIONS = {each.name: each for each in fields(RunOptions) if each.metadata}
SHARED = _parsed(_SHARED) | {
    name: Description(f"{each.metadata['kind']}, optional", each.metadata["meaning"])
    for name, each in RUN_OPTIONS.items()
}


def of_key(name: str) -> Description:
    return Description("str, optional", f"The array or column to read from {name}, where it holds several.")


def descriptions_in(documented: object) -> dict[str, Description]:
    """Its docstring's own, and the shared ones."""
    own = _SECTION.search(inspect.getdoc(documented) or "")
    return SHARED | _parsed(own[1] if own else "")


def with_parameters(documented: _Documented, names: Iterable[str], known: Mapping[str, Description]) -> _Documented:
    """Give its docstring a section that describes all these parameters, in their order."""
    section = "Parameters\n----------\n"
    for name in names:
        meaning = textwrap.fill(known[name].meaning, 116, initial_indent="    ", subsequent_indent="    ")
        section += f"{name} : {known[name].type}\n{meaning}\n"
    text = inspect.getdoc(documented) or ""
    before, after = re.split(r"^(?=\w+\n-+\n)|\Z", _SECTION.sub("", text), maxsplit=1, flags=re.MULTILINE)
    documented.__doc__ = f"{before.rstrip()}\n\n{section}\n{after}"
    return documented
