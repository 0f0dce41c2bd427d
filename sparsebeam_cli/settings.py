"""Building blocks of config sections, shared by the schema and the methods' options."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.limits import MAX_GRID_POINTS


def as_listed(word: Any, choices: Iterable[str]) -> Any:
    """The choice that `word` spells in another letter case or with - for _, or else `word`."""
    if not isinstance(word, str):
        return word
    folded = word.lower().replace("-", "_")
    return next((each for each in choices if each.lower().replace("-", "_") == folded), word)


def parts_of(annotation: Any) -> Iterator[Any]:
    """An annotation and everything nested in it."""
    yield annotation
    for part in get_args(annotation):
        yield from parts_of(part)


class Section(BaseModel):
    """A strict, frozen part of the config. Its dump validates again to the same settings."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_users_type_it(cls, given: Any) -> Any:
        """Letter case is free in keys and choices, and a key left empty is a key left out."""
        if not isinstance(given, dict):
            return given
        choices = _choices_by_key(cls)
        tidy, seen = {}, set()
        for typed_key, value in given.items():
            key = as_listed(typed_key, choices)
            if key in seen:
                raise ValueError(f"{key} is given twice; keep one")
            seen.add(key)
            if value is not None or key not in choices:
                tidy[key] = as_listed(value, choices.get(key, ()))
        return tidy


@cache
def _choices_by_key(section: type[Section]) -> dict[str, list[str]]:
    return {
        key: [
            choice
            for part in parts_of(field.annotation)
            if get_origin(part) is Literal
            for choice in get_args(part)
            if isinstance(choice, str)
        ]
        for key, field in section.model_fields.items()
    }


def _numbers_from_file(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and info.context:
        return info.context["read_numbers"](value)
    return value


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Vector = Annotated[list[float], Field(min_length=3, max_length=3)]

# A file name is replaced by the file's numbers, so the resolved config needs no other file.
NumbersOrFile = Annotated[
    list[float] | list[list[float]],
    BeforeValidator(
        _numbers_from_file, json_schema_input_type=str | list[float] | list[list[float]]
    ),
]


class Range(Section):
    """Evenly spaced values, both ends included."""

    start: float
    stop: float
    step: Positive

    @model_validator(mode="after")
    def _ascends_within_the_limit(self) -> Self:
        if self.stop < self.start:
            raise ValueError("stop is below start; swap them")
        if (self.stop - self.start) / self.step >= MAX_GRID_POINTS:
            raise ValueError(
                f"the range has more values than the limit of {MAX_GRID_POINTS:,}; "
                "use a larger step"
            )
        return self

    @property
    def count(self) -> int:
        return int((self.stop - self.start) / self.step + 1e-6) + 1

    @property
    def values(self) -> Real:
        # Rounded, so that -0.25 is the very number that a user selects by; + 0.0 clears -0.0.
        return np.round(self.start + self.step * np.arange(self.count), 12) + 0.0


AxisSpec = float | Range


def axis_values(axis: AxisSpec) -> float | Real:
    return axis.values if isinstance(axis, Range) else axis
