"""How a source at each of some points reaches the microphones. Time factor exp(+j omega t).

Outside `physics`, code sees columns of the transfer matrix, and never delays or gains. So a model
may have echoes, or columns whose norms depend on frequency. `model.py` is a base for such models.
"""

from collections.abc import Hashable
from typing import Protocol, Self

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.physics.medium import Medium


class Propagation(Hashable, Protocol):
    @property
    def mics_m(self) -> Real:
        """(M, 3)."""

    @property
    def reference_m(self) -> Real:
        """(3,), where levels and phases refer to."""

    @property
    def points(self) -> Real:
        """(N, 3), as `Grid.points`."""

    @property
    def plane_waves(self) -> bool:
        """Whether `points` are directions."""

    @property
    def medium(self) -> Medium: ...

    def transfer(
        self, frequency_hz: float | Real, cells: Index | None = None, single: bool = False
    ) -> Complex:
        """A[m, n]: pressure at microphone m when point n causes 1 at the reference.

        (M, N) for one frequency and (F, M, N) for several; only the columns `cells` if given.
        `single` gives complex64, several times faster. The result may be shared: it is read-only.
        """

    def magnitudes(self, frequency_hz: Real) -> Real:
        """|A|, (F, M, N), or (1, M, N) if it is the same at every frequency."""

    def column_norms(self, frequency_hz: Real) -> Real:
        """The norm of each column of A, (F, N)."""

    def to_reference(self, frequency_hz: float) -> Complex:
        """Pressure at the reference from a unit source, (N,): exp(-jk r0) / r0, or 1."""

    def monopoles(self, frequency_hz: float) -> tuple[Real, Complex]:
        """The S monopoles that make up the source at each point when its level is 1, before any
        absorption: their positions, (S, N, 3), and their strengths in Pa m, (S, N).
        """

    def diffuse_coherence(self, frequency_hz: Real) -> Real:
        """Of equal, uncorrelated plane waves from all directions, (F, M, M)."""

    def covers(self, frequency_hz: Real) -> Mask:
        """The frequencies at which the model holds, (F,)."""

    def at(self, points: Real) -> Self:
        """The same array and medium, for other points of the same kind."""

    def at_positions(self, points_m: Real) -> Self:
        """The same for point sources, also where the grid holds directions."""
