from pathlib import Path

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("result", type=options.PATH)
@options.output_option("The page.  [default: RESULT.html]")
@options.force_option
def report(result: Path, output: Path | None, force: bool) -> None:
    """Write a result as one HTML page that works offline."""
    from sparsebeam_cli.views.report import save_report

    save_report(result, output or result.with_suffix(".html"), force)
