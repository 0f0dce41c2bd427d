"""The field of monopoles in still air or water, before the medium's reflectors.

A monopole of strength s (Pa m, rms) causes s exp(-jkr) / r. `strengths` is (K, R): the sources
are coherent within a column and incoherent between columns, so mean squares add over R.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.medium import TOUCHING_M, Image, Medium
from sparsebeam_cli.solvers.row_blocks import row_blocks

PICOWATT_W = 1e-12
_DIRECT = Image(np.ones(3), np.zeros(3), 1.0)


def sound_power(sources_m: Real, strengths: Complex, frequency_hz: float, medium: Medium) -> float:
    """4 pi / (rho c) * sum_ij s_i conj(s_j) sinc(k d_ij) in watts; i != j is mutual radiation.

    j also runs over the images. That is what the sources emit, with what a soft reflector takes.
    """
    parts = np.concatenate([strengths.real, strengths.imag], axis=1)
    total, per_metre = 0.0, 2 * frequency_hz / medium.sound_speed_m_s
    for block in row_blocks(len(sources_m), len(sources_m)):
        # The sum is symmetric: take the columns from this block on, and the later ones twice.
        others_m, coupling = sources_m[block.start :], np.zeros(1)
        for signs, shift_m, reflection in [_DIRECT, *medium.images]:
            offsets_m = sources_m[block, None] - (others_m * signs + shift_m)
            half_waves = np.sqrt(np.vecdot(offsets_m, offsets_m)) * per_metre
            coupling = coupling + reflection * np.sinc(half_waves)
        coupling[:, len(coupling) :] *= 2
        total += float(np.vdot(parts[block], coupling @ parts[block.start :]))
    return 4 * np.pi * max(total, 0.0) / (medium.density_kg_m3 * medium.sound_speed_m_s)


def near_field(
    receivers_m: Real, sources_m: Real, strengths: Complex, frequency_hz: float, medium: Medium
) -> tuple[Complex, Complex]:
    """Pressure (P, R) in Pa and particle velocity (3, P, R) in m/s; NaN on a source."""
    wavenumber = 2 * np.pi * frequency_hz / medium.sound_speed_m_s
    sources_m, strengths = _with_images(sources_m, strengths, medium)
    offsets_m = receivers_m.T[:, :, None] - sources_m.T[:, None]
    distance_m = np.linalg.norm(offsets_m, axis=0)
    nearness = 1 / np.where(distance_m > TOUCHING_M, distance_m, np.nan)
    green = np.exp(-1j * wavenumber * distance_m) * nearness
    if medium.humidity_percent is not None:
        green *= medium.surviving(frequency_hz, distance_m / medium.sound_speed_m_s)
    radial = green * (1 - 1j / wavenumber * nearness) * nearness  # Euler's equation
    impedance = medium.density_kg_m3 * medium.sound_speed_m_s
    return green @ strengths, (offsets_m * radial) @ strengths / impedance


def radiant_intensity(
    directions: Real, sources_m: Real, strengths: Complex, frequency_hz: float, medium: Medium
) -> Real:
    """Watts per steradian, far away in each of (D, 3) unit directions."""
    wavenumber = 2 * np.pi * frequency_hz / medium.sound_speed_m_s
    sources_m, strengths = _with_images(sources_m, strengths, medium)
    intensity = np.empty(len(directions))
    for block in row_blocks(len(directions), len(sources_m)):
        pattern = np.exp(1j * wavenumber * (directions[block] @ sources_m.T)) @ strengths
        intensity[block] = np.vecdot(pattern, pattern).real
    return intensity / (medium.density_kg_m3 * medium.sound_speed_m_s)


def _with_images(sources_m: Real, strengths: Complex, medium: Medium) -> tuple[Real, Complex]:
    images = [_DIRECT, *medium.images]
    return (
        np.vstack([sources_m * each.signs + each.shift_m for each in images]),
        np.vstack([strengths * each.reflection for each in images]),
    )
