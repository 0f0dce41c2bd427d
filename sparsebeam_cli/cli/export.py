import io
import sys
from pathlib import Path

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("result", type=options.PATH)
@click.option(
    "--table",
    type=click.Choice(["sources", "regions", "ranking", "tracks", "power"]),
    default="sources",
    show_default=True,
    help="regions: their level in each frame and band. ranking: their totals, loudest first. "
    "tracks: who was where, when and how loud. "
    "power: the sound power of each map, region and source.",
)
@options.output_option("The CSV file.  [default: standard output]")
@options.force_option
def export(result: Path, table: str, output: Path | None, force: bool) -> None:
    """Write a table of a result as CSV."""
    from sparsebeam_cli.io.results import open_result
    from sparsebeam_cli.views.export import save_csv, write_csv

    with open_result(result) as file:
        if output is None or output == Path("-"):
            if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
                sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
            write_csv(file, table, sys.stdout)
            sys.stdout.flush()
        else:
            save_csv(file, table, output, force)
