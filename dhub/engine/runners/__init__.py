"""Where tasks run. This is the only package that knows Dask's schedulers.

`choice` picks a runner: `threads` in this process, or `cluster`, which watches its `workers` and enters them through
`remote`. `tasks` has what both share: the `Runner` protocol, retries, and the guard around every task.
"""
