"""The user's photo, to lie under a map."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.views.space import Space

_MOST_PIXELS = 1600  # along a side


@dataclass(frozen=True, eq=False)
class Photo:
    image: Image.Image  # pale and grey, so that all colour in a picture is level
    extent: tuple[float, float, float, float]  # the grid's coordinates at left, right, bottom, top

    def draw(self, axes: Axes) -> None:
        """The axes run backwards where the extent does; the photo is never mirrored."""
        left, right, bottom, top = self.extent
        axes.imshow(self.image, "gray", vmin=0, vmax=255, extent=self.extent, origin="upper")
        axes.set(xlim=(left, right), ylim=(bottom, top))

    def check_fits(self, space: Space) -> None:
        if len(space.names) != 2:
            raise InputError("A photo lies under a grid with two axes only; leave it out.")
        for name, ends in zip(space.names, np.reshape(self.extent, (2, 2)), strict=True):
            low, high = space.span(name)
            if ends.max() <= low or ends.min() >= high:
                raise InputError(
                    f"The photo lies beside the grid ({name} {low:g} to {high:g}); "
                    "give its extent as LEFT RIGHT BOTTOM TOP in the grid's units."
                )


def read_photo(path: Path | None, extent: tuple[float, float, float, float] | None) -> Photo | None:
    if path is None and extent is None:
        return None
    if path is None or extent is None:
        raise InputError("Give --photo together with --photo-extent LEFT RIGHT BOTTOM TOP.")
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
    return Photo(on_white.convert("L").point(lambda grey: 85 + grey * 2 // 3), extent)
