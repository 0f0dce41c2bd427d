"""The keys of the Bayesian methods, and the priors that they name."""

from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.estimators.bayesian.apertures import Aperture
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.fitting.band import Noise
from sparsebeam_cli.settings import Positive

_PAPER_A_AND_B = 0.01
_DEFAULT_P = 1.0
_NEGLIGIBLE_FLOOR = 0.02  # of the aperture's mean


class Bf(Options):
    aperture: Aperture = "uniform"
    noise: Noise = "auto"

    @property
    def wants_onsets(self) -> bool:
        return self.couples_bands and self.noise in ("auto", "diffuse")


class Sbl(Bf):
    broadband: bool = False

    @property
    def couples_bins(self) -> bool:
        return self.broadband


class Ibf(Bf):
    prior: Literal["student-t", "generalized-gaussian"] = "student-t"
    a: Positive | None = None
    b: Positive | None = None
    p: Annotated[float, Field(ge=0, le=2)] | None = None
    start: Literal["evidence", "gaussian"] = "evidence"

    @model_validator(mode="after")
    def _keys_fit_the_prior(self) -> Self:
        defaults: dict[str, Any] = {"a": _PAPER_A_AND_B, "b": _PAPER_A_AND_B}
        if self.prior == "generalized-gaussian":
            defaults = {"p": _DEFAULT_P}
        for key in ("a", "b", "p"):
            if key not in defaults and getattr(self, key) is not None:
                other = "generalized-gaussian" if key == "p" else "student-t"
                raise ValueError(f"{key} belongs to prior: {other}; set that prior or remove {key}")
        # The defaults are filled in, so that a result's record states them.
        for key, value in defaults.items():
            if getattr(self, key) is None:
                object.__setattr__(self, key, value)
        return self

    def intensity(self, n_snapshots: float) -> partial[Real]:
        """Eq. 22 or 23, up to a factor, of chi^2 / n_snapshots; n_snapshots is B L."""
        if self.p is not None:
            return partial(_power, 1 - self.p / 2)
        return partial(np.add, self._floor(n_snapshots))

    @property
    def couples_bands(self) -> bool:
        return self.start == "evidence"

    def maximises_evidence(self, n_snapshots: float) -> bool:
        """Whether a cell without power keeps none, so that the start decides the result."""
        empties = (
            self.p < 1 if self.p is not None else self._floor(n_snapshots) <= _NEGLIGIBLE_FLOOR
        )
        return empties and self.start == "evidence"

    def blurs(self, n_snapshots: float) -> bool:
        """Whether the result is about as smooth as that of the Gaussian prior."""
        return self.p > 1.5 if self.p is not None else self._floor(n_snapshots) > 10

    def _floor(self, n_snapshots: float) -> float:
        # b against chi^2, whose mean Eq. 22 holds at n (n + b) / (n + a) for n snapshots.
        assert self.a is not None
        assert self.b is not None
        return self.b / n_snapshots * (n_snapshots + self.a) / (n_snapshots + self.b)


class Bbf(Ibf):
    @property
    def couples_bins(self) -> bool:
        return True


def _power(exponent: float, values: Real) -> Real:
    return values**exponent
