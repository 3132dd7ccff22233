"""Turns a program's own objects, such as models, arrays and sets, into dicts, lists and scalars."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any

from runwatch.shared.limits import PAYLOAD_BYTES

# Every value takes at least four bytes, so more than this many can be refused unconverted.
MOST_VALUES = PAYLOAD_BYTES // 4
# The methods by which pandas, numpy, PyTorch and others turn their objects into plain ones.
_EXPORTS = ("model_dump", "to_dict", "isoformat", "tolist", "numpy")


def to_plain(value: Any) -> Any:
    """Converts equal values alike in every process. Raises OverflowError for a huge one."""
    # Most programs never get here, and are spared the import.
    import msgspec

    return _corrected(value, msgspec.to_builtins(value, enc_hook=_export))


def _export(value: Any) -> Any:
    """Converts the common types that msgspec does not know. It never consumes an iterator."""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        if math.prod(shape) > MOST_VALUES:
            raise OverflowError
        # numpy would export its finest times as bare counts of nanoseconds.
        if getattr(getattr(value, "dtype", None), "kind", "") == "M":
            return value.astype(str).tolist()
    if _is_pydantic_model(value):
        try:
            return value.model_dump(mode="json", by_alias=False)
        except ValueError:
            # The model holds something that pydantic cannot write, such as an array.
            return value.model_dump(by_alias=False)
    for name in _EXPORTS:
        if hasattr(type(value), name):
            return to_plain(getattr(value, name)())
    if hasattr(type(value), "__get_pydantic_core_schema__"):
        from pydantic import TypeAdapter

        return TypeAdapter(type(value)).dump_python(value, mode="json")
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, BaseException | complex):
        return repr(value)
    # This is how pandas marks a missing value.
    if type(value).__name__ == "NAType":
        return None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set | ValuesView):
        if len(value) > MOST_VALUES:
            raise OverflowError
        return list(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


def _corrected(source: Any, plain: Any) -> Any:
    """Walks a value beside its plain form, and mends what the libraries' conversions lose.

    They list a set in the order of its hashes, which differs between processes, so a repeated
    create would not match. pydantic also writes null for a NaN in an untyped field.
    """
    if _is_pydantic_model(source) and source.__pydantic_root_model__:
        return _corrected(source.root, plain)
    if plain is None and isinstance(source, float) and not math.isfinite(source):
        return source
    if isinstance(plain, list | tuple):
        if isinstance(source, Sequence | Set | ValuesView) and len(source) == len(plain):
            items = list(map(_corrected, source, plain))
            return sorted(items, key=_sort_key) if isinstance(source, set | frozenset) else items
    elif isinstance(plain, dict):
        if not isinstance(source, Mapping):
            return _corrected_fields(source, plain)
        if len(source) == len(plain):
            return dict(zip(plain, map(_corrected, source.values(), plain.values()), strict=True))
    return plain


def _corrected_fields(source: Any, plain: dict[Any, Any]) -> dict[Any, Any]:
    fields = {key: _corrected(getattr(source, str(key), None), plain[key]) for key in plain}
    if not _is_pydantic_model(source):
        return fields
    # A model is stored under the names that it reads, and without fields that it would refuse.
    model = type(source)
    aliases = {
        name: field.validation_alias
        for name, field in model.model_fields.items()
        if isinstance(field.validation_alias, str)
    }
    refused = model.model_computed_fields if model.model_config.get("extra") == "forbid" else ()
    return {aliases.get(name, name): item for name, item in fields.items() if name not in refused}


def _sort_key(item: Any) -> tuple[int, Any]:
    if isinstance(item, int | float) and item == item:
        return 0, item
    return (1, item) if isinstance(item, str) else (2, repr(item))


def _is_pydantic_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_root_model__")
