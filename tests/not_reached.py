"""Tests that state a right answer which the product does not give. The manual lists each limit.

They must fail: once one passes, take it out of this table and its limit out of the manual.
"""

_BY_LIMIT = {
    "Coherent sources leave too few values of a wavefront to be tested on": [
        "test_two_loudspeakers_with_one_signal_are_two_rows_in_a_band[4-tone]",
        "test_two_loudspeakers_with_one_signal_are_two_rows_in_a_band[4-noise]",
        "test_delay_and_sum_does_not_take_three_coherent_sources_for_noise[1]",
        "test_one_snapshot_of_a_wide_source_is_not_taken_for_noise[20]",
        "test_one_snapshot_of_a_wide_source_is_not_taken_for_noise[40]",
    ],
    "On four unequal microphones a source's distance cannot be told from its directivity": [
        "test_low_sounds_close_to_four_microphones[383]",
    ],
    "One snapshot of a diffuse field passes too often": [
        "test_one_snapshot_of_noise_seldom_lists_a_source[True]",
    ],
    "Bins beside a loud, narrow sound are spoilt by its leakage": [
        "test_random_recordings_have_the_right_rows[ibf-seeds0]",
        "test_random_recordings_have_the_right_rows[bbf-seeds1]",
    ],
    "An extended source is several points": [
        "test_an_in_phase_patch_of_many_wavelengths_is_one_row",
        "test_the_airfoil_s_strongest_points_are_on_its_trailing_edge[ibf]",
        "test_the_airfoil_s_strongest_points_are_on_its_trailing_edge[sbl]",
    ],
}
NOT_REACHED = {test: limit for limit, tests in _BY_LIMIT.items() for test in tests}
