"""Formulas that turn a pair's distance, and a few statistics of its two rows, into the value that is ranked.

`base.Rescaling` is one such formula with all that a search may know of it. That one value goes down to the CPU's
kernels, to the pruning of regions and to the GPU, none of which knows a formula by name. Each other module holds one
family, with its formula, its bounds for a tile and its rule for a GPU side by side.
"""
