"""The axes and the units of length that a table's words state."""

import re
from collections.abc import Iterable

METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "in": 0.0254, "inch": 0.0254, "ft": 0.3048}
_SPELLINGS = {
    "mm|millimet(?:er|re)s?": "mm",
    "cm|[cz]entimet(?:er|re)s?": "cm",
    "m|met(?:er|re)s?": "m",
    "inch|inches": "inch",
    "ft|feet": "ft",
}
_FILLER = "(?:mic|microphone|pos|position|coord|coords|coordinate|koordinate|axis|loc)*"
_JOINED_NAME = re.compile(rf"{_FILLER}([xyz]){_FILLER}({'|'.join(_SPELLINGS)})?")
# All that a statement of the unit is made of. Any other word may be what the unit belongs to.
_SUBJECT = re.compile(
    "units?|einheit(en)?|pos|position(s|en)?|coords?|coordinates?|koordinaten|dimensions|geometry"
    "|locations|lengths|values|angaben|[xyz]|xyz"
)
_NEUTRAL = re.compile(
    "all|alle|the|of|and|are|is|in|given|measured|expressed|note|length|cartesian|array|mics?"
    "|microphones?|mikrofone?|sensors?|hydrophones?|channels?|spiral|ring|grid|points?"
    "|relative|to|from|with|respect|origin|cent(er|re)|centroid|for|each"
)
_UNIT_WORD = re.compile(rf"(?<![^\W_])(?:{'|'.join(_SPELLINGS)})(?![\w/^])")
_VALUE_FOLLOWS = re.compile(r"[\s)\]]*[:=]?\s*[(\[]?[-+.]?\d")


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def axis_of(name: str) -> str | None:
    words = words_of(name)
    if joined := _JOINED_NAME.fullmatch("".join(words)):
        return joined[1]
    axes = {"x", "y", "z"}.intersection(words)
    is_other = {"n", "normal", "error", "err", "std", "sigma", "sensitivity"}.intersection(words)
    return axes.pop() if len(axes) == 1 and not is_other else None


def unit_in_name(name: str) -> str | None:
    """Of a column or a variable."""
    words = words_of(name)
    joined = _JOINED_NAME.fullmatch("".join(words))
    units = map(_unit, [joined[2] or ""] if joined else reversed(words))
    return next(filter(None, units), "inch" if words[-1:] == ["in"] else None)


def stated_units(lines: Iterable[str]) -> set[str]:
    """From "Units: mm" or "positions in cm", and not from "500 mm ring" or "Diameter (mm): 4"."""
    stated = set()
    for line in map(str.lower, lines):
        line = re.sub(r"(?<=[(\[:=]) *in(?=\W*$)", " inch", line)
        line = re.sub(r"[,;\t]+(?=[-+ .\d]+($|[,;\t]))", " ", line)  # a value in the next cell
        clauses = [each for each in re.split(r"[,;\t|]|\. | - ", line) if each.strip(' "')]
        for clause in clauses:
            for found in re.finditer(_UNIT_WORD, clause):
                before, after = clause[: found.start()], clause[found.end() :]
                if re.search(r"\d\s*$", before) or _VALUE_FOLLOWS.match(after):
                    continue
                # A title may stand before a colon or a comma, but then a subject must follow.
                after_title = words_of(before.rpartition(":")[2] + after)
                has_subject = any(map(_SUBJECT.fullmatch, after_title))
                if _is_statement(words_of(line)) or (has_subject and _is_statement(after_title)):
                    stated.add(str(_unit(found[0])))
    return stated


def _is_statement(words: list[str]) -> bool:
    return all(
        _SUBJECT.fullmatch(word) or _NEUTRAL.fullmatch(word) or _unit(word) for word in words
    )


def _unit(word: str) -> str | None:
    return next((unit for names, unit in _SPELLINGS.items() if re.fullmatch(names, word)), None)
