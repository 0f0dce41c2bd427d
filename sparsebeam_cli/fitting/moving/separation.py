"""The signals of sources whose places are known, by least squares, and how well they part."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.fitting.moving.stretches import Stretch
from sparsebeam_cli.solvers.moving_focus import Instants, focus, paths, radiate

_MOST_SWEEPS = 12
_SETTLED = 1e-3  # of a signal's power, by which a sweep still changes it


@dataclass(eq=False)
class Emitter:
    parameters: Real  # (6,): its place, and the tilt of its directivity
    moves: bool  # with the object; or else it stands still
    start: Real  # (6,), the mean of its prior
    precision: Real  # (6, 6), of that prior
    scales: Real  # (6,), the changes that would make it quite another source
    step_rad: float = np.inf  # the last by which it was refined

    @property
    def place_m(self) -> Real:
        return self.parameters[:3]


@dataclass(eq=False)
class Parted:
    """A stretch as the signals of some emitters, and what they leave."""

    stretch: Stretch
    residual: Complex = field(init=False)
    signals: dict[Emitter, Complex] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.residual = self.stretch.signals.copy()

    def take(self, emitter: Emitter) -> float:
        """Move what the residual holds of it to its signal. Returns the share that this changes."""
        instants = self.stretch.instants(emitter.moves)
        change = focus(self.residual, instants, emitter.parameters[None]).signals[0]
        radiate(self.residual, instants, emitter.parameters, -change)
        signal = self.signals[emitter] = self.signals.get(emitter, 0) + change
        core = self.stretch.core if emitter.moves else self.stretch.heard_core
        return float((np.linalg.norm(change[core]) / (np.linalg.norm(signal[core]) + 1e-30)) ** 2)

    def put_back(self, emitter: Emitter) -> None:
        if (signal := self.signals.pop(emitter, None)) is not None:
            radiate(self.residual, self.stretch.instants(emitter.moves), emitter.parameters, signal)

    def part(self, emitters: Sequence[Emitter]) -> None:
        """Gauss and Seidel's sweeps. What the array cannot part stays with the first emitter."""
        for _ in range(_MOST_SWEEPS if len(emitters) > 1 else 1):
            if max([self.take(each) for each in emitters], default=0) < _SETTLED:
                break


def separability(instants: Instants, sources: Real, wavenumbers: Real) -> tuple[Real, Real]:
    """For K moving sources: the squared norms of their wavefronts, (T, K), and the share of each
    that no other wavefront holds, (F, T, K). Noise in a signal goes as one over their product.
    """
    lengths_m, gains = (each.transpose(1, 0, 2) for each in paths(instants, sources)[:2])
    norms = np.vecdot(gains, gains)
    unit = (
        np.exp(-1j * np.multiply.outer(wavenumbers, lengths_m)) * gains / np.sqrt(norms)[..., None]
    )
    gram = unit @ unit.conj().mT + 1e-3 * np.eye(len(sources))
    return norms, 1 / np.diagonal(np.linalg.inv(gram), axis1=2, axis2=3).real
