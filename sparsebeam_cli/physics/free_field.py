"""Monopoles and plane waves in open space, in uniform flow or behind a shear layer."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics import flow
from sparsebeam_cli.physics.medium import Medium, ShearLayer
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.phasors import Paths, phasors
from sparsebeam_cli.physics.propagation import Propagation


def travel(receivers_m: Real, points: Real, medium: Medium, plane_waves: bool) -> Paths:
    """Paths from N positions (gain 1/r) or from N directions (gain 1, no delay at the origin).

    In flow a direction is where a far source stands, not the normal of its wave fronts.
    """
    mach = np.array(medium.mach, float)
    flows = mach.any()
    if flows:
        _check_flow(mach, medium.shear_layer, plane_waves)
    if plane_waves:
        slowness = flow.convected_slowness(points.T, mach) if flows else -points.T
        delay_s = receivers_m @ slowness / medium.sound_speed_m_s
        return Paths(delay_s, np.ones_like(delay_s))
    if not flows:
        length_m: Real = np.zeros((len(receivers_m), len(points)))
        gain: Real = np.empty_like(length_m)  # scratch until the end: fresh memory is slow to touch
        for receiver_axis, point_axis in zip(receivers_m.T, points.T.copy(), strict=True):
            np.subtract(receiver_axis[:, None], point_axis, out=gain)
            length_m += np.square(gain, out=gain)
        np.reciprocal(np.sqrt(length_m, out=length_m), out=gain)
    elif medium.shear_layer is None:
        length_m, gain = flow.convected(receivers_m.T[..., None] - points.T[:, None], mach)
    else:
        normal = np.array(medium.shear_layer.normal) / np.linalg.norm(medium.shear_layer.normal)
        height_m = (receivers_m - medium.shear_layer.point_m) @ normal
        offset_m = receivers_m.T[..., None] - points.T[:, None]
        length_m, gain = flow.through_layer(offset_m, height_m[:, None], mach, normal)
    length_m /= medium.sound_speed_m_s
    return Paths(length_m, gain)


def _check_flow(mach: Real, layer: ShearLayer | None, plane_waves: bool) -> None:
    if mach @ mach >= 1:
        raise InputError(
            "medium.mach is supersonic; give the flow's velocity divided by the sound speed."
        )
    if layer is not None and plane_waves:
        raise InputError(
            "A shear layer bends each ray by where its source is, which a grid of directions does "
            "not say; use grid.kind: positions."
        )
    if layer is not None and abs(mach @ layer.normal) > 1e-9:
        raise InputError(
            "The flow crosses medium.shear_layer; give a medium.mach that is parallel to it."
        )


@dataclass(frozen=True, eq=False)
class FreeField(Model):
    """The `Propagation` in which sound takes one path from a source to a microphone."""

    mics_m: Real  # (M, 3)
    reference_m: Real  # (3,)
    points: Real  # (N, 3), as `Grid.points`
    plane_waves: bool
    medium: Medium = field(default_factory=Medium)

    @cached_property
    def reference_paths(self) -> Paths:
        """From each point to the reference, (N,)."""
        delay_s, gain = travel(self.reference_m[None], self.points, self.medium, self.plane_waves)
        return Paths(delay_s[0], gain[0])

    @cached_property
    def paths(self) -> Paths:
        """From each point to each microphone, relative to the reference, (M, N)."""
        delay_s, gain = travel(self.mics_m, self.points, self.medium, self.plane_waves)
        delay_s -= self.reference_paths.delay_s
        gain /= self.reference_paths.gain
        return Paths(delay_s, gain)

    def magnitudes(self, frequency_hz: Real) -> Real:
        return self.paths.gain[None]

    def column_norms(self, frequency_hz: Real) -> Real:
        return np.broadcast_to(self._norms, (len(frequency_hz), len(self.points)))

    @cached_property
    def _norms(self) -> Real:
        return np.sqrt(np.einsum("mn,mn->n", self.paths.gain, self.paths.gain))

    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        return phasors(frequency_hz, self.paths, single)

    def _columns_of(self, cells: Index, frequency_hz: Real, single: bool) -> Complex:
        delay_s, gain = self.paths
        return phasors(frequency_hz, Paths(delay_s[:, cells], gain[:, cells]), single)

    def at(self, points: Real) -> Self:
        return replace(self, points=points)

    def at_positions(self, points_m: Real) -> Self:
        return replace(self, points=points_m, plane_waves=False)


def direct_sound(model: Propagation) -> FreeField:
    """Of monopoles at the same points, without echoes or a body."""
    if isinstance(model, FreeField):
        return model
    return FreeField(model.mics_m, model.reference_m, model.points, model.plane_waves, model.medium)
