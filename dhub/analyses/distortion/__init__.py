"""Measure how much embeddings distort distances and neighbourhoods.

`request` says what is wanted, and `measures` gets it: from `ratios`, a pass over all pairs that `ratio_pilot` tunes
and `ratio_measures` reads, and from `neighborhoods` or `sampled_neighborhoods`. `shuffled` gives the values by
chance, and `leads` compares estimates. `measures_in_words`, `charts` and `maps` serve the document.
"""
