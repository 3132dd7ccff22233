"""What a round leaves on disk: every request, answer and event, and the faults between them.

Each process appends to a file of its own, unbuffered, so `kill -9` loses nothing that it acted
on. Times are microseconds on the machine's true clock, which stored time must follow.
"""

import itertools
import json
import math
import pickle
import time
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import NamedTuple

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from runwatch.v1.credit_service_pb2 import Entry
from runwatch.v1.event_pb2 import Event
from tests.support.api import METHODS

SECOND = 1_000_000
REQUESTS = {name: GetMessageClass(method.input_type) for name, method in METHODS.items()}
RESPONSES = {name: GetMessageClass(method.output_type) for name, method in METHODS.items()}
# The Python client's waits are recorded like calls, with a response for each operation returned.
WAITS = {"wait": REQUESTS["Get"], "as_completed": REQUESTS["Watch"]}
REQUESTS |= WAITS
RESPONSES |= dict.fromkeys(WAITS, RESPONSES["Get"])
# The harness steps the clock by multiples of this, which is far longer than a round.
SMALLEST_STEP = 3600 * SECOND
# After these, a request is sent again. The first is gRPC's own, with no reason.
RETRIED = {"", "STORE_UNAVAILABLE", "SHUTTING_DOWN", "OVERLOADED"}
# After these, a write may or may not have happened.
UNDECIDED = RETRIED - {"OVERLOADED"}
# A purge puts names that begin with this in the place of labels.
PSEUDONYM = "purged:"


def now():
    return time.time_ns() // 1000


@dataclass(slots=True)
class Call:
    """One sending of one request. A retry is another call."""

    method: str
    # The token's name, which is also the one workspace that it may use.
    token: str
    server: int | str
    request: Message
    sent_at: int
    # Each with the time of its arrival.
    responses: list[tuple[int, Message]] = field(default_factory=list)
    # These stay as they are if the caller died or hung up first.
    ended_at: float = math.inf
    code: str = ""
    reason: str = ""
    message: str = ""
    # The checker moves responses here that may tell of what a recovery has lost.
    doubtful: list[tuple[int, Message]] = field(default_factory=list)

    @property
    def ok(self):
        return self.code == "OK"

    @property
    def refused(self):
        return self.reason not in RETRIED

    @property
    def may_have_effect(self):
        return self.reason in UNDECIDED

    @property
    def response(self):
        return self.responses[0][1]


class Fault(NamedTuple):
    kind: str
    target: str
    began_at: int
    ended_at: int


class Item(NamedTuple):
    """A stored chunk or point."""

    position: int
    attempt: int
    # By the wall clock.
    at: int
    # A chunk's stream and text, or a point's step and value.
    content: tuple
    # The number of the claim that wrote a chunk.
    claim: int = 0


class Stored(NamedTuple):
    """What a database holds, with what retention and purges have removed."""

    log: list[Event]
    # By the revision that created its operation.
    output: dict[int, list[Item]]
    # By workspace, environment and account, the oldest first.
    ledgers: dict[tuple[str, str, str], list[Entry]]
    # The name that each account with a pseudonym had before.
    former_names: dict[str, str]
    # Each is a stored time, with how far stored time was ahead of the wall clock from then on.
    clock_steps: list[tuple[int, int]]


class Post(NamedTuple):
    """A request to the webhooks' receiver."""

    at: int
    webhook_id: str
    # The header `webhook-id`, which names the delivery.
    id: str
    body: str
    signed: bool
    # The receiver answered with a success.
    accepted: bool
    # How its answer was broken below HTTP, if it was.
    broken: str = ""


class Recovery(NamedTuple):
    """A restore, a promotion or a restart of PostgreSQL. Revisions jump ahead after each."""

    # The old database took no more writes, and the new one none yet.
    at: int
    # If it lost commits: until when it kept all, and what the old database held at its end.
    kept_until: int | None = None
    old: Stored | None = None


@dataclass
class History:
    calls: list[Call]
    stored: Stored
    posts: list[Post]
    faults: list[Fault]
    recoveries: list[Recovery]
    # When the harness stepped the database's wall clock, and how far ahead of the true one.
    clock_leads: list[tuple[int, int]]
    keep_events: int
    keep_operations: int
    # The faults were over and the workers dead.
    calm_at: int
    # The servers had had their time to move the dead workers' operations on.
    settled_at: int
    # Everything had been killed once more, so later reads show what was on disk.
    restarted_at: int

    @property
    def log(self):
        return self.stored.log


class Recorder:
    def __init__(self, folder, name):
        self._file = (folder / f"{name}.calls").open("xb", buffering=0)
        self._numbers = itertools.count()

    def close(self):
        self._file.close()

    def sent(self, method, token, server, request):
        number = next(self._numbers)
        self._write(number, "sent", method, token, server, _text(request))
        return number

    def received(self, number, response):
        self._write(number, "received", _text(response))

    def ended(self, number, code, reason="", message=""):
        self._write(number, "ended", code, reason, message)

    def _write(self, number, *entry):
        self._file.write(json.dumps([number, now(), *entry]).encode() + b"\n")


def save_outcome(folder, **facts):
    (folder / "outcome").write_bytes(pickle.dumps(facts))


def load(folder):
    calls = [call for path in sorted(folder.glob("*.calls")) for call in _read_calls(path)]
    calls.sort(key=lambda call: call.sent_at)
    return History(calls, **pickle.loads((folder / "outcome").read_bytes()))


def _read_calls(path):
    calls = {}
    with path.open() as lines:
        # A process that is killed may leave half a line.
        for line in filter(lambda line: line.endswith("\n"), lines):
            match json.loads(line):
                case [number, at, "sent", method, token, server, body]:
                    request = REQUESTS[method].FromString(b64decode(body))
                    calls[number] = Call(method, token, server, request, at)
                case [number, at, "received", body]:
                    call = calls[number]
                    call.responses.append((at, RESPONSES[call.method].FromString(b64decode(body))))
                case [number, at, "ended", *status]:
                    call = calls[number]
                    call.ended_at, call.code, call.reason, call.message = at, *status
    return calls.values()


def _text(body):
    return b64encode(body).decode()
