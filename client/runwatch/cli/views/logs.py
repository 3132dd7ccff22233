"""An operation's text. A pipe gets it as it is; a terminal obeys only its colours."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress

from runwatch import CallError, Chunk, Client
from runwatch._calls import output
from runwatch._transport.threads import drive
from runwatch.cli.views import advice
from runwatch.cli.views.output import inert, remark
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.output_service_pb2 import ReadOutputRequest

CAPTURE_HINT = "`runwatch exec --capture` keeps a command's output"

_COLOUR = r"\x1b\[[0-9;:]{0,64}m"
# A carriage return draws a progress bar, and cannot reach beyond its own line.
_HARMLESS = re.compile(rf"({_COLOUR}|[\t\n\r]+)")
_UNFINISHED_COLOUR = re.compile(r"\x1b(\[[0-9;:]{0,64})?\Z")
_PLAIN = "\x1b[0m"
_LAST_LINES, _LAST_BYTES, _LONGEST_LINE = 10, 64 * 1024, 400


class _Screen:
    """Writes text to a terminal, with every control sequence but a colour spelt out."""

    def __init__(self) -> None:
        # A chunk may end in the middle of a colour, which the stream's next chunk completes.
        self._unfinished: dict[str, str] = {}
        self._coloured = self._within_line = False

    def write(self, stream: str, text: str) -> None:
        text = self._unfinished.pop(stream, "") + text
        if cut := _UNFINISHED_COLOUR.search(text):
            text, self._unfinished[stream] = text[: cut.start()], cut[0]
        parts = _HARMLESS.split(text)
        parts[::2] = map(inert, parts[::2])
        self._show("".join(parts))

    def end_line(self) -> None:
        """Leaves the terminal as it was found."""
        self._show(inert("".join(self._unfinished.values())))
        print(_PLAIN * self._coloured, end="\n" * self._within_line, flush=True)
        self._unfinished, self._coloured, self._within_line = {}, False, False

    def _show(self, text: str) -> None:
        self._coloured |= "\x1b" in text
        if visible := re.sub(_COLOUR, "", text):
            self._within_line = not visible.endswith("\n")
        print(text, end="", flush=True)


def show_text(chunks: Iterable[Chunk]) -> bool:
    """Prints text as it comes, and says what is missing. Returns False if there was none."""
    screen, attempt, claim, shown = _Screen() if sys.stdout.isatty() else None, 0, 0, False

    def say(line: str) -> None:
        if screen:
            screen.end_line()
        remark(line)

    try:
        for chunk in chunks:
            if chunk.dropped_bytes:
                say(f"{chunk.dropped_bytes:,} bytes that came here are no longer kept")
            if attempt and chunk.attempt > attempt:
                say(f"attempt {chunk.attempt} begins here")
            elif attempt and chunk.claim > claim:
                say(f"another claim of attempt {attempt} begins here")
            attempt, claim, shown = chunk.attempt or attempt, chunk.claim or claim, True
            if screen:
                screen.write(chunk.stream, chunk.text)
            else:
                sys.stdout.buffer.write(chunk.text.encode())
                sys.stdout.buffer.flush()
    finally:
        if screen:
            screen.end_line()
    return shown


def show_last_lines(rw: Client, operation: pb.Operation, scope_flags: str) -> None:
    """Ends the view of work that has failed with its last lines, or says how to keep some."""
    if operation.state not in (pb.STATE_FAILED, pb.STATE_TIMED_OUT):
        return
    request = ReadOutputRequest(id=operation.id, scope=operation.scope)
    # The operation has been shown already, and this addition must not turn that into a failure.
    with suppress(CallError):
        chunks, _ = drive(output.last_lines(rw._caller, request, _LAST_LINES, _LAST_BYTES))
        target = advice.as_arguments(operation.id, scope_flags)
        if text := "".join(chunk.text for chunk in chunks):
            print(f"\nIts last lines (runwatch logs {inert(target)}):")
            _show_lines(text.removesuffix("\n").split("\n"))
        elif chunks:
            print("\nIts output is no longer kept.")
        elif operation.kind == pb.KIND_JOB:
            print(f"\nIt has no output; {CAPTURE_HINT}.")


def _show_lines(lines: Iterable[str]) -> None:
    screen = _Screen()
    for line in lines:
        # Of a progress bar, only the last drawing is shown.
        drawn = line.rstrip("\r").rpartition("\r")[2]
        if not sys.stdout.isatty():
            drawn = re.sub(_COLOUR, "", drawn)
        screen.write("", f"  {'...' * (len(drawn) > _LONGEST_LINE)}{drawn[-_LONGEST_LINE:]}\n")
    screen.end_line()
