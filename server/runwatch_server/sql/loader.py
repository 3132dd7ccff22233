"""Rows by key, which a transaction asks for many at a time and then holds."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Generic, TypeVar

from runwatch_server.sql.session import Answer

K = TypeVar("K")
V = TypeVar("V")


class Loader(Generic[K, V]):
    """`ask` sends one query for many keys, and `parse` turns a row's columns into key and value."""

    def __init__(self, ask: Callable[[list[K]], Answer], parse: Callable[..., tuple[K, V]]) -> None:
        self._ask, self._parse = ask, parse
        # None stands for a row that does not exist, once `_answers` have been read.
        self._values: dict[K, V | None] = {}
        self._answers: list[Answer] = []

    def expect(self, keys: Iterable[K]) -> None:
        """Asks for those that it does not hold, without waiting for the answer."""
        if new := {key: None for key in keys if key not in self._values}:
            self._values |= new
            self._answers.append(self._ask(list(new)))

    def get(self, key: K) -> V | None:
        if key not in self._values:
            self.expect([key])
        while self._answers:
            self._values.update(starmap(self._parse, self._answers.pop().rows))
        return self._values[key]

    def offer(self, key: K, value: V | None) -> None:
        """Takes a stored value that another query has read."""
        self._values.setdefault(key, value)

    def put(self, key: K, value: V | None) -> None:
        """Replaces a value that `get` has given."""
        self._values[key] = value

    def forget(self, keys: Iterable[K]) -> None:
        """Has these rows read again when they are next needed."""
        for key in self._values.keys() & keys:
            # An answer that is still on its way must not bring the old value back.
            self.get(key)
            del self._values[key]
