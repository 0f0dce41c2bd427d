"""What sound travels through."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ShearLayer:
    """A plane between the flow, which holds the sources, and still air."""

    point_m: tuple[float, ...]
    normal: tuple[float, ...]


@dataclass(frozen=True)
class Medium:
    sound_speed_m_s: float = 343.0
    density_kg_m3: float = 1.204
    reference_pressure_pa: float = 20e-6
    mach: tuple[float, ...] = (0.0, 0.0, 0.0)
    shear_layer: ShearLayer | None = None
