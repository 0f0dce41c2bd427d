"""`mu: auto`: penalties in proportion to the noise, then reweighting and a refit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.estimators.penalties import Penalties
from sparsebeam_cli.solvers.products import apply_rows
from sparsebeam_cli.solvers.refit import Refit, refit
from sparsebeam_cli.solvers.statement import Solution, Statement, row_norms
from sparsebeam_cli.solvers.working_set import solve

T = dict(t0=.05, k=1.5, c1=1., ct=3.5, cl=2.5, mix=.3, n=2, d1=2., e1=3., dt=5., et=2., el=2., dl=4., pen=3., floor=.003, loose=3e-3, dim=1., redo=.6, log=False, bias=1.)


class Mus(NamedTuple):
    """Absolute values. None stands for `auto`."""

    mu_1: float | None
    mu_tv: float | None
    mu_2: float | None


class Fit(NamedTuple):
    mus: Mus
    solution: Solution
    refit: Refit
    noise: float  # the rms of the misfit at one microphone, allowing for the values fitted
    reweightings: int


def choose(
    unweighted: Statement,
    penalties: Penalties,
    given: Mus,
    tolerance: float,
    finish: Callable[[Statement, float, Solution], Solution] = solve,
) -> Fit:
    return _Search(unweighted, penalties, given).run(tolerance, finish)


class _Search:
    def __init__(self, unweighted: Statement, penalties: Penalties, given: Mus) -> None:
        self.statement, self.penalties, self.given = unweighted, penalties, given
        transfer, data = unweighted[:2]
        self.n_mics, self.n_cells = transfer.shape[1:]
        pull = data.conj().mT @ transfer
        self.peak = np.sqrt(np.vecdot(pull, pull, axis=1).real.sum(axis=0).max())
        self.iterations = 0
        self.reach = 1.0
        n_rows = len(penalties.sparsity) - self.n_cells
        if n_rows:
            columns = transfer[len(transfer) // 2].T.copy().view(float)
            contrast = np.median(self.norms(columns)[self.n_cells :])
            self.reach = 1 / max(contrast, 1e-3) / max(n_rows / self.n_cells, 1) ** T['dim']

    def norms(self, x: Real) -> Real:
        split = np.empty((len(self.penalties.sparsity), x.shape[1]))
        apply_rows(self.penalties.rows, x, split)
        return row_norms(split)

    def mus(self, noise: float, sparsity: float, fusion: float) -> Mus:
        cells = self.penalties.sparsity[: self.n_cells]
        mu_1 = sparsity / np.median(cells[cells > 0]) if cells.any() else T['ct'] * self.reach
        mu_2 = noise**2 * self.n_cells / np.vdot(self.statement.data, self.statement.data).real
        chosen = (noise * mu_1, noise * fusion * self.reach, mu_2)
        return Mus(*(auto if given is None else given for auto, given in zip(chosen, self.given)))

    def fit(self, mus, noise, last=None, relief=None, tolerance=None, solver=solve) -> Fit:
        weights = mus.mu_1 * self.penalties.sparsity + mus.mu_tv * self.penalties.fusion
        if relief is not None:
            weights /= 1 + relief
        statement = self.statement._replace(weights=weights, ridge=mus.mu_2)
        solution = solver(statement, tolerance or T['loose'], last and last.solution)
        self.iterations += solution.iterations
        refitted = refit(statement, solution.x, noise**2)
        spare = max(self.n_mics - T['k'] * refitted.freedom, 0.1 * self.n_mics)
        noise = max(np.sqrt(refitted.misfit / spare), T['floor'] * self.peak)
        count = last.reweightings + 1 if relief is not None else 0
        if T['log']: print('  mu %.3g %.3g'%(mus.mu_1/self.peak,mus.mu_tv/self.peak),'its',solution.iterations,'supp',solution.x.any(1).sum(),'dof %.1f noise %.4f'%(refitted.freedom,noise/self.peak))
        return Fit(mus, solution, refitted, noise, count)

    def reweighted(self, last, noise, fused, hint=0.0, tolerance=None, solver=solve):
        norms = self.norms(last.refit.x)
        unit = noise / self.peak * max(norms[: self.n_cells].max(), 1e-6 * self.peak)
        mus = self.mus(noise, T['d1'], T['dt']) if fused else self.mus(noise, T['dl'], 0)
        rate = (self.given.mu_1 is None) * np.sign(self.penalties.sparsity) / (T['e1'] if fused else T['el'])
        rate = rate + (self.given.mu_tv is None) * self.penalties.fusion / T['et']
        return self.fit(mus, noise, last, rate * (norms + hint) / unit, tolerance, solver)

    def run(self, tolerance, finish) -> Fit:
        fused = self.given.mu_tv != 0
        first = (T['c1'], T['ct']) if fused else (T['cl'], 0)
        noise = T['t0'] * self.peak
        best = self.fit(self.mus(noise, *first), noise)
        for _ in range(2):
            if T['redo'] < best.noise / noise < 1 / T['redo']:
                break
            noise = best.noise
            best = self.fit(self.mus(noise, *first), noise, best)
        noise = best.noise
        if self.given.mu_2 != 0:
            best = self.fit(self.mus(noise, *first), noise, best, None, tolerance, finish)
            return best._replace(solution=best.solution._replace(iterations=self.iterations))
        rival = None
        hint = 0.0
        if fused and self.given.mu_tv is None and self.given.mu_1 != 0:
            rival = self.fit(self.mus(noise, T['cl'], 0), noise)
            hint = T['mix'] * self.norms(rival.refit.x)
            rival = self.reweighted(rival, min(noise, np.sqrt(noise * rival.noise)), False)
        for _ in range(T['n'] - 1):
            best = self.reweighted(best, noise, fused, hint)
            noise, hint = np.sqrt(noise * best.noise), 0.0
        if rival:
            least = min(best.noise, rival.noise) ** 2
            cost = lambda fit: fit.refit.misfit / least + T['pen'] * fit.refit.freedom
            if T['log']: print('  cost',cost(best),cost(rival))
            if cost(rival) < cost(best) + T['bias']:
                best, fused, noise = rival, False, rival.noise
        best = self.reweighted(best, noise, fused, 0.0, tolerance, finish)
        return best._replace(solution=best.solution._replace(iterations=self.iterations))
