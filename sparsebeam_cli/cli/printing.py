"""Results to standard output, warnings to standard error."""

import sys
from pathlib import Path
from typing import Any

import click


def warn(warning: str) -> None:
    from sparsebeam_cli.views.tables import printable

    click.echo(f"Warning: {printable(warning)}", err=True)


def print_result(name: str, output: Path, as_json: bool, **more: Any) -> None:
    """`more` are further keys for the JSON."""
    from sparsebeam_cli.io.results import open_result, read_warnings
    from sparsebeam_cli.views.tables import result_json, result_text

    with open_result(output) as file:
        for warning in read_warnings(file):
            warn(f"{name}: {warning}" if more else warning)
        if as_json:
            sys.stdout.writelines(result_json(file, {"input": name, "output": str(output), **more}))
        else:
            sys.stdout.writelines(f"{line}\n" for line in result_text(file))
    sys.stdout.flush()
