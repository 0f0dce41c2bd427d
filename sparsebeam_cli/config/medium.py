"""From the `medium:` section to the medium."""

import math
from collections.abc import Sequence

from sparsebeam_cli.config.sections import MediumSection
from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.medium import FLUIDS, Medium, ShearLayer, dry_air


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
    return MediumSection(
        fluid=section.fluid,
        sound_speed_m_s=section.sound_speed_m_s or stored_speed_m_s or usual.sound_speed_m_s,
        density_kg_m3=section.density_kg_m3 or usual.density_kg_m3,
        mach=list(section.mach or stored_mach or usual.mach),
        shear_layer=section.shear_layer,
    )


def build_medium(section: MediumSection, mics_m: Real) -> Medium:
    section = resolved_medium(section)
    assert section.sound_speed_m_s and section.density_kg_m3 and section.mach
    layer = None
    if section.shear_layer:
        ((key, place_m),) = section.shear_layer.model_dump(exclude_none=True).items()
        axis = "xyz".index(key[0])
        outwards = math.copysign(1.0, mics_m[:, axis].mean() - place_m)
        layer = ShearLayer(
            tuple(place_m * (each == axis) for each in range(3)),
            tuple(outwards * (each == axis) for each in range(3)),
        )
    return Medium(
        section.sound_speed_m_s,
        section.density_kg_m3,
        FLUIDS[section.fluid].reference_pressure_pa,
        tuple(section.mach),
        layer,
    )
