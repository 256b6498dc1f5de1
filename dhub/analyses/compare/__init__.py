"""Compare norms and secondary distances by kNN accuracy.

It takes its norms, its table and its charts from `select_p`.
"""
