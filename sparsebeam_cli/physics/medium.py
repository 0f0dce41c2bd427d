"""What sound travels through."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ShearLayer:
    """A plane between the flow, which holds the sources, and still air."""

    point_m: tuple[float, ...]
    normal: tuple[float, ...]  # out of the flow, into the still air


@dataclass(frozen=True)
class Medium:
    sound_speed_m_s: float = 343.0
    density_kg_m3: float = 1.204
    reference_pressure_pa: float = 20e-6
    mach: tuple[float, ...] = (0.0, 0.0, 0.0)
    shear_layer: ShearLayer | None = None


AIR = Medium()
FLUIDS = {
    "air": AIR,
    "water": Medium(sound_speed_m_s=1500.0, density_kg_m3=1025.0, reference_pressure_pa=1e-6),
}


def dry_air(temperature_c: float) -> Medium:
    """An ideal gas at sea-level pressure."""
    pressure_over_density = 287.05 * (temperature_c + 273.15)
    return Medium(math.sqrt(1.4 * pressure_over_density), 101_325 / pressure_over_density)
