"""From the `medium:` section to the medium."""

import math
from collections.abc import Sequence

from sparsebeam_cli.config.sections import MediumSection, ReflectorPlane
from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.medium import (
    AIR_SPEEDS_M_S,
    FLUIDS,
    Medium,
    Reflector,
    ShearLayer,
    dry_air,
)

_FLUSH_M = 1e-3


def resolved_medium(
    section: MediumSection,
    stored_speed_m_s: float | None = None,
    stored_mach: Sequence[float] | None = None,
) -> MediumSection:
    """The section with every default filled in. The config wins over what the input stores."""
    usual = FLUIDS[section.fluid]
    if section.temperature_c is not None:
        if section.fluid == "water":
            raise InputError(
                "medium.temperature_c is for air; in water, give medium.sound_speed_m_s."
            )
        usual, stored_speed_m_s = dry_air(section.temperature_c), None
    filled = {
        "sound_speed_m_s": section.sound_speed_m_s or stored_speed_m_s or usual.sound_speed_m_s,
        "temperature_c": None,
        "density_kg_m3": section.density_kg_m3 or usual.density_kg_m3,
        "mach": [float(each) for each in section.mach or stored_mach or usual.mach],
    }
    return section.model_copy(update=filled)


def build_medium(section: MediumSection, mics_m: Real) -> Medium:
    section = resolved_medium(section)
    assert section.sound_speed_m_s and section.density_kg_m3 and section.mach
    layer = None
    if plane := section.shear_layer:
        outwards = math.copysign(1.0, mics_m[:, plane.axis].mean() - plane.at_m)
        layer = ShearLayer(
            tuple(plane.at_m * (each == plane.axis) for each in range(3)),
            tuple(outwards * (each == plane.axis) for each in range(3)),
        )
    slowest_m_s, fastest_m_s = AIR_SPEEDS_M_S
    is_air = section.fluid == "air" and slowest_m_s <= section.sound_speed_m_s <= fastest_m_s
    if section.humidity_percent is not None and not is_air:
        raise InputError(
            f"medium.humidity_percent is for air with a sound speed of {slowest_m_s:g} to "
            f"{fastest_m_s:g} m/s; remove it."
        )
    return Medium(
        section.sound_speed_m_s,
        section.density_kg_m3,
        FLUIDS[section.fluid].reference_pressure_pa,
        tuple(section.mach),
        layer,
        tuple(_reflector(each, section, mics_m) for each in section.reflectors or ()),
        section.humidity_percent,
    )


def _reflector(plane: ReflectorPlane, section: MediumSection, mics_m: Real) -> Reflector:
    name = f"the reflector at {'xyz'[plane.axis]}_m {plane.at_m:g}"
    heights_m = mics_m[:, plane.axis] - plane.at_m
    above, below = heights_m.max() > _FLUSH_M, heights_m.min() < -_FLUSH_M
    if above and below:
        raise InputError(f"The microphones lie on both sides of {name}; correct its position.")
    side, layer = int(above) - int(below), section.shear_layer
    if section.mach and section.mach[plane.axis]:
        raise InputError(f"The flow crosses {name}; give a medium.mach that is parallel to it.")
    if layer and layer.axis == plane.axis:
        outwards = mics_m[:, layer.axis].mean() - layer.at_m
        if (plane.at_m - layer.at_m) * outwards > 0:
            raise InputError(
                f"An echo of {name}, in the still air behind the shear layer, is not modelled; "
                "remove that reflector."
            )
    return Reflector(plane.axis, plane.at_m, plane.reflection, side)
