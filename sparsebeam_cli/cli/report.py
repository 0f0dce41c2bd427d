from pathlib import Path

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.plot import presentation_options


@click.command()
@click.argument("result", type=options.PATH)
@options.output_option("The page.  [default: RESULT.html]")
@presentation_options
@options.force_option
def report(
    result: Path,
    output: Path | None,
    photo: Path | None,
    fov_deg: float | None,
    photo_extent: tuple[float, float, float, float] | None,
    title: str | None,
    force: bool,
) -> None:
    """Write a result as one HTML page that works offline."""
    from sparsebeam_cli.io.atomic import check_replaceable, replacing
    from sparsebeam_cli.io.results import open_result
    from sparsebeam_cli.views.photo import read_photo
    from sparsebeam_cli.views.report import is_report, report_html

    path = output or result.parent / f"{result.stem}.html"
    check_replaceable(path, [result, photo] if photo else [result], is_report, force)
    with open_result(result) as file:
        page = report_html(file, title, read_photo(photo, photo_extent, fov_deg))
    with replacing(path) as partial:
        partial.write_bytes(page.encode())
    if output is None:
        click.echo(f"Wrote {path}", err=True)
