"""A result as one self-contained HTML page. Importing this needs the `report` extra."""

from dhub.extras import require

require("jinja2", "report", "A report")
require("matplotlib", "report", "A report")

from dhub.report.page import is_report, render  # noqa: E402

__all__ = ["is_report", "render"]
