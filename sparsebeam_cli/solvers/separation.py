"""Each source's short-time spectrum, from its transfer vector.

Axes: F bins, T blocks, M microphones, K sources.
`python -m benchmarks.listening` set the rounds, and checks the other constants.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real

_ROUNDS = 5
_ROOM_ROUNDS = 10
_LEAST_NOISE = 1e-5  # of a bin's power: no array is known better
_NEIGHBOURS = 4  # bins on each side that share a noise level
_MASK_ERROR = 0.02  # of the power: with as much reverberation, masking costs what it gains
_QUIET = 1e-3  # of a bin's power: cells below it would make a pause a source of its own
_TINY = 1e-20


def wiener(spectra: Complex, transfer: Complex, diffuse: Real) -> tuple[Complex, Real]:
    """The sources (F, K, T) in `spectra` (F, M, T), and each bin's diffuse power (F,).

    A multichannel Wiener filter for x = A s + n, with a variance for each source, bin and block,
    found by MacKay's rule. n is white plus diffuse sound of coherence `diffuse` (F, M, M).
    """
    white, reverberant = _noise(spectra, transfer, diffuse)
    noise = white[:, None, None] * np.eye(spectra.shape[1]) + reverberant[:, None, None] * diffuse
    matched = np.linalg.solve(noise, transfer).conj().mT
    gram = (matched @ transfer).transpose(1, 2, 0)[..., None]  # (K, K, F, 1)
    beams = (matched @ spectra).transpose(1, 0, 2)
    own = np.arange(len(beams))
    variance = abs(beams / gram[own, own].real) ** 2 + _TINY
    for _ in range(_ROUNDS):
        precision = np.repeat(gram, spectra.shape[2], axis=3)
        precision[own, own] += 1 / variance
        posterior = _inverted(precision)
        sources = np.einsum("klft,lft->kft", posterior, beams)
        determined = (1 - posterior[own, own].real / variance).clip(min=1e-6)
        variance = (sources.real**2 + sources.imag**2) / determined + _TINY
    return sources.transpose(1, 0, 2), reverberant


def _noise(spectra: Complex, transfer: Complex, diffuse: Real) -> tuple[Real, Real]:
    """White and diffuse power, by least squares on the CSM of what no source can have made."""
    n_mics, n_blocks = spectra.shape[1:]
    basis = np.linalg.qr(transfer[..., : n_mics - 1]).Q
    outside = np.eye(n_mics) - basis @ basis.conj().mT
    rest, shape = outside @ spectra, outside @ diffuse @ outside
    dof, trace = n_mics - basis.shape[2], np.einsum("fmm->f", shape).real
    power = np.sum(abs(rest) ** 2, axis=(1, 2)) / n_blocks
    along = np.einsum("fmt,fmt->f", rest.conj(), shape @ rest).real / n_blocks
    unlike_white = np.sum(abs(shape) ** 2, axis=(1, 2)) - trace**2 / dof
    reverberant = _smoothed(along - trace * power / dof) / (_smoothed(unlike_white) + 1e-6)
    total = np.mean(abs(spectra) ** 2, axis=(1, 2))
    reverberant = reverberant.clip(0, total)
    white = np.maximum(_smoothed(power - reverberant * trace), 0.1 * _smoothed(power)) / dof
    return white + _LEAST_NOISE * total + _TINY, reverberant


def _smoothed(values: Real) -> Real:
    width = 2 * _NEIGHBOURS + 1
    return np.convolve(np.pad(values, _NEIGHBOURS, "edge"), np.ones(width) / width, "valid")


def _inverted(matrices: Complex) -> Complex:
    """Of positive definite (K, K, ...), in place: for many tiny ones LAPACK is far slower."""
    for pivot in range(len(matrices)):
        scale = 1 / matrices[pivot, pivot].real
        matrices[pivot, pivot] = 1
        matrices[pivot] *= scale
        for row in range(len(matrices)):
            if row != pivot:
                factor = matrices[row, pivot].copy()
                matrices[row, pivot] = 0
                matrices[row] -= factor * matrices[pivot]
    return matrices


def without_echoes_of_others(spectra: Complex, sources: Complex, reverberant: Real) -> Complex:
    """`sources`, masked as far as the sound is reverberant.

    A source's echoes come from every side, so its transfer vector cannot null them. They are learnt
    as a mixture of complex angular central Gaussians, which starts from the direct sound's shares.
    """
    n_mics, n_sources = spectra.shape[1], sources.shape[1]
    power = np.mean(abs(spectra) ** 2, axis=1)
    share = np.average(
        reverberant / (power.mean(axis=1) + _TINY), weights=power.mean(axis=1) ** 0.5 + _TINY
    )
    trust = share**2 / (share**2 + _MASK_ERROR**2)
    if n_sources < 2 or trust < 0.05 or spectra.shape[2] < 2 * n_mics:
        return sources
    unit = spectra / np.sqrt(n_mics * power + _TINY)[:, None]
    adjoint = np.ascontiguousarray(unit.conj().mT)
    masks = abs(sources) ** 2 + _TINY
    masks /= masks.sum(axis=1, keepdims=True)
    distance, fit = np.ones_like(masks), np.empty_like(masks)
    says = (power / (power + _QUIET * power.mean(axis=1, keepdims=True) + _TINY))[:, None]
    for _ in range(_ROOM_ROUNDS):
        for source in range(n_sources):
            shape = (unit * (says * masks / distance)[:, source, None]) @ adjoint
            shape /= np.einsum("fmm->f", shape).real[:, None, None] + _TINY
            root = np.linalg.cholesky(shape + 1e-7 * np.eye(n_mics))
            whitened = np.linalg.inv(root) @ unit
            distance[:, source] = np.sum(whitened.real**2 + whitened.imag**2, axis=1) + _TINY
            log_det = 2 * np.log(np.einsum("fmm->fm", root).real).sum(axis=1, keepdims=True)
            fit[:, source] = -n_mics * np.log(distance[:, source]) - log_det
        # Who speaks when is shared by all bins, which keeps the sources in one order.
        masks = np.exp(fit - fit.max(axis=1, keepdims=True)) * (masks.mean(axis=0) + 1e-3)
        masks /= masks.sum(axis=1, keepdims=True)
    return sources * (1 - trust + trust * masks)
