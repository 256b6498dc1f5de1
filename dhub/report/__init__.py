"""A result as one self-contained HTML page. Importing this needs the `report` extra."""

from dhub.errors import MissingExtraError

try:
    import jinja2  # noqa: F401
    import matplotlib  # noqa: F401
except ImportError as error:
    raise MissingExtraError(
        'A report needs matplotlib and jinja2. In the dhub checkout, run: pip install ".[report]"'
    ) from error

from dhub.report.page import is_report, render

__all__ = ["is_report", "render"]
