"""Judges a round's folder. `python -m tests.faults.verdict FOLDER [ID]` does so again."""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.text_format import MessageToString

from tests.faults import checker, figures, history
from tests.faults.checker.stored_clock import StoredClock


@dataclass
class Verdict:
    problems: list[str]
    faults: Counter
    # What the round exercised, so that an idle one cannot pass for a sound one.
    figures: Counter


def judge(folder):
    recorded = history.load(folder)
    violations, evidence = checker.examine(recorded)
    problems = [str(violation) for violation in violations]
    problems += [
        f"{path} holds a traceback"
        for path in sorted(folder.glob("*.log"))
        if b"Traceback" in path.read_bytes()
    ]
    problems += {
        f"the harness sent a bad {call.method}: {call.message}"
        for call in recorded.calls
        # Some refunds ask for more than is left, on purpose or because they lose a race.
        if call.reason in ("INVALID_FIELD", "LIMIT_EXCEEDED") and call.method != "Refund"
    }
    faults = Counter(fault.kind for fault in recorded.faults)
    return Verdict(problems, faults, figures.count(recorded, evidence))


def story(recorded, id):
    """The faults, and every event and call that mentions an operation, in the order of time."""
    lines = [(fault.began_at, str(fault)) for fault in recorded.faults]
    old_logs = [recovery.old.log for recovery in recorded.recoveries if recovery.old]
    kept = {event.revision for event in recorded.log}
    lost = [event for log in old_logs for event in log if event.revision not in kept]
    clock = StoredClock(recorded)
    for event in recorded.log + lost:
        if event.operation.id == id:
            label = "log" if event.revision in kept else "lost in a recovery"
            lines.append((clock.read(event.operation.updated_at), f"{label}: {_line(event)}"))
    for call in recorded.calls:
        where = f"{call.method} on server {call.server}"
        if asked := id.encode() in call.request.SerializeToString():
            lines.append((call.sent_at, f"{where} sent: {_line(call.request)}"))
        for at, response in call.responses:
            if asked or id.encode() in response.SerializeToString():
                lines.append((at, f"{where} received: {_line(response)}"))
        if asked and call.code not in ("", "OK"):
            lines.append((call.ended_at, f"{where} failed: {call.code} {call.message}"))
    return [f"{at} {text}" for at, text in sorted(lines)]


def _line(message):
    return MessageToString(message, as_one_line=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.verdict")
    parser.add_argument("folder", type=Path, help="the history that a failed round left")
    parser.add_argument("id", nargs="?", help="print what happened to this operation instead")
    options = parser.parse_args()
    if not (options.folder / "outcome").exists():
        parser.error(f"{options.folder} holds no history of a round that reached its end")
    if options.id:
        print("\n".join(story(history.load(options.folder), options.id.rpartition("/")[2])))
        return 0
    problems = judge(options.folder).problems
    print("\n".join(problems) or "No violation.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
