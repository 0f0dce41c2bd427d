"""Knots of coherent points that mimic one source which is directive, or off the grid's plane."""

import numpy as np

from sparsebeam_cli.analysis.clusters import components
from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.subspace_fit import Fit

_DIPOLE, _KNOT, _RING = 0.3, 1.1, 2.0  # their widths, in radians of `signatures`
_COHERENT, _IN_PHASE = 0.9, 0.7
_FOCUSED = 0.95  # the share of a knot's field that one point in its middle explains


def multipoles(fit: Fit, distance: Real) -> list[Index]:
    cross = abs(fit.amplitudes @ fit.amplitudes.conj().mT).sum(axis=0)
    strengths = np.sqrt(cross.diagonal())
    tied = np.triu((cross > _COHERENT * np.outer(strengths, strengths)) & (distance < _KNOT), 1)
    if not tied.any():
        return []
    return [
        group
        for group in components(tied)
        if _is_one(fit.transfer[..., group], fit.amplitudes[:, group], distance[group][:, group])
    ]


def _is_one(transfer: Complex, amplitudes: Complex, distance: Real) -> bool:
    width = float(distance.max())
    if transfer.shape[2] < 3:
        return width < _DIPOLE
    strengths = np.linalg.norm(amplitudes, axis=(0, 2))
    net = np.linalg.norm(amplitudes.sum(axis=1))
    # Weak sources beside a strong one look as much like one source, but they stay weak.
    if strengths.sum() - strengths.max() < net / 2:
        return False
    # A beam that lights one part of the array comes from a small surface that moves in phase.
    parts = components(np.triu(distance < _DIPOLE, 1))
    lumps = np.array([np.linalg.norm(amplitudes[:, part].sum(axis=1)) for part in parts])
    if width < _RING and lumps.max() < 0.45 * net and net > _IN_PHASE * lumps.sum():
        return True
    if width > _KNOT:
        return False
    middle = (transfer / np.linalg.norm(transfer, axis=1, keepdims=True)) @ strengths
    middle /= np.linalg.norm(middle, axis=1, keepdims=True)
    field = transfer @ amplitudes
    return bool(
        np.sum(abs(middle[:, None].conj() @ field) ** 2) > _FOCUSED * np.sum(abs(field) ** 2)
    )
