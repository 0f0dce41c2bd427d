"""Run the command line as a user does."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from sparsebeam_cli.cli.main import main

ROOT = Path(__file__).parents[1]
PROGRAM = [sys.executable, "-m", "sparsebeam_cli"]


def invoke(*arguments, stdin=None):
    """In this process. The outcome has exit_code, stdout and stderr; a traceback is raised."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def succeed(*arguments, stdin=None):
    outcome = invoke(*arguments, stdin=stdin)
    assert outcome.exit_code == 0, outcome.stderr
    return outcome


def sources_of(*arguments, stdin=None):
    """The rows that `localize ARGUMENTS --json` lists."""
    return json.loads(succeed("localize", *arguments, "--json", stdin=stdin).stdout)["sources"]


def refusal(*arguments, stdin=None):
    """The one line with which the command exits 2."""
    outcome = invoke(*arguments, stdin=stdin)
    assert outcome.exit_code == 2, outcome.output
    (line,) = outcome.stderr.splitlines()
    return line


def spawn(*arguments, **options):
    """In a process of its own, for pipes, signals and limits."""
    return subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, **options)


def write_config(path, **sections):
    path.write_text(json.dumps(sections, default=lambda value: value.tolist()))
    return path
