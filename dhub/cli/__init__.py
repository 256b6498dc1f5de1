"""The command line. Heavy libraries load inside the commands, so that help comes at once."""

from dhub.cli.process import main

__all__ = ["main"]
