"""The user's photo, to lie under a map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from sparsebeam_cli.errors import InputError

_MOST_PIXELS = 1600  # along a side


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: Any  # (rows, columns), grey, the top row first
    extent: tuple[float, float, float, float]  # the grid's coordinates at left, right, bottom, top

    def draw(self, axes: Axes) -> None:
        """Pale and grey, so that all colour is level. The axes turn to suit; the photo never does."""
        left, right, bottom, top = self.extent
        axes.imshow(self.pixels, "gray", vmin=-130, vmax=255, extent=self.extent, origin="upper")
        axes.set(xlim=(left, right), ylim=(bottom, top))


def read_photo(path: Path, extent: tuple[float, float, float, float]) -> Photo:
    if not np.isfinite(extent).all() or extent[0] == extent[1] or extent[2] == extent[3]:
        raise InputError("The photo's extent has no area; give it as LEFT RIGHT BOTTOM TOP.")
    if not path.is_file():
        raise InputError(f"There is no photo {path}; check the path.")
    try:
        with Image.open(path) as stored:
            upright = ImageOps.exif_transpose(stored).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        raise InputError(f"Cannot read {path} as a photo; save it as JPEG or PNG.") from None
    upright.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    return Photo(np.asarray(on_white.convert("L")), extent)
