"""Formats callers' text and enum values for error messages."""

from runwatch.v1.operation_pb2 import Kind, State

_SHOWN = 80


def quoted(text: str) -> str:
    """A caller's text, escaped, and short enough for gRPC's 8 KiB of trailers."""
    return repr(text[:_SHOWN]) + ("..." if len(text) > _SHOWN else "")


def state_name(state: int) -> str:
    return State.Name(State.ValueType(state)).removeprefix("STATE_").lower()


def kind_name(kind: Kind.ValueType) -> str:
    return Kind.Name(kind).removeprefix("KIND_").lower()
