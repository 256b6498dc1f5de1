"""Secondary distances, which rescale or replace a metric so that hubs lose their advantage.

`table` has each as one value, and `choice` is one of them with a user's settings or a fitted remedy. Most pair a
formula from `dhub.rescalings` with statistics from `scales` or `softmax`. `mutual` is the search of mutual proximity,
and `whitening` maps the rows themselves. `bank` prepares the queries that a reduction is fitted on.
"""
