"""The field of monopoles in still, free space.

A monopole of strength s (Pa m, rms) causes s exp(-jkr) / r. `strengths` is (K, R): the sources
are coherent within a column and incoherent between columns, so mean squares add over R.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.solvers.row_blocks import row_blocks

TOUCHING_M = 1e-6


def sound_power(sources_m: Real, strengths: Complex, frequency_hz: float, medium: Medium) -> float:
    """4 pi / (rho c) * sum_ij s_i conj(s_j) sinc(k d_ij) in watts; i != j is mutual radiation."""
    parts = np.concatenate([strengths.real, strengths.imag], axis=1)
    total = 0.0
    for block in row_blocks(len(sources_m), len(sources_m)):
        # The sum is symmetric: take the columns from this block on, and the later ones twice.
        offsets_m = sources_m[block, None] - sources_m[block.start :]
        distance_m = np.sqrt(np.vecdot(offsets_m, offsets_m))
        coupling = np.sinc(2 * frequency_hz / medium.sound_speed_m_s * distance_m)
        coupling[:, len(coupling) :] *= 2
        total += float(np.vdot(parts[block], coupling @ parts[block.start :]))
    return 4 * np.pi * max(total, 0.0) / (medium.density_kg_m3 * medium.sound_speed_m_s)


def near_field(
    receivers_m: Real, sources_m: Real, strengths: Complex, frequency_hz: float, medium: Medium
) -> tuple[Complex, Complex]:
    """Pressure (P, R) in Pa and particle velocity (3, P, R) in m/s; NaN on a source."""
    wavenumber = 2 * np.pi * frequency_hz / medium.sound_speed_m_s
    offsets_m = receivers_m.T[:, :, None] - sources_m.T[:, None]
    distance_m = np.linalg.norm(offsets_m, axis=0)
    nearness = 1 / np.where(distance_m > TOUCHING_M, distance_m, np.nan)
    green = np.exp(-1j * wavenumber * distance_m) * nearness
    radial = green * (1 - 1j / wavenumber * nearness) * nearness  # Euler's equation
    impedance = medium.density_kg_m3 * medium.sound_speed_m_s
    return green @ strengths, (offsets_m * radial) @ strengths / impedance


def radiant_intensity(
    directions: Real, sources_m: Real, strengths: Complex, frequency_hz: float, medium: Medium
) -> Real:
    """Watts per steradian, far away in each of (D, 3) unit directions."""
    wavenumber = 2 * np.pi * frequency_hz / medium.sound_speed_m_s
    intensity = np.empty(len(directions))
    for block in row_blocks(len(directions), len(sources_m)):
        pattern = np.exp(1j * wavenumber * (directions[block] @ sources_m.T)) @ strengths
        intensity[block] = np.vecdot(pattern, pattern).real
    return intensity / (medium.density_kg_m3 * medium.sound_speed_m_s)
