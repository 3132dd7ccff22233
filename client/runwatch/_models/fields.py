"""The base class of the models, and the descriptors that read their attributes."""

import copy
import json
import math
import sys
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

from google.protobuf.message import Message

from runwatch._values.scalars import from_timestamp

M = TypeVar("M", bound=Message)
T = TypeVar("T")


class Model(Generic[M]):
    """A read-only view of a message, with an attribute for each of its fields."""

    _message: M
    # `repr` shows these attributes, or all that are set if there are none here.
    _summary: ClassVar[tuple[str, ...]] = ()
    # `to_dict` gives these attributes besides the message's fields.
    _extras: ClassVar[tuple[str, ...]] = ()

    def __init__(self, proto: M) -> None:
        self._message = proto

    @property
    def proto(self) -> M:
        """A copy of the message."""
        return copy.deepcopy(self._message)

    def to_dict(self) -> dict[str, Any]:
        """Returns the attributes as plain JSON values.

        Amounts are text, times are RFC 3339 text, and lengths of time are seconds.
        """
        names = [name for name, member in vars(type(self)).items() if isinstance(member, Field)]
        return {name: _plain(getattr(self, name)) for name in (*names, *self._extras)}

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """FastAPI, among others, encodes an object of an unknown class by its `vars`."""
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickling would otherwise write to `__dict__`, which is only a copy.
        for name, value in state.items():
            setattr(self, name, value)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        """Lets the class annotate a FastAPI route, or a field of a pydantic model."""
        from pydantic_core import core_schema

        as_dict = core_schema.plain_serializer_function_ser_schema(cls.to_dict)
        return core_schema.is_instance_schema(cls, serialization=as_dict)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> dict[str, Any]:
        return {"type": "object", "title": cls.__name__}

    @property
    def __pydantic_serializer__(self) -> Any:
        """pydantic looks for this on a value that no annotation describes, as in a `dict`."""
        core = sys.modules.get("pydantic_core")
        return core and core.SchemaSerializer(self.__get_pydantic_core_schema__())

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} is read-only")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._message == other._message

    def __hash__(self) -> int:
        return hash(self._message.SerializeToString(deterministic=True))

    def __repr__(self) -> str:
        names = self._summary or [field.name for field, _ in self._message.ListFields()]
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({shown})"

    @classmethod
    def _of(cls, proto: M) -> Self:
        """Wraps a message, bypassing a constructor that takes other arguments."""
        model = cls.__new__(cls)
        Model.__init__(model, proto)
        return model


def _plain(value: Any) -> Any:
    match value:
        case Model():
            return value.to_dict()
        case tuple():
            return list(map(_plain, value))
        case MappingProxyType():
            return {key: _plain(item) for key, item in value.items()}
        case Decimal():
            return f"{value:f}"
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case timedelta():
            return value.total_seconds()
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value


class Field(Generic[T]):
    """An attribute that converts the message's field of the same name."""

    def __init__(self, convert: Callable[[Any], T], *, if_set: bool = False) -> None:
        self._convert, self._if_set = convert, if_set

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, model: None, owner: type) -> Self: ...
    @overload
    def __get__(self, model: Model[Any], owner: type) -> T: ...
    def __get__(self, model: Model[Any] | None, owner: type) -> Self | T | None:
        if model is None:
            return self
        if self._if_set and not model._message.HasField(self._name):
            return None
        return self._convert(getattr(model._message, self._name))


def optional(convert: Callable[[Any], T]) -> Field[T | None]:
    return Field(convert, if_set=True)


def many(convert: Callable[[Any], T]) -> Field[tuple[T, ...]]:
    return Field(lambda items: tuple(map(convert, items)))


def mapping(convert: Callable[[Any], Any] = lambda value: value) -> Field[Mapping[str, Any]]:
    return Field(
        lambda items: MappingProxyType({key: convert(items[key]) for key in sorted(items)})
    )


def text() -> Field[str]:
    return Field(str)


def integer() -> Field[int]:
    return Field(int)


def flag() -> Field[bool]:
    return Field(bool)


def money() -> Field[Decimal]:
    return Field(lambda amount: Decimal(amount or 0))


def optional_money() -> Field[Decimal | None]:
    return Field(lambda amount: Decimal(amount) if amount else None)


def time() -> Field[datetime]:
    return Field(from_timestamp)


def optional_time() -> Field[datetime | None]:
    return optional(from_timestamp)


def duration() -> Field[timedelta | None]:
    return optional(lambda length: length.ToTimedelta())
