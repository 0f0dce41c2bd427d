"""Validate a document, and turn the first mistake into one sentence with its line."""

import difflib
import reprlib
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sparsebeam_cli.config.document import Document, KeyPath
from sparsebeam_cli.config.schema import method_name
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.tables.numbers import read_numbers
from sparsebeam_cli.settings import Section, as_listed, parts_of

SectionT = TypeVar("SectionT", bound=Section)

_PLAIN_WORDS = {
    "float_type": "a number",
    "int_type": "a whole number",
    "string_type": "text",
    "list_type": "a list in [ ]",
    "bool_type": "true or false",
    "model_type": "'key: value' pairs",
    "dict_type": "'key: value' pairs",
}


def validate(model: type[SectionT], document: Document) -> SectionT:
    context = {"read_numbers": lambda name: read_numbers(document.locate(name))}
    try:
        return model.model_validate(document.content, context=context)
    except ValidationError as error:
        mistakes = [(_keys_of(each, document.content), each) for each in error.errors()]
    # A misspelt key also leaves one missing, and each branch of a union complains: the most
    # telling mistake is an unknown key, else the deepest, else one about more than a type.
    keys, mistake = max(
        mistakes,
        key=lambda pair: (
            pair[1]["type"] == "extra_forbidden",
            len(pair[0]),
            pair[1]["type"] == "value_error",
            pair[1]["type"] not in _PLAIN_WORDS,
        ),
    )
    name = ".".join(map(str, keys))
    if mistake["type"] == "extra_forbidden":
        sentence = _unknown_key(model, keys, document.content)
    elif mistake["type"] == "missing":
        sentence = f"{name} is missing; add it"
    elif mistake["type"] == "value_error":
        sentence = f"{f'in {name}, ' if name else ''}{mistake['ctx']['error']}"
    else:
        wanted = dict.fromkeys(_wanted(each) for at, each in mistakes if at == keys)
        given = "the text " * isinstance(mistake["input"], str) + reprlib.repr(mistake["input"])
        sentence = f"{name} is {given}; give {' or '.join(wanted)}"
    ending = "" if sentence.endswith((".", "?")) else "."
    raise InputError(f"{document.place_of(keys)}: {sentence}{ending}")


def _wanted(mistake: ErrorDetails) -> str:
    if mistake["type"] in ("too_short", "too_long"):
        bounds = mistake["ctx"]
        if "min_length" in bounds:
            return f"a list of at least {bounds['min_length']}"
        return f"a list of at most {bounds['max_length']}"
    said = mistake["msg"].removeprefix("Input should be ")
    numeric = mistake["type"].startswith(("greater_than", "less_than"))
    return _PLAIN_WORDS.get(mistake["type"], f"a number {said}" if numeric else said)


def _keys_of(mistake: ErrorDetails, content: Any) -> KeyPath:
    """The mistake's location as the user spelt it, without the names of union branches."""
    keys = []
    for part in mistake["loc"]:
        if isinstance(content, dict):
            part = as_listed(part, content)
            if part not in content:
                continue
        elif not (isinstance(content, list) and isinstance(part, int) and part < len(content)):
            continue
        keys.append(part)
        content = content[part]
    return (*keys, mistake["loc"][-1]) if mistake["type"] == "missing" else tuple(keys)


def _unknown_key(model: type[Section], keys: KeyPath, content: dict[Any, Any]) -> str:
    *parents, key = keys
    name = ".".join(map(str, keys))
    method = method_name(content.get(as_listed("method", content)))
    sections = [model]
    for parent in parents:
        # List indices and region names are no fields, and lead to the same sections.
        sections = list(_sections_under(sections, str(parent).lower(), method)) or sections
    valid = list(dict.fromkeys(field for section in sections for field in section.model_fields))
    if issubclass(sections[0], Options) and any(
        key in row.options.model_fields for row in METHODS.values()
    ):
        own = ", ".join(valid[1:]) or "no keys"
        return f"{method} does not use {name}; remove it ({method} takes {own})"
    for field in model.model_fields:
        if any(key in each.model_fields for each in _sections_under([model], field, method)):
            return f"unknown key {name}; did you mean {field}.{key}?"
    siblings = reduce(getitem, parents, content)
    nearest = difflib.get_close_matches(str(key).lower(), valid, n=2, cutoff=0.65)
    nearest.sort(key=lambda each: each in siblings)  # a key that is missing is the likelier
    advice = f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(valid)}"
    return f"unknown key {name}; {advice}"


def _sections_under(sections: list[Any], key: str, method: Any) -> Iterator[type[Section]]:
    for section in sections:
        field = section.model_fields.get(key)
        for part in parts_of(field.annotation) if field else ():
            if part is Options:
                if isinstance(method, str) and method in METHODS:
                    yield METHODS[method].options
            elif isinstance(part, type) and issubclass(part, Section):
                yield part
