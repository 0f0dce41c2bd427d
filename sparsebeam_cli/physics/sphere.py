"""Microphones in the surface of a rigid sphere.

For a source at distance r from the centre, and an angle g between it and a microphone, the pressure
over that at the centre in free field is Rayleigh's series

    -(r exp(jkr) / (k a^2)) sum_n (2n + 1) P_n(cos g) h_n(kr) / h_n'(ka).

Spherical Hankel functions overflow, so it is summed with their ratios t_n = h_n / h_(n-1).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.model import Derived
from sparsebeam_cli.physics.phasors import Paths, phasors
from sparsebeam_cli.solvers.matrices import squared
from sparsebeam_cli.solvers.row_blocks import row_blocks

NEAREST = 1.1  # radii from the centre; a source there takes 120 terms
_LEFT_OUT = 1e-5  # of the series
_ROUND = 0.05  # of the radius; ears and capsules stand off a sphere by less


def sphere_through(mics_m: Real) -> tuple[Real, float]:
    """The centre and the radius. Microphones on a circle are taken to lie on the equator."""
    offsets_m = mics_m - mics_m.mean(axis=0)
    squares = np.vecdot(offsets_m, offsets_m)
    centre_m = np.linalg.lstsq(2 * offsets_m, squares - squares.mean(), rcond=_ROUND)[0]
    radii_m = np.linalg.norm(offsets_m - centre_m, axis=1)
    if abs(radii_m / radii_m.mean() - 1).max() > _ROUND:
        raise InputError(
            f"The microphones lie {radii_m.min():.3g} to {radii_m.max():.3g} m from the centre of "
            "the sphere that fits them best, so not in its surface; correct array.positions, "
            "or remove array.body."
        )
    return centre_m + mics_m.mean(axis=0), float(radii_m.mean())


@dataclass(frozen=True, eq=False)
class RigidSphere(Derived):
    """A level is that at the reference without the sphere. The air is still."""

    centre_m: Real
    radius_m: float

    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        directions, nearness, to_centre = self._seen_from_the_centre
        ka, n_bins = self._ka(frequency_hz), len(frequency_hz)
        order = _order(ka.max(initial=0), nearness.max(initial=0))
        shape = n_bins, len(self.mics_m), len(directions)
        columns = np.empty(shape, np.complex64 if single else np.complex128)
        for block in row_blocks(len(directions), order * max(shape[:2])):
            if not (self.plane_waves and block.start):
                terms = _terms(ka, nearness[:1] if self.plane_waves else nearness[block], order)
            legendre = legvander(directions[block] @ self._normals.T, order)
            columns[..., block] = (legendre @ terms.view(float)).view(complex).T
        columns *= phasors(frequency_hz, to_centre, single)[:, None]
        return columns

    def column_norms(self, frequency_hz: Real) -> Real:
        """A plane wave's |H|^2 is a series in cos g too, so the microphones are summed once."""
        if not self.plane_waves:
            return super().column_norms(frequency_hz)
        ka = self._ka(frequency_hz)
        order = _order(ka.max(initial=0), 0)
        cosines, weights = leggauss(2 * order + 1)
        legendre = legvander(cosines, 2 * order)
        powers = squared(legendre[:, : order + 1] @ _terms(ka, np.zeros(1), order)[0])
        series = (powers.T * weights) @ legendre * (np.arange(2 * order + 1) + 0.5)
        return np.sqrt(series @ self._legendre_sums(2 * order))

    def _legendre_sums(self, order: int) -> Real:
        """(order + 1, N), over the microphones."""
        sums = self.__dict__.get("_sums", ())
        if len(sums) <= order:
            blocks = row_blocks(len(self.points), order * len(self.mics_m))
            parts = (legvander(self.points[each] @ self._normals.T, order) for each in blocks)
            sums = self.__dict__["_sums"] = np.hstack([each.sum(axis=1).T for each in parts])
        return np.asarray(sums[: order + 1])

    def diffuse_coherence(self, frequency_hz: Real) -> Real:
        ka = self._ka(frequency_hz)
        order = _order(ka.max(initial=0), 0)
        powers = squared(_terms(ka, np.zeros(1), order)[0]).T / (2 * np.arange(order + 1) + 1)
        legendre = legvander(self._normals @ self._normals.T, order)
        return np.tensordot(powers / powers.sum(axis=1, keepdims=True), legendre, (1, 2))

    def _ka(self, frequency_hz: Real) -> Real:
        ka = frequency_hz * (2 * np.pi * self.radius_m / self.medium.sound_speed_m_s)
        return ka.clip(min=1e-9)

    @cached_property
    def _normals(self) -> Real:
        offsets_m = self.mics_m - self.centre_m
        return offsets_m / np.linalg.norm(offsets_m, axis=1, keepdims=True)

    @cached_property
    def _seen_from_the_centre(self) -> tuple[Real, Real, Paths]:
        """Each point's direction, a / r, and its path there relative to that to the reference."""
        speed_m_s = self.medium.sound_speed_m_s
        if self.plane_waves:
            later_s = self.points @ (self.reference_m - self.centre_m) / speed_m_s
            return self.points, 0 * later_s, Paths(later_s, np.ones_like(later_s))
        offsets_m, (delay_s, gain) = self.points - self.centre_m, self.reference_paths
        ranges_m = np.linalg.norm(offsets_m, axis=1).clip(min=1e-9)
        to_centre = Paths(ranges_m / speed_m_s - delay_s, 1 / (ranges_m * gain))
        nearness = (self.radius_m / ranges_m).clip(max=1 / NEAREST)
        return offsets_m / ranges_m[:, None], nearness, to_centre


def _order(ka: float, nearness: float) -> int:
    """Past ka the terms of a plane wave die out fast, and those of a near source as (a / r)^n."""
    of_a_near_source = np.log(_LEFT_OUT) / np.log(max(nearness, 1e-9))
    return int(ka + max(5 * ka ** (1 / 3) + 3, of_a_near_source)) + 1


def _terms(ka: Real, nearness: Real, order: int) -> Complex:
    """The factors of P_0 to P_order, (N, order + 1, F)."""
    inverse = np.r_[1, nearness][:, None] / ka  # 1 / ka, and then 1 / kr for each source
    ratios = np.full((order + 1, *inverse.shape), 1j)
    for n in range(order):
        np.subtract((2 * n + 1) * inverse, 1 / ratios[n], out=ratios[n + 1])
    n_plus_1 = np.arange(1.0, order + 2)[:, None, None]
    own = (2 * n_plus_1 - 1) * np.exp(1j * ka) / (n_plus_1 - ka / ratios[:, :1])
    terms = np.cumprod(ratios[:, 1:] * (1 / ratios[:, :1]), axis=0) * own
    return np.ascontiguousarray(terms.swapaxes(0, 1))
