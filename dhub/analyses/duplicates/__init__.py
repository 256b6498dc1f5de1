"""Find near-duplicates within a corpus, or between a test set and its training set.

`radius` chooses and checks the radius, and `within` finds the rows inside it. `greedy` decides which rows to keep, and
`compute` sums that up.
"""
