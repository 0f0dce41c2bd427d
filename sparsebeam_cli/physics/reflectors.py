"""Planes that reflect, by image sources. No two face each other, so the images are finite."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.physics.model import Derived, Model


@dataclass(frozen=True, eq=False)
class Reflected(Derived):
    """Each source with its images in `medium.reflectors`. A level is that of the direct sound."""

    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        columns = self.inner.columns(frequency_hz, single)
        for image, reflection, later_s in self._images:
            echoes = self.displaced(image, frequency_hz, single, later_s)
            echoes *= reflection
            columns += echoes
        return columns

    def at(self, points: Real) -> Self:
        return super().at(self.medium.in_front(points, self.plane_waves))

    def at_positions(self, points_m: Real) -> Self:
        return super().at_positions(self.medium.in_front(points_m))

    @cached_property
    def _images(self) -> list[tuple[Model, float, Real]]:
        images: list[tuple[Model, float, Real]] = []
        for signs, shift_m, reflection in self.medium.images:
            points, later_s = self.points * signs, np.zeros(len(self.points))
            if self.plane_waves:  # their phase counts from the origin, which is mirrored too
                place = shift_m[None], 0 * shift_m, self.points, True
                later_s = FreeField(*place, self.medium).paths.delay_s[0]
            else:
                points += shift_m
            images.append((self.inner.at(points), reflection, later_s))
        return images
