"""Pictures from and to video files: GIF through Pillow, the rest through ffmpeg."""

import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.views.sheet import SIGNATURE

_SHORTEST_GIF_FRAME_S = 0.02  # browsers show shorter ones for 0.1 s
_MOST_WIDTH_PX = 1280


def ffmpeg_command(purpose: str, other_way: str) -> list[str]:
    if not (program := shutil.which("ffmpeg")):
        raise InputError(f"{purpose} needs ffmpeg, which is missing; install it, or {other_way}.")
    return [program, "-v", "error", "-nostdin"]


def video_pictures(path: Path, first_s: float, step_s: float) -> Generator[Image.Image, None, None]:
    """What the video shows at `first_s` and at each step after it, until it ends."""
    if not path.is_file():
        raise InputError(f"There is no video {path}; check the path.")
    steps = [
        f"setpts=PTS-STARTPTS-{first_s:.9f}/TB",
        f"fps=1/{step_s:.12f}:start_time=0:round=up",
        f"scale='min({_MOST_WIDTH_PX},iw)':ow/dar",
    ]
    command = ffmpeg_command("--video", "give one picture of it as --photo")
    # A playlist must not make ffmpeg fetch anything.
    command += ["-protocol_whitelist", "file", "-i", f"file:{path}", "-vf", ",".join(steps)]
    command += ["-f", "image2pipe", "-c:v", "ppm", "-pix_fmt", "rgb24", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        assert reader.stdout
        try:
            while reader.stdout.readline():  # P6, then the size, then the depth
                width, height = map(int, reader.stdout.readline().split())
                reader.stdout.readline()
                pixels = reader.stdout.read(3 * width * height)
                yield Image.frombytes("RGB", (width, height), pixels)
            if reader.wait():
                raise InputError(f"Cannot read {path} as a video; save it as MP4.")
        finally:
            reader.kill()


def write_gif(path: Path, pictures: Iterator[Image.Image], count: int, step_s: float) -> None:
    # A GIF counts in hundredths of a second. Rounding the ends, not the lengths, keeps the pace.
    ends_cs = np.round(100 * max(step_s, _SHORTEST_GIF_FRAME_S) * np.arange(count + 1))
    indexed = map(_indexed, pictures)
    next(indexed).save(
        path,
        "GIF",
        save_all=True,
        append_images=indexed,
        duration=(10 * np.diff(ends_cs)).astype(int).tolist(),
        loop=0,
        comment=SIGNATURE,
        optimize=False,
    )


def _indexed(picture: Image.Image) -> Image.Image:
    """Common colours serve the photo, and rare ones the scale; either alone shows steps."""
    sample = picture.resize((picture.width // 5, picture.height // 5), Image.Resampling.NEAREST)
    halves = Image.Quantize.MEDIANCUT, Image.Quantize.MAXCOVERAGE
    colours = np.concatenate([sample.quantize(128, each).getpalette() or [] for each in halves])
    colours = colours.astype(np.uint8).reshape(-1, 3)
    colours[colours.min(axis=1) > 245] = 255  # Pillow matches coarsely, and would tint the paper
    palette = Image.new("P", (1, 1))
    palette.putpalette(colours.tobytes())
    return picture.quantize(palette=palette, dither=Image.Dither.NONE)


def write_mp4(path: Path, pictures: Iterator[Image.Image], count: int, step_s: float) -> None:
    command, first = ffmpeg_command("An MP4 file", "end the name in .gif"), next(pictures)
    command += ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{first.width}x{first.height}"]
    command += ["-framerate", f"{1 / step_s:.12g}", "-i", "-"]
    # Most players want even sizes and this pixel format.
    command += ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white", "-pix_fmt", "yuv420p"]
    command += ["-metadata", f"comment={SIGNATURE}", "-movflags", "+faststart"]
    command += ["-f", "mp4", "-y", f"file:{path}"]
    with tempfile.TemporaryFile() as log:
        with (
            suppress(BrokenPipeError),  # its log says why it stopped
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as writer,
        ):
            assert writer.stdin
            for picture in chain([first], pictures):
                writer.stdin.write(picture.tobytes())
        if writer.returncode:
            log.seek(0)
            cause = log.readline().decode(errors="replace").strip()
            raise SparsebeamError(f"ffmpeg cannot write the movie ({cause}); try a .gif file.")
