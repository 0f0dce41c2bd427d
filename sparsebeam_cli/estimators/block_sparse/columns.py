"""Between pressures at the reference and the coefficients of the paper's unit columns."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, Grid, Index, Real, RowField
from sparsebeam_cli.physics.propagation import Propagation


def unit_columns(
    model: Propagation, frequency_hz: Real, cells: Index | None = None
) -> tuple[Complex, Complex]:
    """A, (F, M, N), and the pressure at the reference for a unit coefficient, (F, N).

    Point sources keep their own phase, so that a surface that vibrates in phase is a flat block.
    """
    to_pressure = 1 / model.column_norms(frequency_hz) + 0j
    if not model.plane_waves:
        for row, one_hz in zip(to_pressure, frequency_hz, strict=True):
            row *= np.sign(model.to_reference(one_hz))
    to_pressure = to_pressure if cells is None else to_pressure[:, cells]
    return model.transfer(frequency_hz, cells) * to_pressure[:, None], to_pressure


def estimate_of(grid: Grid, cells: Index, rows: Complex, diagnostics: dict[str, float]) -> Estimate:
    """From the pressures that some cells cause at the reference, (K, R)."""
    power = np.zeros(grid.size)
    power[cells] = np.vecdot(rows, rows).real
    return Estimate(power, diagnostics, RowField(cells, rows))
