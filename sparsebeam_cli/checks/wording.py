"""Lists of channels in a sentence."""

from collections.abc import Iterable, Sequence

from sparsebeam_cli.datatypes import Index

MOST_NAMED = 12


def subject(channels: Index | Sequence[int], one: str = "is", several: str = "are") -> str:
    """As in "Channels 3 and 11 are"."""
    if len(channels) == 1:
        return f"Channel {channels[0]} {one}"
    return f"Channels {listed(channels)} {several}"


def listed(items: Iterable[object]) -> str:
    names = [str(item) for item in items]
    if len(names) > MOST_NAMED:
        names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
