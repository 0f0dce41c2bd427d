"""The units that files state for their samples."""

import re

UNKNOWN_UNIT = "unit"
PASCALS = {
    **{"Pa": 1.0, "mPa": 1e-3, "uPa": 1e-6, "hPa": 100.0, "kPa": 1e3},
    **{"bar": 1e5, "mbar": 100.0, "ubar": 0.1, "psi": 6894.757},
}
_SPELLINGS = {
    r"pa|pascals?|n/m(\^|\*\*)?[2²]": "Pa",
    "v|volts?": "V",
    "|-|1|none|eu|counts?": UNKNOWN_UNIT,
}


def sample_unit(stated: str | None) -> str:
    """One spelling for each unit."""
    unit = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", stated or "").strip(" []()\0")
    usual = (name for pattern, name in _SPELLINGS.items() if re.fullmatch(pattern, unit.lower()))
    return next(usual, unit)


def amplitude_unit(stated: str) -> str:
    """The unit of an amplitude, from the name of it or of its square."""
    whole = sample_unit(stated)
    return whole if whole in PASCALS else sample_unit(stated.strip("[] ").rstrip("^*2² "))
