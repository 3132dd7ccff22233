"""Builds requests from their descriptors: a sensible one first, which is then spoilt a little.

Wholly random requests would all fail the first check. A field that is added to the contract is
filled and spoilt by its type, with no change here.
"""

import time
from typing import NamedTuple

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp

from tests.bad_input import odd_values as odd
from tests.bad_input import wire
from tests.bad_input.situations import foreign_updates

_NEEDED = {
    *("id", "group_id", "scope", "workspace", "updates", "reports", "specs", "spec", "key"),
    *("decision", "index", "code", "failure", "exit_code", "cost_usd", "points", "claim_token"),
    *("claim_tokens", "session_id", "request_id", "name", "usd"),
}
_RARE = {"force", "attempt", "environment", "log_id", "isolate", "ended_after", "ended_before"}
_RARE |= {"add_usd", "account"}


class Target(NamedTuple):
    workspace: str
    id: str
    kind: str
    claim_token: str


class Generator:
    def __init__(self, chance):
        self.chance = chance
        self.target = None
        # By RPC: a request's bytes, with the page token that its answer gave.
        self.next_pages = {}

    def request(self, name):
        request = wire.request_for(name)
        if name in self.next_pages and self.chance.random() < 0.5:
            request.ParseFromString(self.next_pages[name])
            if self.chance.random() < 0.7:
                request.page_token = self._altered(request.page_token)
        elif name == "Claim" and self.chance.random() < 0.2:
            request.claim_token = self.target.claim_token
        else:
            self._fill(request)
            if name == "Claim":
                # It goes with no other field.
                request.ClearField("claim_token")
        for _ in range(self.chance.choice([0, 1, 1, 1, 2, 3])):
            self._spoil(request)
        self._confine(request)
        return request

    def _fill(self, message):
        chance, descriptor = self.chance, message.DESCRIPTOR
        if isinstance(message, Timestamp):
            message.seconds = int(time.time()) + chance.randint(-9000, 9000)
        elif isinstance(message, Duration):
            message.seconds = chance.randint(600, 3600)
        elif isinstance(message, Value | Struct):
            self._json(message, spoilt=False)
        else:
            choices = [oneof.fields for oneof in descriptor.oneofs if len(oneof.fields) > 1]
            for fields in choices:
                self._set(message, chance.choice(self._suited(fields)), spoilt=False)
            for field in descriptor.fields:
                odds = 1 if field.name in _NEEDED else 0.1 if field.name in _RARE else 0.4
                if chance.random() < odds and not any(field in fields for fields in choices):
                    self._set(message, field, spoilt=False)

    def _suited(self, fields):
        return [field for field in fields if field.name not in foreign_updates(self.target.kind)]

    def _spoil(self, message):
        """Changes one field, most often deep inside what is already there."""
        chance = self.chance
        if isinstance(message, Timestamp | Duration):
            edges = odd.TIMES if isinstance(message, Timestamp) else odd.DURATIONS
            message.seconds, message.nanos = chance.choice(edges)
        elif isinstance(message, Value | Struct):
            self._json(message, spoilt=True)
        elif children := [child for child in _children(message) if chance.random() < 0.7]:
            self._spoil(chance.choice(children))
        elif fields := message.DESCRIPTOR.fields:
            field = chance.choice(fields)
            if chance.random() < 0.1:
                message.ClearField(field.name)
            else:
                self._set(message, field, spoilt=True)

    def _set(self, message, field, spoilt):
        content = getattr(message, field.name)
        scalar = self._odd if spoilt else self._sensible
        if isinstance(content, Message):
            content.SetInParent()
            (self._spoil if spoilt else self._fill)(content)
        elif not hasattr(content, "clear") and not hasattr(content, "append"):
            setattr(message, field.name, scalar(field))
        elif field.message_type is None:
            content.append(scalar(field))
        elif field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            content[self.chance.choice([scalar, self._sensible])(key)] = scalar(value)
        else:
            for _ in range(self.chance.choice([1, 1, 1, 2, 3])):
                (self._spoil if spoilt else self._fill)(content.add())

    def _sensible(self, field):
        chance, target, owner = self.chance, self.target, field.containing_type
        if field.type == Field.TYPE_BOOL:
            return chance.random() < 0.7
        if field.type == Field.TYPE_ENUM:
            return chance.choice(field.enum_type.values[1:]).number
        if field.type != Field.TYPE_STRING:
            return 1 if field.name in ("attempt", "page_size") else chance.randint(0, 2)
        if any(word in field.name for word in odd.MONEY_WORDS):
            return chance.choice(["0", "1", "0.25", "2"])
        if owner.file.package == "google.longrunning":
            collection = f"workspaces/{target.workspace}/environments/main/operations"
            name = collection if "List" in owner.name else f"{collection}/{target.id}"
            return {"name": name, "filter": "done=false"}.get(field.name, "")
        new = f"n{chance.getrandbits(40)}"
        return {
            "id": chance.choice([target.id, new, new, ""]) if "Spec" in owner.name else target.id,
            "ids": target.id,
            "workspace": target.workspace,
            "environment": "main",
            "claim_token": target.claim_token,
            "claim_tokens": target.claim_token,
            "session_id": "a-session-of-the-trial",
            "request_id": chance.choice(["", "", "a", new, new, new]),
            "page_token": "",
            "log_id": "",
            "time_zone": "Asia/Kolkata",
            "group_by": chance.choice(["day", "tag:a", "spend_key"]),
            "clear": "size",
        }.get(field.name, "a")

    def _odd(self, field):
        chance = self.chance
        if field.type == Field.TYPE_BOOL:
            return chance.random() < 0.5
        if field.type == Field.TYPE_ENUM:
            return chance.choice(odd.ENUMS)
        if field.type != Field.TYPE_STRING:
            return chance.choice(odd.INT64 if field.type == Field.TYPE_INT64 else odd.INT32)
        if any(word in field.name for word in odd.MONEY_WORDS) and chance.random() < 0.8:
            return chance.choice(odd.AMOUNTS)
        if chance.random() < (0.8 if "token" in field.name else 0.2):
            return self._altered(self._sensible(field))
        return chance.choice(odd.TEXTS)

    def _altered(self, text):
        chance = self.chance
        at, stray = chance.randint(0, len(text)), chance.choice([*odd.TEXTS, *"abz27="])
        head, tail = text[:at], text[at:]
        return chance.choice([head, head + stray + tail, head + stray + tail[1:], text.upper()])

    def _json(self, node, spoilt):
        chance = self.chance
        for _ in range(chance.choice([0, 1, 23, 24, 25, 33, 120] if spoilt else [0, 1, 2])):
            if isinstance(node, Value) and chance.random() < 0.3:
                node = node.list_value.values.add()
            else:
                node = _entries(node)[chance.choice(odd.TEXTS[:20]) if spoilt else "a"]
        if isinstance(node, Struct):
            node = node.fields["a"]
        kind, values = chance.choice(
            [("number_value", odd.DOUBLES), ("string_value", odd.TEXTS), ("null_value", odd.ENUMS)]
        )
        setattr(node, kind, chance.choice(values) if spoilt else values[0])
        if spoilt and chance.random() < 0.2:
            node.Clear()

    def _confine(self, request):
        """The server is shared, so a request stays in the test's workspace. Nor does it wait."""
        fields, workspace = request.DESCRIPTOR.fields_by_name, self.target.workspace
        for report in getattr(request, "reports", ()):
            self._confine(report)
        given = [field.name for field, _ in request.ListFields()]
        takes_up = "lease" in fields and given == ["claim_token"]
        if "scope" in fields and not takes_up and not wire.is_malformed_id(request.scope.workspace):
            request.scope.workspace = workspace
        if "url" in fields:
            # Without a scheme it is refused before the server looks up any name.
            request.url = request.url.replace(":", "")
        if "wait_seconds" in fields and 0 <= request.wait_seconds <= 120:
            request.wait_seconds = 0
        if "timeout" in fields and request.timeout.seconds >= 0:
            request.timeout.seconds = 0
            if 0 <= request.timeout.nanos < 10**9:
                request.timeout.nanos %= 10**7


def _entries(node):
    return (node if isinstance(node, Struct) else node.struct_value).fields


def _children(message):
    for field, content in message.ListFields():
        if isinstance(content, Message):
            if field.name != "scope":
                yield content
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            yield from content
