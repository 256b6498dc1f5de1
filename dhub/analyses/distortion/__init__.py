"""Measure how much embeddings distort distances and neighbourhoods.

`request` says what is wanted, and `measures` gets it: from `ratios`, a pass over all pairs that `ratio_pilot` tunes
and `ratio_measures` reads, and from `neighborhoods`. `shuffled` gives the values by chance. `measures_in_words`,
`charts` and `maps` serve the document.
"""
