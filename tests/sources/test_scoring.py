import numpy as np
import pytest

from sparsebeam_cli.sources.scoring import Target, score


def along_x(*x_m):
    return np.c_[list(x_m), np.zeros((len(x_m), 2))]


def point(x_m, power):
    return Target(along_x(x_m), np.ones(1), power)


def test_hits_misses_and_false_sources():
    targets = [point(0, 1), point(1, 0.1), point(2, 0.01), point(3, 1)]
    found = score(
        targets, along_x(0.02, 1.5, 0.99, -0.03, 3), np.array([2, 1, 0.1, 0.1, 0.01]), 0.05
    )
    assert found.position_errors == pytest.approx([0.02, 0.01])
    assert found.level_errors_db == pytest.approx([3.0103, 0], abs=1e-4)
    assert (found.misses, found.false_sources) == (2, 2)


def test_one_listed_source_finds_only_one_of_a_close_pair():
    found = score([point(0, 1), point(0.03, 1)], along_x(0.02), None, 0.05)
    assert found == (pytest.approx([0.01]), [], 1, 0)


def test_an_extended_source_takes_all_that_lie_on_it():
    line = Target(along_x(*np.linspace(0, 1, 21)), np.ones(21), 4.0)
    found = score([line], along_x(0.2, 1.0), np.array([3.0, 1.0]), 0.05)
    assert found == (pytest.approx([0.1]), [0], 0, 0)


def test_nothing_listed_and_nothing_true():
    assert score([point(0, 1)], along_x(), np.zeros(0), 0.05) == ([], [], 1, 0)
    assert score([], along_x(0), np.ones(1), 0.05) == ([], [], 0, 1)
