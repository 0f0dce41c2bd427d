"""The order of channels that have names."""

import re
from collections.abc import Sequence


def natural_key(name: str) -> list[str | int]:
    """Sorts mic2 before mic10."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def without_numbers(name: str) -> str:
    return re.sub("[0-9]+", "#", name.lower())


def is_alphabetical(names: Sequence[str]) -> bool:
    """By character codes, or as most locales sort: whatever the case and the punctuation."""
    lowered = [name.lower() for name in names]
    bare = [re.sub(r"[\W_]", "", name) for name in lowered]
    return any(keys == sorted(keys) for keys in (list(names), lowered, bare))


def meant_order(names: Sequence[str]) -> list[str]:
    """As given, unless numbered names were sorted to mic1, mic10, mic2, which nobody means."""
    columns = zip(*map(natural_key, names), strict=False)
    differing = next((column for column in columns if len(set(column)) > 1), ("",))
    if isinstance(differing[0], int) and is_alphabetical(names):
        return sorted(names, key=natural_key)
    return list(names)


def numbers_ascend(labels: Sequence[str]) -> bool:
    """Among the labels that differ in nothing but their numbers."""
    families: dict[str, list[str]] = {}
    for label in labels:
        families.setdefault(without_numbers(label), []).append(label)
    return all(family == sorted(family, key=natural_key) for family in families.values())
