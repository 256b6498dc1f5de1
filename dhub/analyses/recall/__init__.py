"""Compare the lists of an approximate index with the exact ones.

`compute` searches exactly and counts the hits. The other tool's lists are checked and read by `hubness.foreign`.
"""
