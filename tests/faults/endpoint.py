"""The webhooks of a round, and their receivers on loopback, which record every request."""

import contextlib
import time
from collections import deque
from datetime import UTC, datetime

from standardwebhooks import Webhook

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.webhook_service_pb2 import DELIVERY_STATE_PENDING
from tests.faults import stamps
from tests.faults.actors import work
from tests.faults.history import Post, now
from tests.support import broken_answers
from tests.support.receivers import Receiver, certificate

FLAGS = ["--webhook-allow", "127.0.0.1/32", "--webhook-retry", "0.05s"]

_WEBHOOKS = [
    (work.RICH, {"filter": {"tags": {"colour": "red"}}}),
    (work.POOR, {"types": ["operation.state_changed", "operation.approval_requested"]}),
    (
        work.FREE,
        {
            "types": ["operation.ended", "group.budget_warning"],
            "filter": {"states": [pb.STATE_FAILED, pb.STATE_CANCELLED], "names": [work.LIMITED]},
        },
    ),
]
# Its cancelling matches every one of those.
_LAST_WORK = {"name": work.LIMITED, "tags": {"colour": "red"}}
_REFUSED_ONE_IN = 10


class Endpoint(contextlib.ExitStack):
    def __init__(self, trusted):
        """It writes the certificate that servers must trust to the file `trusted`."""
        super().__init__()
        self.posts = []
        secure, plain = (self.enter_context(Receiver(tls)) for tls in (certificate(trusted), None))
        secure.answer = plain.answer = self._answer
        self._urls = [f"{secure.url}/0", f"{plain.url}/1", f"{secure.url}/2"]
        # The next deliveries are answered in these ways of `broken_answers`.
        self.misbehaviours = deque()
        # By path, each webhook's scope and the answer that made it.
        self._webhooks = {}
        self._seen = set()

    def subscribe(self, caller):
        for number, (scope, fields) in enumerate(_WEBHOOKS):
            fields = fields | {"url": self._urls[number], "request_id": caller.unique()}
            self._webhooks[f"/{number}"] = (
                scope,
                caller.call("CreateWebhook", scope, **fields).response,
            )

    def wait_for_all(self, caller, seconds):
        """Once a last event has arrived, all before it are deliveries, which can be asked about."""
        give_up_at, last = time.monotonic() + seconds, caller.unique()
        for scope, _ in self._webhooks.values():
            stamp = caller.unique()
            spec = stamps.on_spec(_LAST_WORK | {"id": last}, stamp)
            caller.call("Create", scope, spec=spec, request_id=stamp)
            caller.call("Cancel", scope, id=last)
        for scope, made in self._webhooks.values():
            pending = {"webhook_id": made.webhook.id, "state": DELIVERY_STATE_PENDING}
            while time.monotonic() < give_up_at and (
                not self._has_heard(made.webhook.id, f'"{last}"', "STATE_CANCELLED")
                or caller.call("ListDeliveries", scope, **pending).response.deliveries
            ):
                time.sleep(0.05)

    def _has_heard(self, webhook_id, *words):
        posts = (post for post in reversed(self.posts) if post.webhook_id == webhook_id)
        return any(all(word in post.body for word in words) for post in posts)

    def _answer(self, request):
        (_, made), body = self._webhooks[request.path], request.body.decode(errors="replace")
        if len(request.body) < int(request.headers["content-length"]):
            # Its sender was killed.
            return 400, {}
        # The library's `verify` would refuse the time of a server whose clock has been stepped.
        sent_at = datetime.fromtimestamp(int(request.headers["webhook-timestamp"]), UTC)
        signature = Webhook(made.secret).sign(request.id, sent_at, body)
        signed = signature == request.headers["webhook-signature"]
        post = Post(now(), made.webhook.id, request.id, body, signed, accepted=True)
        answer = 204, {}
        # Only first tries fail, since a delivery that failed often would wait for minutes.
        if request.id not in self._seen:
            self._seen.add(request.id)
            if way := self._next_misbehaviour():
                accepted = way not in broken_answers.FAILING
                post, answer = post._replace(accepted=accepted, broken=way.__name__), way
            elif len(self._seen) % _REFUSED_ONE_IN == 1:
                post, answer = post._replace(accepted=False), (503, {})
        self.posts.append(post)
        return answer

    def _next_misbehaviour(self):
        with contextlib.suppress(IndexError):
            return self.misbehaviours.popleft()
