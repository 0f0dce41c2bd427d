import math
from functools import partial
from pathlib import Path
from typing import Any

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.errors import InputError

_KINDS = ("map", "bands", "frequency", "time", "orders", "regions", "holography")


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


range_option = click.option(
    "--range-db",
    type=click.FloatRange(min=0.01),
    metavar="DB",
    callback=_finite,
    help="How far the scale reaches down.  [default: 20 or 30]",
)


def presentation_options(command: Any) -> Any:
    """Shared with `report` and `diff`."""
    photo = click.option("--photo", type=options.PATH, help="A picture to lie under the map.")
    fov = click.option(
        "--fov-deg",
        type=float,
        metavar="DEGREES",
        help="The angle across the photo's width, for a camera at the array's centre.",
    )
    extent = click.option(
        "--photo-extent",
        type=(float, float, float, float),
        metavar="LEFT RIGHT BOTTOM TOP",
        help="Or the grid's coordinates at the photo's edges; LEFT may be the larger.",
    )
    title = click.option("--title", help="The heading.  [default: the recording's name]")
    return photo(fov(extent(title(command))))


@click.command()
@click.argument("result", type=options.PATH)
@options.output_option("A .png, .svg or .pdf file, or a .gif or .mp4 movie.  [default: RESULT.png]")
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
@range_option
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
@click.option("--video", type=options.PATH, help="Under a movie; it is placed as a photo is.")
@click.option(
    "--sound-speed-m-s", type=float, metavar="SPEED", help="For a geometry file.  [default: 343]"
)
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
    fov_deg: float | None,
    photo_extent: tuple[float, float, float, float] | None,
    title: str | None,
    video: Path | None,
    sound_speed_m_s: float | None,
    force: bool,
) -> None:
    """Draw a result, a solution path or an array's geometry."""
    from sparsebeam_cli.cli.progress import progress_bars
    from sparsebeam_cli.io.atomic import check_replaceable
    from sparsebeam_cli.io.results import open_result, open_unlocked, read_result
    from sparsebeam_cli.views.choices import Choices
    from sparsebeam_cli.views.figure import draw_result
    from sparsebeam_cli.views.movie import WRITERS, save_movie
    from sparsebeam_cli.views.photo import photo_placing, read_photo
    from sparsebeam_cli.views.selection import select
    from sparsebeam_cli.views.sheet import check_figure_path, house_style, is_signed, save_figure

    path = output or result.parent / f"{result.stem}.png"
    inputs, is_movie = [*filter(None, (result, photo, video))], path.suffix.lower() in WRITERS
    if video and (photo or not is_movie):
        raise InputError("--video lies under a movie; give a .gif or .mp4 --output and no --photo.")
    backdrop = None if video else read_photo(photo, photo_extent, fov_deg)
    choices = Choices(range_db, top_db, normalise, not no_marks, backdrop)
    has_choices = kinds or band_hz or time_s or video or choices != Choices()
    kind = _kind_of(result)
    if sound_speed_m_s is not None and kind != "geometry":
        raise InputError("--sound-speed-m-s is for a geometry file; leave it out.")
    if kind == "geometry":
        if has_choices:
            raise InputError("A geometry has one picture; leave out the options for maps.")
        check_figure_path(path, inputs, force)
        save_figure(_draw_geometry(result, title, sound_speed_m_s), path, inputs, force)
    elif kind == "path":
        from sparsebeam_cli.views.path import draw_path

        if has_choices or title:
            raise InputError("A solution path has one picture; give no option but --output.")
        with open_unlocked(result) as file, house_style():
            save_figure(draw_path(file), path, inputs, force)
    elif is_movie:
        if set(kinds) - {"map"} or normalise:
            raise InputError("A movie shows the map on one scale; drop --kind and --normalise.")
        film = (video, photo_placing("--video", photo_extent, fov_deg)) if video else None
        with open_result(result) as file, progress_bars() as report:
            check_replaceable(path, inputs, is_signed, force)
            chosen = select(read_result(file, on_disk=True), time_s, band_hz)
            save_movie(chosen, path, title, choices, film, partial(report, "frames"))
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


def _kind_of(path: Path) -> str | None:
    from sparsebeam_cli.io.formats import file_format
    from sparsebeam_cli.io.results import file_kind
    from sparsebeam_cli.io.tables.geometry import holds_only_a_geometry

    if not path.is_file():
        return None
    if file_format(path) in ("text", "workbook") or holds_only_a_geometry(path):
        return "geometry"
    return file_kind(path)


def _draw_geometry(path: Path, title: str | None, speed_m_s: float | None) -> Any:
    from sparsebeam_cli.cli.printing import warn
    from sparsebeam_cli.io.tables.geometry import in_metres, read_geometry, size_doubt
    from sparsebeam_cli.physics.medium import AIR
    from sparsebeam_cli.views.array_picture import draw_array

    speed_m_s = AIR.sound_speed_m_s if speed_m_s is None else speed_m_s
    if not 0 < speed_m_s < math.inf:
        raise InputError(f"--sound-speed-m-s cannot be {speed_m_s:g}; give a positive number.")
    geometry = read_geometry(path)
    doubt = size_doubt(geometry, path.name, "water" if speed_m_s > 1000 else "air")
    if doubt:
        warn(doubt)
    return draw_array(in_metres(geometry), title or path.name, speed_m_s, [doubt] if doubt else [])
