"""Fit a remedy to a corpus, for later searches and for a vector index.

`compute` keeps the reduction's statistics of the corpus, and `new_rows` takes them for rows that come later. `serving`
finds the corpus again and `widened` turns it into vectors for an index, which `outputs` lets the command write.
"""
