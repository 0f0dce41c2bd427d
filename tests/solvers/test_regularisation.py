import numpy as np
import pytest

from sparsebeam_cli.solvers.regularisation import most_probable


@pytest.mark.parametrize("eta2", [1e-7, 1e-3, 0.5, 20])
def test_the_model_s_own_csm_gives_its_parameters(eta2):
    eigenvalues = np.geomspace(5, 1e-9, 12)
    alpha2, found, bounded = most_probable(eigenvalues, 3 * (eigenvalues + eta2))
    np.testing.assert_allclose([alpha2, found], [3, eta2], rtol=1e-3)
    assert not bounded


def test_the_minimum_is_the_global_one():
    rng = np.random.default_rng(0)
    eigenvalues, energies = 10 ** rng.uniform(-6, 0, (2, 200, 8))

    def cost(eta2):
        totals = eigenvalues + eta2
        return np.log(totals).sum(axis=1) + 8 * np.log((energies / totals).mean(axis=1))

    largest = eigenvalues.max(axis=1, keepdims=True)
    searched = np.min([cost(largest * each) for each in np.geomspace(1e-12, 1e4, 2000)], axis=0)
    eta2 = most_probable(eigenvalues, energies)[1]
    assert (cost(eta2[:, None]) < searched + 0.02).all()


def test_white_data_meets_the_bound():
    _, eta2, bounded = most_probable(np.array([3.0, 2, 1]), np.ones(3), most_eta2=10)
    assert bounded
    assert eta2 == pytest.approx(20)
