import json

from click.testing import CliRunner

from dhub.cli.commands import dhub


def run(*words):
    """A command's output. An error that the process would report is raised."""
    result = CliRunner().invoke(dhub, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json(*words):
    return json.loads(run(*words, "--json"))
