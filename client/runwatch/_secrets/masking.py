"""Replaces the secrets in a message, or in text that comes in pieces."""

from collections.abc import Collection

from runwatch._secrets import values
from runwatch._secrets.shapes import LONGEST_PREFIX, SHAPES, may_hold
from runwatch.shared.limits import TEXT_BYTES
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import BatchReportRequest, ReportRequest

_MASK = b"***"
# Much ordinary text ends in the first letters of some secret, and must not be held back for that.
_MOST_UNHELD = 3


class StreamMask:
    """Masks one stream of UTF-8. It holds back an end that may be the start of a secret."""

    def __init__(self) -> None:
        # The end of what has been written. Its first `_sent` bytes are kept only as context.
        self._tail, self._sent = b"", 0

    @property
    def holds_text(self) -> bool:
        return self._sent < len(self._tail)

    def add(self, piece: bytes | bytearray, known: Collection[bytes]) -> bytes:
        """Returns the text that can be sent now."""
        text = self._tail + piece
        spans, undecided = _search(text, known)
        masked, sent = _replace(text, spans, self._sent, undecided)
        kept = max(0, undecided - LONGEST_PREFIX)
        self._tail, self._sent = text[kept:], sent - kept
        return masked

    def end(self, known: Collection[bytes]) -> bytes:
        """Returns what is held back. If the rest of a secret does follow, that rest is masked."""
        spans, _ = _search(self._tail + b"\n", known)
        masked, self._sent = _replace(self._tail, spans, self._sent, len(self._tail))
        return masked


def mask(message: str, known: Collection[bytes] | None = None) -> str:
    """Masks a message. One of the greatest length may have been cut in the middle of a secret."""
    if not message:
        return message
    stream, known = StreamMask(), values.known() if known is None else known
    masked = stream.add(message.encode(errors="backslashreplace"), known)
    return (masked if len(message) == TEXT_BYTES else masked + stream.end(known)).decode()


def mask_reports(request: ReportRequest | BatchReportRequest) -> None:
    """Masks failures and progress messages, in place."""
    reports = [request] if isinstance(request, ReportRequest) else request.reports
    texts = [text for report in reports for update in report.updates for text in _texts_of(update)]
    # Most reports have no text, and are spared the reading of the environment.
    known = values.known() if texts else ()
    for part, field in texts:
        setattr(part, field, mask(getattr(part, field), known))


def _texts_of(update: Update) -> list[tuple[object, str]]:
    """Returns the fields that hold free text, each with the message that it is in."""
    kind = update.WhichOneof("update")
    if kind not in ("progress", "fail", "failed_image"):
        return []
    part = update.failed_image.failure if kind == "failed_image" else getattr(update, kind)
    return [(part, field) for field in ("message", "next_action") if getattr(part, field, "")]


def _search(text: bytes, known: Collection[bytes]) -> tuple[list[tuple[int, int]], int]:
    """Returns where the secrets are, in order, and where one may begin that is not yet whole."""
    spans, undecided = [], len(text)
    for shape in SHAPES:
        for match in shape.matches(text):
            if match["start"]:
                undecided = min(undecided, match.start("start"))
            else:
                spans.append(match.span("secret"))
    for value in known:
        at = text.find(value) if may_hold(text, value) else -1
        while at >= 0:
            spans.append((at, at + len(value)))
            at = text.find(value, at + len(value))
        undecided = min(undecided, _start_at_end(text, value))
    return sorted(spans), undecided


def _start_at_end(text: bytes, value: bytes) -> int:
    """Returns where the text ends in a beginning of the value, or else the text's length."""
    head = value[: min(_MOST_UNHELD, len(value) // 4) + 1]
    at = text.find(head, max(0, len(text) - len(value) + 1))
    while at >= 0 and not value.startswith(memoryview(text)[at:]):
        at = text.find(head, at + 1)
    return at if at >= 0 else len(text)


def _replace(text: bytes, spans: list[tuple[int, int]], at: int, until: int) -> tuple[bytes, int]:
    """Masks the text from `at` to `until`, or to the end of a secret there. Returns that end."""
    parts: list[bytes] = []
    for start, end in spans:
        if start < until and end > at:
            if start >= at or not parts:
                parts += (text[at:start], _MASK)
            at = end
    return b"".join((*parts, text[at:until])), max(at, until)
