"""Acoular's XML files: one <pos> element for each microphone."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.table import to_number


def is_xml(text: str) -> bool:
    return text.lstrip().startswith("<")


def pos_attributes(text: str, path: Path, names: tuple[str, ...]) -> tuple[Real, list[str]]:
    """(microphones, names), and each microphone's label. A z that no element has is 0."""
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML ({error}); correct it there.") from None
    elements = [
        {key.lower(): value.strip() for key, value in element.items()}
        for element in root.iter()
        if element.tag.lower().rpartition("}")[2] == "pos"
    ]
    if not elements:
        raise InputError(f"{path} has no <pos> elements; give one for each microphone.")
    defaults = {} if any("z" in element for element in elements) else {"z": "0"}
    values = np.empty((len(elements), len(names)))
    for row, element in enumerate(elements):
        for column, name in enumerate(names):
            values[row, column] = to_number((defaults | element).get(name, ""))
            if not math.isfinite(values[row, column]):
                raise InputError(
                    f"<pos> element {row + 1} of {path} has no number as its {name}; "
                    "correct it, or check that this is the right file."
                )
    return values, [element.get("name", "") for element in elements]


def xml_notes(text: str) -> list[str]:
    """The comments, and the attributes that state a unit."""
    found = re.findall(r"""(?is)<!--(.*?)-->|\b(units?\s*=\s*["'][^"']*)""", text)
    return [line for comment, unit in found for line in (comment or unit).splitlines()]
