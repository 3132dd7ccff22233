"""The steps from which the samples' scripts are made."""

from tests.faults import stamps
from tests.faults.actors.work import RICH


class Script:
    def __init__(self, caller, real_client, recorder):
        self._caller, self._call = caller, caller.call
        self._client, self._recorder = real_client, recorder

    def create(self, id, scope=RICH, **spec):
        spec = stamps.on_spec({"id": id, **spec}, id)
        self._call("Create", scope, spec=spec, request_id=f"create-{id}")

    def claim(self, id, stamp, seconds=600, confirm=False):
        lease = stamps.lease(stamp, seconds, confirm)
        fields = {"filter": {"ids": [id]}, "wait_seconds": 30, "request_id": stamp}
        return self._call("Claim", RICH, lease=lease, **fields).response.claim_token

    def start(self, id, seconds=600, **spec):
        self.create(id, **spec)
        return self.claim(id, f"claim-{id}", seconds)

    def report(self, id, token, stamp, *updates):
        self._call("Report", RICH, id=id, claim_token=token, **stamps.report(stamp, *updates))

    def append(self, id, token, stamp):
        output = stamps.append(stamp, [{"stream": "stdout", "text": "text"}], [{"name": "loss"}])
        return self._call("Append", RICH, id=id, claim_token=token, **output).response

    def read_output(self, id, **fields):
        list(self._caller.stream("ReadOutput", RICH, 60, id=id, with_points=True, **fields))

    def watch(self, **start):
        for response, _ in self._caller.stream("Watch", RICH, 60, **start):
            if response and response.synced:
                break
