import math
from pathlib import Path
from typing import Any

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.errors import InputError

_KINDS = ("map", "bands", "frequency", "time", "regions", "holography")


def _span(_: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        ends = [float(end) for end in text.split(":", 1)]
    except ValueError:
        ends = [math.nan]
    if not all(map(math.isfinite, ends)):
        raise InputError(f"{option.opts[0]} cannot be {text!r}; give a number, or two as FROM:TO.")
    return ends[0], ends[-1]


def _finite(_: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not abs(value) <= 1000:
        raise InputError(f"{option.opts[0]} cannot be {value:g}; give a number of decibels.")
    return value


def presentation_options(command: Any) -> Any:
    """Shared with `report`."""
    photo = click.option("--photo", type=options.PATH, help="A picture to lie under the map.")
    extent = click.option(
        "--photo-extent",
        type=(float, float, float, float),
        metavar="LEFT RIGHT BOTTOM TOP",
        help="The grid's coordinates at the photo's edges; LEFT may be the larger.",
    )
    title = click.option("--title", help="The heading.  [default: the recording's name]")
    return photo(extent(title(command)))


@click.command()
@click.argument("result", type=options.PATH)
@options.output_option("A .png, .svg or .pdf file.  [default: RESULT.png]")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(_KINDS, case_sensitive=False),
    multiple=True,
    help="A picture to draw; may be repeated.  [default: those that suit the result]",
)
@click.option(
    "--band",
    "band_hz",
    metavar="HZ[:HZ]",
    callback=_span,
    help="The nearest band or bin, or all in a range.  [default: all]",
)
@click.option(
    "--time",
    "time_s",
    metavar="S[:S]",
    callback=_span,
    help="The nearest frame, or all in a range.  [default: all]",
)
@click.option(
    "--range-db",
    type=click.FloatRange(min=0.01),
    metavar="DB",
    callback=_finite,
    help="How far the scale reaches down.  [default: 20 or 30]",
)
@click.option(
    "--top-db",
    type=float,
    metavar="DB",
    callback=_finite,
    help="The top of every map's scale.  [default: its peak]",
)
@click.option(
    "--normalise", is_flag=True, help="Against frequency or time: scale each column to its peak."
)
@click.option("--no-marks", is_flag=True, help="Leave the sources and regions off the maps.")
@presentation_options
@options.force_option
def plot(
    result: Path,
    output: Path | None,
    kinds: tuple[str, ...],
    band_hz: tuple[float, float] | None,
    time_s: tuple[float, float] | None,
    range_db: float | None,
    top_db: float | None,
    normalise: bool,
    no_marks: bool,
    photo: Path | None,
    photo_extent: tuple[float, float, float, float] | None,
    title: str | None,
    force: bool,
) -> None:
    """Draw a result, or a solution path."""

    from sparsebeam_cli.io.results import file_kind, open_result, open_unlocked, read_result
    from sparsebeam_cli.views.choices import Choices
    from sparsebeam_cli.views.figure import draw_result
    from sparsebeam_cli.views.photo import read_photo
    from sparsebeam_cli.views.sheet import check_figure_path, house_style, save_figure

    path = output or result.parent / f"{result.stem}.png"
    inputs = [result, photo] if photo else [result]
    choices = Choices(range_db, top_db, normalise, not no_marks, read_photo(photo, photo_extent))
    if result.is_file() and file_kind(result) == "path":
        from sparsebeam_cli.views.path import draw_path

        if kinds or band_hz or time_s or title or choices != Choices():
            raise InputError("A solution path has one picture; give no option but --output.")
        with open_unlocked(result) as file, house_style():
            figure = draw_path(file)
    else:
        with open_result(result) as file:
            check_figure_path(path, inputs, force)
            stored = read_result(file, on_disk=True)
            figure = draw_result(
                stored, kinds, time_s=time_s, band_hz=band_hz, title=title, choices=choices
            )
    save_figure(figure, path, inputs, force)
    if output is None:
        click.echo(f"Wrote {path}", err=True)
