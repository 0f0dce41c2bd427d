"""Building blocks of config sections, shared by the schema and the methods' options."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo


class Section(BaseModel):
    """A strict, frozen part of the config. Its dump validates again to the same settings."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=False,
    )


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
