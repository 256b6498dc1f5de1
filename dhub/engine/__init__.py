"""Runs a job: it plans each pass within the budget, hands out its tasks, and resumes. It knows no analysis by name.

job, options        What to compute, and how to run it.
execution           A job from its inputs to its stored result: `opening`, `validation`, compute, `destination`.
estimate            The same as a dry run, with `simulation`.
session             What an analysis computes on: passes over pairs, and scans of lists.
costs, plan, grid   A pass in numbers, the blocks and panels that fit the `budget`, and their geometry.
schedule, passes    The order of a pass's tasks, and what each does: load `panels` of a `space`, and fold them.
runners, devices    Where the tasks run: threads, a Dask cluster, GPUs.
pruning             A search that skips whole regions of clustered rows.
"""
