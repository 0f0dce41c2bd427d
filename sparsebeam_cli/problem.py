"""What every estimator is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sparsebeam_cli.datatypes import Estimate, Grid, Spectra
from sparsebeam_cli.physics.propagation import Propagation


@dataclass(frozen=True, eq=False)
class Problem:
    """Some neighbouring bins of one frame; a whole band if the method couples its bins."""

    spectra: Spectra
    grid: Grid
    model: Propagation
    background: Spectra | None = None  # the same bins, recorded without the sources
    previous: Sequence[Estimate] | None = None  # the same bins, one frame earlier

    def select(self, bins: slice) -> Self:
        return replace(
            self,
            spectra=self.spectra.select(bins),
            background=self.background and self.background.select(bins),
            previous=self.previous and self.previous[bins],
        )
