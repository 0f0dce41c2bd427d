"""CLEAN based on spatial source coherence (Sijtsma)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sparsebeam_cli.datatypes import Complex, Estimate, Real
from sparsebeam_cli.estimators.beamformers.steering import TINY, without_diagonal
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import quadratic_forms

_DYNAMIC_RANGE = 1e-4  # peaks 40 dB below the first are left in the dirty map


class CleanSc(Options):
    name: Literal["clean-sc"] = "clean-sc"
    remove_diagonal: bool = True
    loop_gain: Annotated[float, Field(gt=0, le=1)] = 0.6
    max_iterations: Annotated[int, Field(ge=1, le=100_000)] = 500


def clean_sc(problem: Problem, options: CleanSc) -> list[Estimate]:
    """Move the map's peak to the clean map, and all that is coherent with it out of the CSM.

    The bins advance together. Each stops when its peak is negligible or its CSM stops shrinking.
    """
    model, spectra = problem.model, problem.spectra
    transfer = model.transfer(spectra.frequency_hz, single=True)
    total = np.maximum(spectra.channel_power.sum(axis=1, dtype=float), TINY)
    csm = spectra.csm / total[:, None, None]
    squared_gains = model.magnitudes(spectra.frequency_hz) ** 2
    response = problem.column_norms**4  # a^H S a of a unit source
    if options.remove_diagonal:
        csm = without_diagonal(csm)
        response = np.maximum(response - np.sum(squared_gains**2, axis=1), 1e-6 * response)
        squared_gains = squared_gains.astype(np.float32)
    dirty = quadratic_forms(csm, transfer) / response
    clean = np.zeros_like(dirty)
    floor = np.maximum(_DYNAMIC_RANGE * dirty.max(axis=1), 1e-12 / response.max(axis=1))
    bins = np.arange(len(csm))
    running = np.ones(len(csm), bool)
    iterations, explained = np.zeros((2, len(csm)))
    for _ in range(options.max_iterations):
        peaks = dirty.argmax(axis=1)
        columns = transfer[bins, :, peaks].astype(complex)
        coherent = (csm @ columns[..., None])[..., 0]
        output = np.vecdot(columns, coherent).real
        peak_power = output / response[bins, peaks]
        running &= peak_power > floor
        source = coherent * (running / np.sqrt(np.maximum(output, TINY)))[:, None]
        if options.remove_diagonal:
            source = _with_diagonal_restored(
                source, columns / np.sqrt(np.maximum(output, 1e-30))[:, None]
            )
        gain = options.loop_gain * running
        iterations += running
        running &= _shrinks(csm, source, options)
        source *= np.sqrt(gain)[:, None]
        clean[bins, peaks] += gain * peak_power
        channel_power = np.abs(source) ** 2
        explained += channel_power.sum(axis=1)
        if not running.any():
            break
        csm -= source[:, :, None] * source[:, None, :].conj()
        removed = np.abs(source.conj().astype(np.complex64)[:, None] @ transfer)[:, 0] ** 2
        if options.remove_diagonal:
            np.einsum("fmm->fm", csm)[:] = 0
            removed -= (channel_power.astype(np.float32)[:, None] @ squared_gains)[:, 0]
        dirty -= removed / response
    return [
        Estimate(
            clean[index] * total[index],
            {
                "converged": float(not running[index]),
                "iterations": float(iterations[index]),
                "explained": min(float(explained[index]), 1.0),
            },
        )
        for index in bins
    ]


def _with_diagonal_restored(source: Complex, steering: Complex) -> Complex:
    """The h whose h h^H, less its diagonal, gives `source` when multiplied by `steering`."""
    weights = np.abs(steering) ** 2
    restored = source
    for _ in range(30):
        diagonal = np.abs(restored) ** 2
        last = restored
        restored = (source + diagonal * steering) / np.sqrt(1 + np.vecdot(weights, diagonal))[
            :, None
        ]
        if np.abs(restored - last).max() <= 1e-4 * np.abs(last).max():
            break
    return restored


def _shrinks(csm: Complex, source: Complex, options: CleanSc) -> Real:
    """Whether taking the source out lowers the CSM's Frobenius norm."""
    channel_power = np.abs(source) ** 2
    size = channel_power.sum(axis=1) ** 2
    if options.remove_diagonal:
        size -= np.vecdot(channel_power, channel_power)
    overlap = np.vecdot(source, (csm @ source[..., None])[..., 0]).real
    return 2 * overlap > options.loop_gain * size
