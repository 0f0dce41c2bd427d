"""Which of an input's channels are microphones, and which rows of a table belong to them.

Channels are numbered as in the recording, also where the input is a spectra file of some of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sparsebeam_cli.config.sections import Input
from sparsebeam_cli.datatypes import Index
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5.spectra_origin import SpectraOrigin
from sparsebeam_cli.io.units import PASCALS, UNKNOWN_UNIT

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class ChannelChoice:
    name: str  # of the input
    n_channels: int  # of the recording
    stored: list[int]  # those in the input, in its order
    listed: list[int] | None  # input.channels
    used: list[int]  # in the geometry's order
    warnings: list[str]
    placeless: list[int]  # the tacho and the reference

    @property
    def columns(self) -> Index:
        return np.array([self.stored.index(channel) for channel in self.used])

    @property
    def unused(self) -> list[int]:
        return sorted(set(range(self.n_channels)) - set(self.used))

    def geometry_channels(self, n_rows: int) -> list[int]:
        """The channel of each row."""
        if self.listed is not None and n_rows == len(self.listed):
            return self.listed
        return self._channels_of(n_rows, "geometry")

    def by_channel(self, entries: Sequence[Entry], filler: Entry, what: str) -> list[Entry]:
        """An entry for each channel of the recording, from those for all or for the microphones."""
        given = dict(zip(self._channels_of(len(entries), what), entries, strict=True))
        return [given.get(channel, filler) for channel in range(self.n_channels)]

    def _channels_of(self, count: int, what: str) -> list[int]:
        every = list(range(self.n_channels))
        placed = [channel for channel in self.listed or every if channel not in self.placeless]
        for channels in (every, self.listed, placed, self.used, self.stored):
            if channels is not None and len(channels) == count:
                return channels
        in_use = f", {len(self.used)} of them in use," if self.unused else ","
        fix = "list the microphones' channels in input.channels, or the others in"
        if count > len(self.used):
            fix = "give one entry for each channel, or for each that is not in"
        raise InputError(
            f"{self.name} has {self.n_channels} channels{in_use} but the {what} has {count}; "
            f"{fix} input.exclude_channels."
        )


def choose_channels(
    settings: Input, origin: SpectraOrigin, units: Sequence[str], name: str
) -> ChannelChoice:
    """`units` are those of the input's columns, where they differ."""
    highest_named = {
        key: max(getattr(settings, key) or [0]) for key in ("channels", "exclude_channels")
    }
    for key, highest in (highest_named | settings.other_channels).items():
        if highest >= origin.n_channels:
            raise InputError(
                f"input.{key} names channel {highest}, but {name} has "
                f"{origin.n_channels} channels; count them from 0."
            )
    placeless = list(settings.other_channels.values())
    available = set(origin.channels) - {*settings.exclude_channels, *placeless}
    used = [channel for channel in settings.channels or origin.channels if channel in available]
    warnings = []
    if units and settings.channels is None and sum(units[at] in PASCALS for at in used) > 1:
        others = [at for at in used if units[at] not in (*PASCALS, UNKNOWN_UNIT)]
        used = [channel for channel in used if channel not in others]
        if others:
            named = ", ".join(f"{channel} ({units[channel]})" for channel in others)
            warnings.append(
                f"Left out of {name}, since the unit is no pressure: channel {named}; "
                "input.channels would choose otherwise."
            )
    if len(used) < 2:
        raise InputError(
            f"Only {len(used)} channel of {name} is in use, and locating takes at least 2; "
            "give all of the array's channels, in one file or as one mono audio file each."
        )
    return ChannelChoice(
        name, origin.n_channels, origin.channels, settings.channels, used, warnings, placeless
    )
