"""The group of commands. Heavy libraries load only with a command that needs them, so that the list comes at once."""

from __future__ import annotations

import click

from dhub import analyses
from dhub.version import __version__

CONVERT = "Stream data into a well-chunked, checksummed zarr store."


class _Commands(click.Group):
    def _summaries(self) -> dict[str, str]:
        found = {name.replace("_", "-"): analyses.summary(name) for name in analyses.names()}
        return found | {"convert": CONVERT, "report": report.get_short_help_str(120)}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._summaries())

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(sorted(self._summaries().items()))

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in self.commands or name not in self.list_commands(ctx):
            return self.commands.get(name)
        if name == "convert":
            from dhub.cli.conversion import command

            return command(CONVERT)
        from dhub.cli.declared import command_of

        return command_of(analyses.declared(name.replace("-", "_")))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def dhub() -> None:
    """Exact hubness and distortion audits of high-dimensional data, in bounded memory."""


@dhub.command()
@click.argument("result")
@click.argument("other", required=False)
@click.option("--out", "-o", default="report.html", show_default=True, metavar="FILE", help="The page to write.")
@click.option("--overwrite", is_flag=True, help="Replace a file that is not a dhub report.")
def report(result: str, other: str | None, out: str, overwrite: bool) -> None:
    """Write a RESULT that --out kept as one HTML page, or the diff of two audits."""
    from dhub.analyses.diff.analysis import diff
    from dhub.rendering.report_file import ReportFile
    from dhub.saved import open_result

    file = ReportFile(out, overwrite, [result, other])
    file.write((open_result(result) if other is None else diff(result, other))._report())
