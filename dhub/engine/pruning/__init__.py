"""A search that sorts the rows into regions, and never reads the regions that cannot matter.

`search` runs the stages. `pilot` fits `centres` to a sample and asks `forecast` whether they will pay. If so, `shuffle`
copies the rows region by region, `regions` keeps each one's bounds, and `visits` meets them nearest first.
"""
