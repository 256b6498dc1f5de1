"""A search that compares each row only with the rows of some regions, its probes, until a sample shows enough recall.

`search` runs the stages. `pilot` fits `means` as centres, and asks `forecast` whether probing will beat the exact
search. The rows are then sorted into regions, as for `engine.pruning`. Each of the `rounds` takes some of the `probes`:
first the nearest centres, then the regions of neighbours' neighbours. `samples` tell how many, and measure the end.
Last, every row meets the likely `hubs`. `sizes` fits a round to the memory budget, which decides nothing else,
and `traffic` counts its bytes for a dry run.
"""
