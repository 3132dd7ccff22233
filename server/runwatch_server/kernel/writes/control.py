"""Cancel and Decide."""

from runwatch.v1.operation_pb2 import Operation
from runwatch_server import lifecycle
from runwatch_server.common.selection import Key
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write_queue import Write


class ApplyCommand(Write[Operation]):
    def __init__(self, key: Key, command: lifecycle.Cancel | lifecycle.Decide) -> None:
        self.keys = (key,)
        self._command = command

    def run(self, tx: Transaction) -> Operation:
        row = tx.get(self.keys[0])
        tx.apply(row, self._command, self._command.actor)
        return tx.view(row)
