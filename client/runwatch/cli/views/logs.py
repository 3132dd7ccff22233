"""An operation's text: as lines, which the server has drawn, or for a pipe as it was written."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby

from runwatch import CallError, Chunk, Client
from runwatch._calls import output_lines
from runwatch._transport.threads import drive
from runwatch.cli.views import advice
from runwatch.cli.views.log_rows import Rows, painted, spans_of
from runwatch.cli.views.output import inert, remark
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.output_service_pb2 import Line, ReadLinesRequest, ReadLinesResponse, Span

CAPTURE_HINT = "`runwatch exec --capture` keeps a command's output"

_LAST_LINES, _LONGEST_LINE = 10, 400


class Log:
    """Prints text as it comes, and says what is missing and where an attempt begins."""

    def __init__(self) -> None:
        self.is_empty = True
        self._rows = Rows() if sys.stdout.isatty() else None
        self._attempt = self._claim = 0

    def show_chunks(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self._introduce(chunk.dropped_bytes, chunk.attempt, chunk.claim)
            _write(chunk.text)

    def show_lines(self, page: ReadLinesResponse) -> None:
        if page.dropped_bytes:
            self._introduce(page.dropped_bytes, 0, 0)
        replaced: Sequence[str] = page.replaced
        for author, group in groupby(page.lines, lambda line: (line.attempt, line.claim)):
            self._introduce(0, *author)
            lines = list(group)
            if self._rows:
                self._rows.show(lines, replaced)
            else:
                ends = output_lines.ends_of(lines)
                ends[-1] = ends[-1] if lines[-1] == page.lines[-1] else "\n"
                _write("".join(line.text + end for line, end in zip(lines, ends, strict=True)))
            replaced = ()
        if self._rows and replaced:
            self._rows.show([], replaced)

    def _introduce(self, dropped_bytes: int, attempt: int, claim: int) -> None:
        if dropped_bytes:
            self._say(f"{dropped_bytes:,} bytes that came here are no longer kept")
        if self._attempt and attempt > self._attempt:
            self._say(f"attempt {attempt} begins here")
        elif self._attempt and claim > self._claim:
            self._say(f"another claim of attempt {self._attempt} begins here")
        self._attempt, self._claim = attempt or self._attempt, claim or self._claim
        self.is_empty = False

    def _say(self, line: str) -> None:
        self.interrupt()
        remark(line)

    def interrupt(self) -> None:
        """Is called before anything else is printed, which must not be drawn over."""
        if self._rows:
            self._rows.forget()


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def show_last_lines(rw: Client, operation: pb.Operation, scope_flags: str) -> None:
    """Ends the view of work that has failed with its last lines, or says how to keep some."""
    if operation.state not in (pb.STATE_FAILED, pb.STATE_TIMED_OUT):
        return
    request = ReadLinesRequest(id=operation.id, scope=operation.scope)
    # The operation has been shown already, and this addition must not turn that into a failure.
    with suppress(CallError):
        page = drive(output_lines.page(rw._caller, request, before=_LAST_LINES))
        target = advice.as_arguments(operation.id, scope_flags)
        if page.lines:
            print(f"\nIts last lines (runwatch logs {inert(target)}):")
            for line in page.lines:
                print(f"  {painted(_shortened(line))}")
        elif page.dropped_bytes:
            print("\nIts output is no longer kept.")
        elif operation.kind == pb.KIND_JOB:
            print(f"\nIt has no output; {CAPTURE_HINT}.")


def _shortened(line: Line) -> Sequence[Span]:
    if len(line.text) > _LONGEST_LINE:
        return [Span(text=f"...{line.text[-_LONGEST_LINE:]}")]
    return spans_of(line) if sys.stdout.isatty() else [Span(text=line.text)]
