"""The user's photo, to lie under a map."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.views.camera import Extent, camera_view
from sparsebeam_cli.views.selection import Selection

_MOST_PIXELS = 1600  # along a side


@dataclass(frozen=True, eq=False)
class Backdrop:
    """A photo in its place."""

    image: Image.Image
    extent: Extent

    def draw(self, axes: Axes) -> None:
        """The axes run backwards where the extent does; the photo is never mirrored."""
        left, right, bottom, top = self.extent
        axes.imshow(self.image, extent=self.extent, origin="upper")
        axes.set(xlim=(left, right), ylim=(bottom, top))


@dataclass(frozen=True, eq=False)
class Photo:
    image: Image.Image  # RGB
    placing: Extent | float  # the grid's coordinates at its edges, or its field of view in degrees

    def under(self, chosen: Selection) -> tuple[Selection, Backdrop]:
        """The selection as the photo shows it."""
        space, extent = chosen.space, self.placing
        if len(space.names) != 2:
            raise InputError("A photo lies under a grid with two axes only; leave it out.")
        fix = "give its extent as LEFT RIGHT BOTTOM TOP in the grid's units"
        if not isinstance(extent, tuple):
            mics_m = chosen.result.provenance.positions_m
            space, extent = camera_view(space, mics_m, extent, self.image.height / self.image.width)
            fix = "check --fov-deg, or if the camera was turned, use --photo-extent"
        for name, ends in zip(space.names, np.reshape(extent, (2, 2)), strict=True):
            low, high = space.span(name)
            if ends.max() <= low or ends.min() >= high:
                raise InputError(
                    f"The photo lies beside the grid ({name} {low:g} to {high:g}); {fix}."
                )
        return replace(chosen, space=space), Backdrop(self.image, extent)


def with_photo(chosen: Selection, photo: Photo | None) -> tuple[Selection, Backdrop | None]:
    return photo.under(chosen) if photo else (chosen, None)


def photo_placing(option: str, extent: Extent | None, fov_deg: float | None) -> Extent | float:
    if fov_deg is not None and extent is None:
        if not 0 < fov_deg < 180:
            raise InputError(f"--fov-deg cannot be {fov_deg:g}; give an angle between 0 and 180.")
        return fov_deg
    if extent is None or fov_deg is not None:
        raise InputError(
            f"Give {option} with either --fov-deg DEGREES or --photo-extent LEFT RIGHT BOTTOM TOP."
        )
    if not np.isfinite(extent).all() or extent[0] == extent[1] or extent[2] == extent[3]:
        raise InputError("The photo's extent has no area; give it as LEFT RIGHT BOTTOM TOP.")
    return extent


def read_photo(
    path: Path | None, extent: Extent | None, fov_deg: float | None = None
) -> Photo | None:
    if path is None:
        if extent is None and fov_deg is None:
            return None
        raise InputError("--fov-deg and --photo-extent place a photo; name it with --photo.")
    placing = photo_placing("--photo", extent, fov_deg)
    if not path.is_file():
        raise InputError(f"There is no photo {path}; check the path.")
    try:
        with Image.open(path) as stored:
            upright = _in_eight_bits(ImageOps.exif_transpose(stored)).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        raise InputError(f"Cannot read {path} as a photo; save it as JPEG or PNG.") from None
    upright.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    return Photo(on_white.convert("RGB"), placing)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow clips deeper greys at 255 instead of scaling them."""
    if image.mode[0] not in "IF":
        return image
    grey = np.nan_to_num(np.asarray(image, np.float32)).clip(min=0)
    white = max(grey.max(), 1 if image.mode == "F" else 2**16 - 1)
    return Image.fromarray(np.round(grey / white * 255).astype(np.uint8))
