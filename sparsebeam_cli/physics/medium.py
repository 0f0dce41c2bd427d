"""What sound travels through."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real

TOUCHING_M = 1e-6
AIR_SPEEDS_M_S = (280.0, 400.0)  # from -78 to 125 degrees Celsius; other fluids absorb nothing here
USUAL_HUMIDITY_PERCENT = 50.0
_SQUARED_SPEED_PER_KELVIN = 1.4 * 287.05


@dataclass(frozen=True)
class ShearLayer:
    """A plane between the flow, which holds the sources, and still air."""

    point_m: tuple[float, ...]
    normal: tuple[float, ...]  # out of the flow, into the still air


class Reflector(NamedTuple):
    """The plane on which one coordinate has a given value."""

    axis: int
    at_m: float
    reflection: float  # of the pressure, at any angle and frequency
    side: int  # +1 or -1, on which the array is; 0 if it lies in the plane

    def heights(self, points: Real, plane_waves: bool = False) -> Real:
        """Of (..., 3) points, negative behind the plane. For directions, the sines."""
        heights = points[..., self.axis] - (0 if plane_waves else self.at_m)
        return heights * self.side if self.side else abs(heights)


class Image(NamedTuple):
    """A position's image is at signs * position + shift_m."""

    signs: Real
    shift_m: Real
    reflection: float


@dataclass(frozen=True)
class Medium:
    sound_speed_m_s: float = 343.0
    density_kg_m3: float = 1.204
    reference_pressure_pa: float = 20e-6
    mach: tuple[float, ...] = (0.0, 0.0, 0.0)
    shear_layer: ShearLayer | None = None
    reflectors: tuple[Reflector, ...] = ()  # at right angles to each other
    humidity_percent: float | None = None  # where it is given, the steering absorbs

    @cached_property
    def images(self) -> list[Image]:
        """One in each plane, in each edge and in the corner."""
        images = []
        for count in range(1, len(self.reflectors) + 1):
            for planes in combinations(self.reflectors, count):
                signs, shift_m = np.ones(3), np.zeros(3)
                for plane in planes:
                    signs[plane.axis], shift_m[plane.axis] = -1, 2 * plane.at_m
                images.append(Image(signs, shift_m, math.prod(each.reflection for each in planes)))
        return images

    def in_front(self, points: Real, plane_waves: bool = False) -> Real:
        """The (..., 3) points, with each that lies behind a reflector replaced by its image."""
        for plane in self.reflectors:
            depths = plane.heights(points, plane_waves).clip(max=0)
            points = points - np.multiply.outer(2 * plane.side * depths, np.eye(3)[plane.axis])
        return points

    def surviving(self, frequency_hz: Real | float, delay_s: Real) -> Real:
        """The share of the pressure that absorption leaves, with the frequencies' axes in front."""
        nepers_s = self.absorption_db_m(frequency_hz) * (self.sound_speed_m_s * math.log(10) / 20)
        return np.exp(-np.multiply.outer(nepers_s, delay_s))

    def absorption_db_m(self, frequency_hz: Real | float) -> Real:
        """ISO 9613-1, Eqs. 3 to 5 and Annex B, at sea level. The temperature follows from the
        sound speed.
        """
        squared_hz = np.square(frequency_hz)
        if not AIR_SPEEDS_M_S[0] <= self.sound_speed_m_s <= AIR_SPEEDS_M_S[1]:
            return 0 * squared_hz
        kelvin = self.sound_speed_m_s**2 / _SQUARED_SPEED_PER_KELVIN
        warmth = kelvin / 293.15
        saturation = 10 ** (4.6151 - 6.8346 * (273.16 / kelvin) ** 1.261)
        vapour = (self.humidity_percent or 0) * saturation  # molar, in %
        oxygen_hz = 24 + 4.04e4 * vapour * (0.02 + vapour) / (0.391 + vapour)
        nitrogen_hz = (9 + 280 * vapour * math.exp(-4.17 * (warmth ** (-1 / 3) - 1))) / warmth**0.5
        oxygen = 0.01275 * math.exp(-2239.1 / kelvin) / (oxygen_hz + squared_hz / oxygen_hz)
        nitrogen = 0.1068 * math.exp(-3352 / kelvin) / (nitrogen_hz + squared_hz / nitrogen_hz)
        return 8.686 * squared_hz * (1.84e-11 * warmth**0.5 + (oxygen + nitrogen) / warmth**2.5)


AIR = Medium()
FLUIDS = {
    "air": AIR,
    "water": Medium(sound_speed_m_s=1500.0, density_kg_m3=1025.0, reference_pressure_pa=1e-6),
}


def dry_air(temperature_c: float) -> Medium:
    """An ideal gas at sea-level pressure."""
    squared_speed = _SQUARED_SPEED_PER_KELVIN * (temperature_c + 273.15)
    return Medium(math.sqrt(squared_speed), 1.4 * 101_325 / squared_speed)
