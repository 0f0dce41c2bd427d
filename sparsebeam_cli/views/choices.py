from dataclasses import dataclass

from sparsebeam_cli.views.photo import Photo


@dataclass(frozen=True)
class Choices:
    """How the user wants the pictures; the defaults follow from the result."""

    range_db: float | None = None
    top_db: float | None = None
    normalise: bool = False  # each frequency or frame to its own peak
    marked: bool = True
    photo: Photo | None = None
