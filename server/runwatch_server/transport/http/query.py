"""The query strings of the two event streams, as requests."""

from typing import Any
from urllib.parse import parse_qs

from runwatch.shared.enums import KINDS, STATES, EnumWords
from runwatch.shared.errors import InvalidField, invalid
from runwatch.v1.operation_pb2 import Filter, Scope
from runwatch.v1.output_service_pb2 import ReadOutputRequest
from runwatch.v1.status_service_pb2 import WatchRequest
from runwatch_server.common.formatting import quoted

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Query:
    """Reads parameters, and remembers their names so that `finish` can refuse all others."""

    def __init__(self, raw: bytes) -> None:
        try:
            self._values = parse_qs(raw.decode(), keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise InvalidField("the query is not UTF-8") from None
        self._bare = raw.split(b"&")
        self._known: list[str] = []

    def each(self, name: str) -> list[str]:
        self._known.append(name)
        values = self._values.get(name, [])
        # An empty filter, as from an unset shell variable, must not pass for no filter.
        if any(not value.strip() for value in values):
            raise invalid(name, "is empty; give it a value or leave it out")
        return values

    def words(self, name: str) -> list[str]:
        """The values of a parameter that may be repeated or hold commas."""
        words = [word.strip() for value in self.each(name) for word in value.split(",")]
        if "" in words:
            raise invalid(name, "has an empty item; remove its comma")
        return words

    def one(self, name: str) -> str:
        first, *others = self.each(name) or [""]
        if others:
            raise invalid(name, "may be given only once")
        return first

    def flag(self, name: str) -> bool:
        """A name with no `=` means true."""
        if name.encode() in self._bare:
            self._values[name] = ["true"]
        text = (self.each(name) or ["false"])[-1]
        if (truth := _TRUTHS.get(text.strip().lower())) is None:
            raise invalid(name, f"is {quoted(text)}; use true or false")
        return truth

    def number(self, name: str) -> int | None:
        return whole_number(text, name) if (text := self.one(name)) else None

    def choices(self, name: str, enum: EnumWords) -> list[Any]:
        words = self.words(name)
        for word in words:
            if not enum.find(word):
                raise invalid(name, f"is {quoted(word)}; use one of {', '.join(enum)}")
        return list(map(enum.find, words))

    def scope(self) -> Scope:
        return Scope(workspace=self.one("workspace"), environment=self.one("environment"))

    def finish(self) -> None:
        if unknown := self._values.keys() - self._known:
            raise InvalidField(
                f"the parameter {quoted(min(unknown))} is unknown; use {', '.join(self._known)}"
            )


def whole_number(text: str, name: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise invalid(name, f"has {quoted(text)} where a whole number belongs")
    return int(text)


def watch_request(query: Query, last_id: str) -> WatchRequest:
    filter = Filter(
        ids=query.words("id"),
        group_id=query.one("group"),
        account=query.one("account"),
        parent_id=query.one("parent"),
        root_id=query.one("root"),
        roots_only=query.flag("roots_only"),
        names=query.each("name"),
        states=query.choices("state", STATES),
        kinds=query.choices("kind", KINDS),
    )
    for tag in query.each("tag"):
        key, colon, value = tag.partition(":")
        if not colon or filter.tags.setdefault(key, value) != value:
            raise invalid("tag", f"is {quoted(tag)}; write KEY:VALUE, with one value for each key")
    request = WatchRequest(
        filter=filter,
        until_done=query.flag("until_done"),
        endings_only=query.flag("endings_only"),
        after_revision=query.number("after_revision"),
        log_id=query.one("log_id"),
        scope=query.scope(),
    )
    if last_id:
        revision, _, request.log_id = last_id.partition(":")
        request.after_revision = whole_number(revision, "Last-Event-ID")
    return request


def output_request(query: Query, last_id: str) -> ReadOutputRequest:
    request = ReadOutputRequest(
        id=query.one("id"),
        streams=query.each("stream"),
        follow=query.flag("follow"),
        tail_bytes=query.number("tail_bytes") or 0,
        after_position=query.number("after_position") or 0,
        scope=query.scope(),
    )
    if last_id:
        request.after_position, request.tail_bytes = whole_number(last_id, "Last-Event-ID"), 0
    return request
