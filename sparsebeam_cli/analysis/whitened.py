"""Spectra and steering vectors after the noise has been made white."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real, Spectra
from sparsebeam_cli.physics.propagation import Paths, phasors


@dataclass(frozen=True, eq=False)
class Whitened:
    spectra: Spectra
    whitener: Complex | Real  # (F, M, M), or its diagonal (F, M)

    @classmethod
    def by(cls, noise: Complex, spectra: Spectra) -> Self:
        """`noise` is each bin's noise CSM, or its diagonal; its scale does not matter."""
        if noise.ndim == 2:
            return cls(spectra, 1 / np.sqrt(noise.real))
        return cls(spectra, np.linalg.inv(np.linalg.cholesky(noise)))

    def select(self, bins: slice | Index) -> Self:
        return type(self)(self.spectra.select(bins), self.whitener[bins])

    def apply(self, columns: Complex) -> Complex:
        """To (F, M, K), whose precision it keeps."""
        whitener = self.whitener.astype(columns.dtype)
        return whitener[..., None] * columns if whitener.ndim == 2 else whitener @ columns

    def transfer(self, paths: Paths) -> Complex:
        return self.apply(phasors(self.spectra.frequency_hz, paths))

    @cached_property
    def csm(self) -> Complex:
        return self.apply(self.apply(self.spectra.csm).conj().mT)

    @property
    def factor(self) -> Complex:
        """Y with Y Y^H = `csm`: orthogonal columns, strongest first."""
        spectra = self.spectra
        if spectra.snapshots is None or spectra.n_snapshots >= self.whitener.shape[1]:
            return Spectra(spectra.frequency_hz, spectra.n_snapshots, stored_csm=self.csm).factor
        factor = self.apply(spectra.factor)
        if spectra.n_snapshots == 1:
            return factor
        return factor @ np.linalg.eigh(factor.conj().mT @ factor).eigenvectors[..., ::-1]

    def unmixed(self, paths: Paths) -> Complex:
        """(F, K, K): the least-squares CSM of the sources in each bin, less the noise's part."""
        channels, count = paths.gain.shape
        transfer = self.transfer(paths)
        gram = transfer.conj().mT @ transfer
        focused = transfer.conj().mT @ self.csm @ transfer
        inverse = np.linalg.inv(gram * (1 + 1e-9 * np.eye(count)))
        whole = np.einsum("fmm->f", self.csm).real
        noise = (whole - np.einsum("fkl,flk->f", inverse, focused).real) / (channels - count)
        # Where the array cannot tell sources apart, a ridge keeps the misfit from swelling them.
        ridge = (noise / np.maximum(whole, 1e-300)).clip(min=0)[:, None, None] + 1e-9
        inverse = np.linalg.inv(gram * (1 + ridge * np.eye(count))) * (1 + ridge)
        return inverse @ (focused - noise[:, None, None] * gram) @ inverse
