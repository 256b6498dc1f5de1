"""What all results have in common. Each analysis keeps its own result class in its folder.

`base.Result` reads a stored summary into attributes, and shows the one document that a subclass builds as text, in a
notebook, as a figure and as a report. `points` adds tables with a row per point, and `groups` a row per group. `call`
is the recorded call that repeats a result, and `plan` is what a dry run gives in place of one.
"""
