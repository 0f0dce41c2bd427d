from pathlib import Path
from typing import Any

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("result", type=options.PATH)
@options.output_option("A .png, .svg or .pdf file.  [default: RESULT.png]")
@options.force_option
def plot(result: Path, output: Path | None, force: bool, **choices: Any) -> None:
    """Draw a result or a solution path."""
    from sparsebeam_cli.views.figure import plot_file

    plot_file(result, output or result.with_suffix(".png"), force)
