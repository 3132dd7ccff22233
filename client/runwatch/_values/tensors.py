"""Takes one number out of a tensor, an array or a table, and imports none of their libraries."""

import math
from typing import Any


class NotOneNumber(ValueError):
    """Its message says what the value is instead, as in "is not a number"."""


def to_number(value: Any) -> int | float | None:
    """Returns None for a missing value. An integer stays exact."""
    try:
        return _only_number(value)
    except NotOneNumber:
        raise
    except Exception as error:
        # The value's own methods ran, and they may raise anything.
        raise NotOneNumber("is not a number") from error


def _only_number(value: Any) -> int | float | None:
    if isinstance(value, int | float):
        return value
    # `float` refuses NumPy's arrays and pandas' Series, and warns of a tensor with a gradient.
    if hasattr(value, "shape"):
        _require_one(math.prod(value.shape))
    # TensorFlow's tensors and pandas' tables have `tolist` only once they are arrays.
    for export in ("numpy", "to_numpy"):
        if hasattr(type(value), export) and not hasattr(type(value), "tolist"):
            value = getattr(value, export)()
    if hasattr(type(value), "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        _require_one(len(value))
        return _only_number(value[0])
    # pandas marks a missing value with NA.
    if value is None or type(value).__name__ == "NAType":
        return None
    return value if isinstance(value, int) else float(value)


def _require_one(count: int) -> None:
    if count != 1:
        raise NotOneNumber(
            "has several elements; pass one, such as their mean" if count else "is empty"
        )
