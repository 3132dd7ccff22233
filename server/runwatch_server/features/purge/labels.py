"""The words in usage that may name a customer, and the pseudonyms that take their place."""

import json
import secrets
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from runwatch.v1.operation_pb2 import Operation
from runwatch_server.features.usage.part import tag_key

PSEUDONYM = "purged:"
# These are the columns of usage that are labels as they stand, each with the kind of its label.
PLAIN = {
    "id": "id",
    "parent_id": "id",
    "root_id": "id",
    "name": "name",
    "root_name": "name",
    "group_id": "group_id",
}


class Label(NamedTuple):
    # A kind in PLAIN, or "tag", "tag_key" or "spend_key".
    kind: str
    value: str
    # A tag's key, as usage spells it.
    key: str = ""

    @property
    def is_private(self) -> bool:
        return bool(self.value) and not self.value.startswith((PSEUDONYM, tag_key(PSEUDONYM)))

    def new_pseudonym(self) -> str:
        name = PSEUDONYM + secrets.token_hex(8)
        return tag_key(name) if self.kind == "tag_key" else name


class Labelled(NamedTuple):
    """The columns of a row of usage that hold labels."""

    seq: int
    id: str
    parent_id: str
    root_id: str
    name: str
    root_name: str
    group_id: str
    tags: dict[str, str]

    @classmethod
    def of_row(cls, row: tuple[Any, ...]) -> Self:
        """PostgreSQL's driver has parsed the tags, and SQLite's has not."""
        *plain, tags = row
        return cls._make([*plain, json.loads(tags) if isinstance(tags, str) else tags])

    @classmethod
    def of_operation(cls, seq: int, operation: Operation) -> Self:
        tags = {tag_key(key): value for key, value in operation.tags.items()}
        ids = operation.id, operation.parent_id, operation.root_id
        return cls(seq, *ids, operation.name, "", operation.group_id, tags)

    def labels(self) -> Iterator[Label]:
        for column, kind in PLAIN.items():
            yield Label(kind, getattr(self, column))
        for key, value in self.tags.items():
            yield Label("tag", value, key)
            yield Label("tag_key", key)

    def renamed(self, pseudonyms: Mapping[Label, str]) -> Self:
        plain: dict[str, Any] = {
            column: pseudonyms.get(Label(kind, value := getattr(self, column)), value)
            for column, kind in PLAIN.items()
        }
        tags = {}
        for key, value in self.tags.items():
            value = pseudonyms.get(Label("tag", value, key), value)
            # A tag that other work still has keeps its key too.
            if not Label("tag", value).is_private:
                key = pseudonyms.get(Label("tag_key", key), key)
            tags[key] = value
        return self._replace(**plain, tags=tags)
