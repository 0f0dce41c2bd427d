"""Whether a ring or a streak on a map is one source that travels.

In successive short blocks, the peak of a beamformer stays put or jumps about among sources that
stand still. Only one that moves takes it step after step the same way.
"""

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.peaks import spread_cells
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.solvers.matrices import squared, unit_norm

_BLOCKS_S = (0.001, 0.003, 0.01, 0.04)  # from a fan's tip to a walker
_N_BLOCKS, _MOST_CELLS = 96, 2000
# A random step is within this share of the one before about once in ten, so the steps of a run
# agree by chance in one map of 30,000.
_ALIKE, _RUN = 0.7, 7


def check_travelling(
    source: Recording, columns: Index, gains: Real, model: Propagation, bins_hz: Real, at_s: float
) -> list[str]:
    """Looks at a few frequencies, around one time."""
    cells = np.unique(spread_cells(len(model.points), _MOST_CELLS))
    beams = unit_norm(model.transfer(bins_hz, cells, single=True)).conj()
    for block_s in _BLOCKS_S:
        size = max(round(block_s * source.sample_rate_hz), 4)
        if (count := min(_N_BLOCKS, source.n_samples // size)) < _RUN + 2:
            break
        first = int((at_s - source.start_s) * source.sample_rate_hz) - count * size // 2
        first = min(max(first, 0), source.n_samples - count * size)
        blocks = source.read(first, first + count * size, np.float32).reshape(count, size, -1)
        turns = np.outer(bins_hz, np.arange(size)) / source.sample_rate_hz
        kernel = (np.exp(-2j * np.pi * turns) * np.hanning(size)).astype(np.complex64)
        spectra = (kernel.real @ blocks + 1j * (kernel.imag @ blocks))[..., columns] * gains
        maps = squared(spectra.swapaxes(0, 1).astype(np.complex64) @ beams).sum(axis=0)
        steps_m = np.diff(model.points[cells[maps.argmax(axis=1)]], axis=0)
        lengths_m = np.linalg.norm(steps_m, axis=1)
        changes_m = np.linalg.norm(np.diff(steps_m, axis=0), axis=1)
        alike = changes_m < _ALIKE * np.maximum(lengths_m[:-1], lengths_m[1:])
        runs = np.convolve(alike, np.ones(_RUN), "valid")
        if runs.max() == _RUN:
            speed_m_s = float(f"{np.median(lengths_m[runs.argmax() :][:_RUN]) / block_s:.2g}")
            return [
                f"A source seems to travel across the grid at about {speed_m_s:g} m/s, and one "
                "that moves is smeared into false rows; describe it under motion, or use short "
                "frames with spectrum.frame_s."
            ]
    return []
