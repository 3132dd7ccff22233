"""Reads the arguments that name a parent or a root, which are ids or anything that has one."""

from typing import Protocol

from runwatch._values.empty import optional_text
from runwatch._values.scalars import require_unicode, wrong_type
from runwatch.shared.errors import invalid
from runwatch.v1.operation_pb2 import Operation, Scope


class HasId(Protocol):
    # This is a str, but pyright does not match a model's descriptor with that.
    @property
    def id(self) -> object: ...


Work = str | HasId


def id_of(work: Work | None, field: str) -> str:
    """Returns "" if the argument was left out, and refuses an empty id."""
    if work is None:
        return ""
    id = work if isinstance(work, str) else getattr(work, "id", None)
    if not isinstance(id, str):
        raise wrong_type(field, work, "an id, an operation or a claim")
    return optional_text(require_unicode(id, field), field)


def parent_id_of(parent: Work | None) -> str:
    """Returns the parent of new work. What `current()` gives outside any work stands for none."""
    return "" if getattr(parent, "id", None) == "" and not parent else id_of(parent, "parent")


def scope_of(work: Work | None) -> Scope | None:
    """Returns the scope of an operation or a claim. An id does not tell its scope."""
    message = getattr(getattr(work, "operation", work), "_message", None)
    return message.scope if isinstance(message, Operation) else None


def narrowed(scope: Scope, theirs: Scope | None, field: str = "parent") -> Scope:
    """Fills what a call's scope leaves open from a relative's, and refuses one that contradicts it.

    Ids are unique only within a scope, so elsewhere the relative's id might name other work.
    """
    if theirs is None:
        return scope
    parts = {}
    for part in ("workspace", "environment"):
        own, other = getattr(scope, part), getattr(theirs, part)
        if other and own not in ("", "*", other):
            raise invalid(
                field,
                f"is in the {part} {other!r}, but this call is for {own!r}; "
                f"use client.with_options({part}={other!r})",
            )
        parts[part] = other or own
    return Scope(**parts)


def scope_for(scope: Scope, parent: Work | None, root: Work | None) -> Scope:
    """Returns the scope in which a filter finds the parent and the root that it was given."""
    return narrowed(narrowed(scope, scope_of(parent)), scope_of(root), "root")
