import numpy as np
import pytest

from sparsebeam_cli.solvers.evidence import NoiseModel, maximise
from sparsebeam_cli.solvers.evidence_scan import Search
from tests.truth import gaussian

CHANNELS, CELLS = 12, 60
EDGES = np.c_[np.arange(CELLS - 1), np.arange(1, CELLS)]


class Matrices:
    def __init__(self, transfer):
        self.transfer, self.norms = transfer, np.linalg.norm(transfer[0], axis=0)

    def whole(self, bins):
        return self.transfer[bins].astype(np.complex64)

    def chosen(self, bins, cells):
        return np.take_along_axis(self.transfer[bins], cells[:, None, None], axis=3)


def random_transfer(rng, bins):
    return np.exp(2j * np.pi * rng.uniform(size=(bins, CHANNELS, CELLS)))


def random_powers(rng, *shape):
    """Four cells in each row, which hold 0.9 of a channel's power."""
    powers = rng.uniform(0.1, 1, (*shape, CELLS)) * (np.arange(CELLS) < 4)
    return rng.permuted(0.9 * powers / powers.sum(axis=-1, keepdims=True), axis=-1)


def model_csm(transfer, powers, noise):
    return (transfer * powers[..., None, :]) @ transfer.conj().mT + noise


def fit(transfer, csm, bins, noise=None, snapshots=1e4, allowed=None):
    search = Search(Matrices(transfer), EDGES, np.ones(CELLS, bool) if allowed is None else allowed)
    return maximise(np.linalg.cholesky(csm), bins, search, noise or NoiseModel(), snapshots)


def cost(csm, model):
    return np.linalg.slogdet(model)[1] + np.trace(np.linalg.solve(model, csm)).real


def test_exact_csms_give_their_own_powers_side_by_side():
    rng = np.random.default_rng(0)
    transfer, powers = random_transfer(rng, 20), random_powers(rng, 20)
    found = fit(transfer, model_csm(transfer, powers, 0.1 * np.eye(CHANNELS)), np.c_[:20])
    assert found.converged.all()
    np.testing.assert_allclose(found.powers, powers, atol=2e-3)
    np.testing.assert_allclose(found.variances, 0.1, rtol=0.01)


def test_bins_share_their_powers_but_not_their_noise():
    rng = np.random.default_rng(1)
    transfer, powers, white = (
        random_transfer(rng, 6),
        random_powers(rng),
        np.geomspace(0.01, 0.3, 6),
    )
    csm = model_csm(transfer, powers, white[:, None, None] * np.eye(CHANNELS))
    found = fit(transfer, csm, np.arange(6)[None])
    np.testing.assert_allclose(found.powers[0], powers, atol=2e-3)
    np.testing.assert_allclose(found.variances[0, :, 0], white, rtol=0.02)


def test_uneven_and_correlated_noise_are_told_apart():
    rng = np.random.default_rng(2)
    transfer, powers = random_transfer(rng, 1), random_powers(rng)
    channels = rng.permutation(np.geomspace(0.02, 0.4, CHANNELS))
    field = np.sinc(0.3 * (np.arange(CHANNELS)[:, None] - np.arange(CHANNELS)))
    csm = model_csm(transfer, powers, np.diag(channels) + 0.2 * field)
    found = fit(transfer, csm, np.c_[:1], NoiseModel("tested", "tested", field[None]))
    np.testing.assert_allclose(found.powers[0], powers, atol=0.02)
    # The channels' levels are drawn towards their mean, on purpose.
    np.testing.assert_allclose(found.variances[0, 0], channels, atol=0.06, rtol=0.15)
    assert found.field_level[0, 0] == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_the_evidence_is_that_of_the_slow_fixed_point_but_for_chance(seed):
    rng, snapshots = np.random.default_rng(seed), 400
    transfer, powers = random_transfer(rng, 1), random_powers(rng)
    matrix, identity = transfer[0], np.eye(CHANNELS)
    data = matrix * np.sqrt(powers) @ gaussian(rng, CELLS, snapshots)
    data += np.sqrt(0.1) * gaussian(rng, CHANNELS, snapshots)
    csm = data @ data.conj().T / snapshots
    columns, levels = np.c_[matrix, identity], np.full(CELLS + CHANNELS, 0.1)
    for _ in range(1000):
        filters = np.linalg.solve(model_csm(columns, levels, 0), columns)
        measured, expected = (np.vecdot(filters, x, axis=0).real for x in (csm @ filters, columns))
        levels[:CELLS] *= np.sqrt(measured / expected)[:CELLS]
        levels[CELLS:] *= np.sqrt(measured[CELLS:].sum() / expected[CELLS:].sum())
    found = fit(transfer, csm[None], np.c_[:1], snapshots=snapshots)
    ours = cost(csm, model_csm(matrix, found.powers[0], np.diag(found.variances[0, 0])))
    # The fixed point also keeps every cell that gains by chance: half a nat for half of them.
    assert 0 <= snapshots * (ours - cost(csm, model_csm(columns, levels, 0))) < CELLS / 2
    np.testing.assert_allclose(found.powers[0], levels[:CELLS], atol=0.01)
    assert found.powers[0, powers == 0].sum() < 0.01


def test_cells_that_are_not_allowed_stay_empty():
    rng = np.random.default_rng(3)
    transfer, powers = random_transfer(rng, 1), random_powers(rng)
    allowed = powers < powers.max()
    csm = model_csm(transfer, powers, 0.1 * np.eye(CHANNELS))
    found = fit(transfer, csm, np.c_[:1], allowed=allowed).powers[0]
    assert found[allowed].any()
    assert not found[~allowed].any()
