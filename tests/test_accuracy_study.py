"""A slice of the accuracy study, on scenes that its tables do not use."""

import numpy as np
import pytest

from benchmarks import accuracy, accuracy_scenes
from benchmarks.peers import acoular_maps
from sparsebeam_cli.sources.scoring import median_size, pooled


def at_2_khz(scenes):
    return [scene for scene in scenes if scene.frequency_hz == 2000]


def test_the_default_misses_at_most_half_as_many_as_acoulars_clean_sc():
    pytest.importorskip("acoular")
    scenes = at_2_khz(accuracy_scenes.point_scenes([77]))
    ours = pooled([accuracy.score_ours(scene, "ibf", 0.043) for scene in scenes])
    theirs = pooled(
        [
            accuracy.score_map(each, acoular_maps(each.problem, "Cleansc")[0], 0.043)
            for each in scenes
        ]
    )
    assert ours.misses <= theirs.misses / 2
    assert median_size(ours.level_errors_db) < 0.3


# Acoular's best in the study is 0.19 on incoherent sources, and 0.69 on those in phase.
@pytest.mark.parametrize(
    ("coherent", "name", "most"), [(0, "power-fused-lasso", 0.19), (1, "fused-lasso", 0.69 / 2)]
)
def test_the_fused_lasso_forms_keep_the_shape(coherent, name, most):
    errors = [
        accuracy.shape_error(scene, accuracy.run_ours(scene.problem, name)[0].power, blur=True)
        for scene in at_2_khz(accuracy_scenes.extended_scenes([77]))
        if scene.coherent == coherent
    ]
    assert np.median(errors) < most
