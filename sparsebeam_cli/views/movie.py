"""A result in frames as a movie: a picture for each frame, all on one scale."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np
from PIL import Image

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import replacing
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.camera import Extent
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.figure import add_warnings
from sparsebeam_cli.views.map_panels import add_key, add_views, spot_text, where
from sparsebeam_cli.views.maps import draw_levels, level_map
from sparsebeam_cli.views.photo import Photo, with_photo
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.shading import Limits
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, house_style
from sparsebeam_cli.views.video import video_pictures, write_gif, write_mp4

WRITERS = {".gif": write_gif, ".mp4": write_mp4}

_MOST_GIF_FRAMES = 1000  # Pillow holds them all, at about 1 MB each
_ROOM_IN = (WIDTH_IN - 1.5, 4.4)
_DPI = 120


def save_movie(
    chosen: Selection,
    path: Path,
    title: str | None,
    choices: Choices,
    video: tuple[Path, Extent | float] | None,
    progress: Callable[[float], None],
) -> None:
    """`video` is a file that starts with the recording, and how it is placed, as a photo is."""
    result, count, suffix = chosen.result, len(chosen.time_s), path.suffix.lower()
    if len(result.time_s) == 1:
        raise InputError("The result has a single frame; set spectrum.frame_s and localize again.")
    if not chosen.space.names:
        raise InputError("The grid is one point, which makes no movie; draw a .png file.")
    if suffix == ".gif" and count > _MOST_GIF_FRAMES:
        raise InputError(
            f"A GIF takes {_MOST_GIF_FRAMES} frames, not {count}; "
            "end the name in .mp4, or choose fewer with --time."
        )
    step_s = float(result.time_s[1] - result.time_s[0])
    with house_style(), replacing(path) as partial:
        if video is None:
            pictures = _pictures(chosen, title, choices, repeat(choices.photo), progress)
            WRITERS[suffix](partial, pictures, count, step_s)
            return
        with closing(video_pictures(video[0], chosen.time_s[0], step_s)) as images:
            photos = _photos(images, *video, chosen)
            WRITERS[suffix](
                partial, _pictures(chosen, title, choices, photos, progress), count, step_s
            )


def _photos(
    images: Iterator[Image.Image], path: Path, placing: Extent | float, chosen: Selection
) -> Iterator[Photo]:
    for time_s in chosen.time_s:
        if (image := next(images, None)) is None:
            raise InputError(
                f"The video {path} ends before the frame at {time_s:g} s; "
                "choose earlier frames with --time."
            )
        yield Photo(image, placing)


def _pictures(
    chosen: Selection,
    title: str | None,
    choices: Choices,
    photos: Iterator[Photo | None],
    progress: Callable[[float], None],
) -> Iterator[Image.Image]:
    first_photo = next(photos)
    chosen, backdrop = with_photo(chosen, first_photo)
    result, space = chosen.result, chosen.space
    frames = chosen.split_frames(range(len(chosen.time_s)))
    limits_db = _one_scale(frames, choices)
    sheet = Sheet()
    sheet.line(wording.shortened(title or wording.recording_name(result), 70), 13, weight="bold")
    detail = wording.band_text(result, chosen.bands), where(space.grid), spot_text(chosen)
    sheet.line(wording.joined(*detail), 8.5, color=MUTED)
    sheet.line("time", 10.5, weight="bold")
    clock = sheet.figure.texts[-1]
    unmarked = replace(level_map(frames[0], False), floor_db=np.nan)
    row = add_views(sheet, unmarked, limits_db, _ROOM_IN, backdrop)
    add_key(sheet, chosen, choices, "source, level in dB")
    add_warnings(sheet, result.warnings)
    figure = sheet.finish()
    figure.set_dpi(_DPI)
    for done, (frame, photo) in enumerate(zip(frames, chain([first_photo], photos), strict=False)):
        progress(done / len(frames))
        floor = wording.floor_text(frame.floor_db, len(frame.frequency_hz))
        clock.set_text(wording.joined(f"{frame.time_s[0]:.3f} s", floor))
        if photo and backdrop:
            backdrop = replace(backdrop, image=photo.image)
        levels = level_map(frame, choices.marked)
        for axes, names in zip(row, space.views, strict=True):
            # Much quicker than clearing the axes, which would build their ticks again.
            for artist in [*axes.images, *axes.collections, *axes.lines, *axes.texts]:
                artist.remove()
            draw_levels(axes, levels, limits_db, names, backdrop)
        figure.canvas.draw()
        yield Image.fromarray(np.asarray(sheet.canvas.buffer_rgba())).convert("RGB")


def _one_scale(frames: list[Selection], choices: Choices) -> Limits:
    """That of the loudest frame."""
    maps = (level_map(frame) for frame in frames)
    sounding = (each for each in maps if each.level_db.max() > -np.inf)
    loudest = max(sounding, key=lambda each: each.limits_db()[1], default=level_map(frames[0]))
    return loudest.limits_db(choices.range_db, choices.top_db)
