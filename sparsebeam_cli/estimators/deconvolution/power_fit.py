"""Incoherent sources fitted to the CSM: `cmf`, `damas` and `power-fused-lasso`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sparsebeam_cli.datatypes import Estimate
from sparsebeam_cli.estimators.mu import Mu
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.problem import Problem

Tolerance = Annotated[float, Field(gt=0, lt=1)]


class Cmf(Options):
    name: Literal["cmf"] = "cmf"
    remove_diagonal: bool = True
    tolerance: Tolerance = 1e-6


class Damas(Options):
    name: Literal["damas"] = "damas"
    remove_diagonal: bool = True
    tolerance: Tolerance = 1e-6


class PowerFusedLasso(Options):
    name: Literal["power-fused-lasso"] = "power-fused-lasso"
    mu_1: Mu = "auto"
    mu_tv: Mu = "auto"
    remove_diagonal: bool = True
    # `admm` selects the built-in solver of the other convex methods, and so it does here.
    solver: Annotated[
        Literal["newton", "osqp"],
        BeforeValidator(lambda name: "newton" if name == "admm" else name),
    ] = "newton"
    tolerance: Tolerance = 1e-6

    @property
    def couples_bands(self) -> bool:
        """A given mu states the problem of one bin, so only `auto` pools them."""
        return self.mu_1 == self.mu_tv == "auto"


def cmf(problem: Problem, options: Cmf | Damas) -> list[Estimate]:
    """Covariance matrix fitting: the non-negative powers whose CSM is nearest to the measured."""
    settings = options.model_dump(exclude={"name"})
    return power_fused_lasso(problem, PowerFusedLasso(mu_1=0.0, mu_tv=0.0, **settings))


def damas(problem: Problem, options: Damas) -> list[Estimate]:
    """The map to which DAMAS converges.

    Its Gauss-Seidel sweeps with clipping are coordinate descent on the misfit of `cmf`.
    """
    return cmf(problem, options)


def power_fused_lasso(problem: Problem, options: PowerFusedLasso) -> list[Estimate]:
    """|S - A diag(q) A^H - noise|^2 + mu_1 sum(q) + mu_tv |D q|_1 over q >= 0, unit columns."""
    # SciPy's solvers are slow to import, and reading a config needs only the options.
    from sparsebeam_cli.estimators.deconvolution.power_priors import fit_bins

    return fit_bins(problem, options)
