"""The k nearest under empirical mutual proximity. n × MP(x, y) is the size of the union of two balls.

`exact` takes three steps, each for the rows that the last one left open. `lists` reads the unions off deep neighbour
lists. `doubts` counts the few that those leave undecided. `sketches` bounds all pairs, and settles any row.
`costs` chooses among them, and `counts` is the pass that counts unions. `approximate` takes the first step alone.
"""

from dhub.search.reductions.mutual.approximate import depth_for
from dhub.search.reductions.mutual.counts import MutualSearch
from dhub.search.reductions.mutual.exact import search
from dhub.search.reductions.mutual.lists import from_lists
from dhub.search.reductions.mutual.sketches import sketch

__all__ = ["MutualSearch", "depth_for", "from_lists", "search", "sketch"]
