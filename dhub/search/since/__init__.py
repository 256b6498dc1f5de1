"""Neighbour lists brought up to date from an earlier result's, computing only the pairs that can matter.

`searches` stands between a job and its searches. It stores a `basis` with every result, and if `earlier` names one
that can serve, `matching` and `join` find the rows that it knew, and `update` carries their lists over.
`new_rows` is the pass in which the rows that were added meet all the others.
"""
