"""Exact neighbour lists, for every analysis that needs some.

An analysis asks `graphs.Graphs` for the lists under a metric and perhaps a reduction, and gets a `graph.Graph`, whose
arrays stay in checkpoints. `Graphs` computes each only once: through `exact.search`, which runs the engine's pass;
with the statistics that one of the `reductions` needs; or from an earlier result's lists, in `since`.
`requests` checks that the inputs suit the search before any of that starts.
"""
