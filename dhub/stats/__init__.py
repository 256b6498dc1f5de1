"""Statistics of counts and scores, as plain functions of arrays. Nothing here reads data or runs a pass.

`occurrence` has the measures of hubness, and `changes` tests their rises. `sampling` and the `sampled_*` modules
estimate from a sample, with `bounded_mean`. `relevance`, `selection` and `significance` score and compare searches and
votes. `neighborhoods` and `maps` serve distortion.
"""
