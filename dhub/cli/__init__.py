"""The command line.

`commands` is the group. It builds an analysis's command only when that is asked for, in `declared`, from the flags that
`flags` makes of its parameters. `conversion` is the one command with a job that is no analysis. `clusters` starts or
joins a cluster, and `process` sees to the log, the signals and the exit status.
"""

from dhub.cli.process import main

__all__ = ["main"]
