"""A tone is one row, in the map that holds its frequency, however its bins leak."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Real, Source, Spectra

_MARGIN = 2.0  # on the leakage that a steady tone would have


def with_whole_tones(
    spectra: Spectra, weights: Real, rows: list[Source], powers: Real, has_levels: bool = True
) -> list[Source]:
    """`powers`, (F, K), is what each row's source causes in a mean channel of each bin."""
    if spectra.leakage is None or not spectra.bin_width_hz:
        return rows
    tone_hz, tone_share, leaked = spectra.leakage
    is_peak = abs(tone_hz - spectra.frequency_hz) <= spectra.bin_width_hz / 2
    from_outside = leaked * ~np.isin(tone_hz, tone_hz[is_peak])
    kept = []
    for row, power in zip(rows, powers.T, strict=True):
        whole = weights @ power
        if weights @ (power - _MARGIN * from_outside).clip(min=0) < whole / 2:
            continue
        loudest = (weights * power).argmax()
        is_the_tone = power[loudest] > spectra.channel_power[loudest].mean() / 2
        own = tone_hz == tone_hz[loudest]
        if is_the_tone and weights[own] @ power[own] > whole / 2:
            # A band's edge splits a tone as a filter would. A single bin stands for all of it.
            share = tone_share[0] if len(power) == 1 and has_levels else 1
            details = row.details | {"tone_hz": float(tone_hz[loudest])}
            row = replace(row, power=row.power / share, details=details)
        kept.append(row)
    return kept
