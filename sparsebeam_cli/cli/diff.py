from pathlib import Path

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.plot import presentation_options, range_option
from sparsebeam_cli.cli.printing import warn
from sparsebeam_cli.errors import InputError


@click.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@options.output_option("Also draw both maps and their difference: a .png, .svg or .pdf file.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
@range_option
@presentation_options
@options.force_option
def diff(
    before: Path,
    after: Path,
    output: Path | None,
    as_json: bool,
    range_db: float | None,
    photo: Path | None,
    fov_deg: float | None,
    photo_extent: tuple[float, float, float, float] | None,
    title: str | None,
    force: bool,
) -> None:
    """Tell what changed between two results, by region, band and source."""
    from sparsebeam_cli.io.results import open_result, read_result
    from sparsebeam_cli.views.changes import changes_between
    from sparsebeam_cli.views.changes_table import changes_json, changes_text
    from sparsebeam_cli.views.selection import select

    if output is None and any([range_db, photo, fov_deg, photo_extent, title]):
        raise InputError("These options are for the figure; name it with --output.")
    with open_result(before) as first, open_result(after) as second:
        old, new = (select(read_result(file, on_disk=True)) for file in (first, second))
        changes, units = changes_between(old, new), old.result.scale.label
        if output:
            from sparsebeam_cli.views.changes_figure import draw_changes
            from sparsebeam_cli.views.choices import Choices
            from sparsebeam_cli.views.photo import read_photo
            from sparsebeam_cli.views.sheet import save_figure

            choices = Choices(range_db, photo=read_photo(photo, photo_extent, fov_deg))
            figure = draw_changes(old, new, changes, title, choices)
            save_figure(figure, output, [*filter(None, (before, after, photo))], force)
    for warning in changes.warnings:
        warn(warning)
    head = {"before": str(before), "after": str(after), "level_units": units}
    click.echo(changes_json(changes, head) if as_json else "\n".join(changes_text(changes, units)))
