"""A regularisation setting: `auto`, a share of the term's own scale such as `10%`, or a number."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_SHARE = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*%")


def checked(value: Any) -> Any:
    if isinstance(value, str):
        value = value.strip().lower()
        if value == "auto" or _SHARE.fullmatch(value):
            return value
    elif type(value) in (int, float) and 0 <= value < float("inf"):
        return float(value)
    raise ValueError("write auto, a share such as 10%, or a number that is not negative")


Mu = Annotated[float | str, BeforeValidator(checked)]


def absolute(mu: float | str, scale: float) -> float | None:
    """The value of a setting whose 100% is `scale`; None for `auto`."""
    if not isinstance(mu, str):
        return mu
    return None if mu == "auto" else float(mu.removesuffix("%")) / 100 * scale
