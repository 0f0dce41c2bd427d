"""What every estimator is given."""

from dataclasses import dataclass, replace
from typing import Self

from sparsebeam_cli.datatypes import Grid, Index, Real, Spectra
from sparsebeam_cli.physics.propagation import Propagation


@dataclass(frozen=True, eq=False)
class Problem:
    """Some neighbouring bins of one frame; a whole band if the method couples its bins."""

    spectra: Spectra
    grid: Grid
    model: Propagation
    background: Spectra | None = None  # the same bins, recorded without the sources
    is_band: bool = False  # the bins are summed into one map, so they share their sources
    radiates: bool = False  # holography needs the sources' whole field

    @property
    def column_norms(self) -> Real:
        """Of the transfer matrix, (F, N)."""
        return self.model.column_norms(self.spectra.frequency_hz)

    def select(self, bins: slice | Index) -> Self:
        return replace(
            self,
            spectra=self.spectra.select(bins),
            background=self.background and self.background.select(bins),
        )
