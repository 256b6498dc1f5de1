"""The inner loops, compiled by numba for this CPU. They take records of addresses, and never allocate.

compiler, cache, cache_key   How kernels are compiled, and kept on disk.
memory, vectors, pair        Records, pointers and SIMD values, and two panels as a kernel sees them.
forms, canonical, blocks     The distances that define each metric.
tiles, *_tiles, *sieve       Screens: fast lower bounds for a tile of pairs, from rows that `packing` prepares.
nearest, lists, rescale      The top-k search, which screens tiles and decides the pairs that pass.
ranks, rivals, balls         Mutual proximity, and ranks.
ratios, ratio_*              Distortion.
estimates, exponentials      The sums of a softmax.
directions                   Rows at length 1, for whitening.
"""
