"""Leaves the arguments of a failed command, which often hold a password, out of its exception."""

import os
import re
import shlex
import subprocess
import traceback
from collections.abc import Iterator
from typing import Any

_ASSIGNMENT = re.compile(r"\w+=[^(`]*")
_PROGRAM = re.compile(r"[^\s$`(){}<>|;&]+")
# In the traceback of a group, each line of a message has this margin.
_NEW_LINE = r"\n(?: +\| )?"


def program_of(command: Any) -> str:
    """Returns the name of the program in a list of arguments or in a shell's line."""
    line = next(iter(_words_of(command)), "")
    if os.path.isfile(line):
        return os.path.basename(line)
    try:
        words = shlex.split(line)
    except ValueError:
        words = line.split()[:1] if "=" not in line.partition(" ")[0] else []
    word = next((word for word in words if not _ASSIGNMENT.fullmatch(word)), "=")
    name = os.path.basename(word)
    return name if "=" not in word and _PROGRAM.fullmatch(name) else "command"


def involves_command(error: BaseException) -> bool:
    """Whether running a command raised the exception, or one that it holds or was caused by."""
    return any(
        isinstance(one, subprocess.SubprocessError)
        or any(
            frame.f_globals.get("__name__") == "subprocess"
            for frame, _ in traceback.walk_tb(one.__traceback__)
        )
        for one in _related(error)
    )


def without_arguments(text: str, error: BaseException | None) -> str:
    """Puts the program's name wherever the text quotes a command that caused the exception."""
    for one in _related(error):
        if isinstance(one, subprocess.CalledProcessError | subprocess.TimeoutExpired):
            program, words = program_of(one.cmd), _words_of(one.cmd)
            # Python 3.15 shows the command by its repr, where earlier versions put it in quotes.
            text = text.replace(f"Command {one.cmd!r} ", f"Command '{program}' ")
            forms = {str(one.cmd), repr(one.cmd).strip("'\""), " ".join(words)}
            forms |= {shlex.join(words)} if len(words) > 1 else set()
            for form in sorted(filter(str.strip, forms), key=len, reverse=True):
                quoted = _NEW_LINE.join(map(re.escape, form.split("\n")))
                text = re.sub(quoted, program.replace("\\", r"\\"), text)
        elif isinstance(one, OSError) and " " in str(one.filename) and involves_command(one):
            # A whole line that is run without `shell=True` is taken for the name of a program.
            text = text.replace(repr(one.filename), repr(program_of(one.filename)))
    return text


def format_exception(error: BaseException) -> str:
    """Returns a traceback. That of a command has no source lines, which may quote its arguments."""
    if not involves_command(error):
        return "".join(traceback.format_exception(error))
    whole = traceback.TracebackException.from_exception(error, compact=True)
    parts = [whole]
    for part in parts:
        frames = [(frame.filename, frame.lineno or 0, frame.name, "") for frame in part.stack]
        part.stack = traceback.StackSummary.from_list(frames)
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return without_arguments("".join(whole.format()), error)


def _words_of(command: Any) -> list[str]:
    words = command if isinstance(command, list | tuple) else [command]
    return [os.fsdecode(one) if isinstance(one, bytes | os.PathLike) else str(one) for one in words]


def _related(error: BaseException | None) -> Iterator[BaseException]:
    pending: list[object] = [error]
    seen = set()
    while pending:
        if isinstance(one := pending.pop(), BaseException) and id(one) not in seen:
            seen.add(id(one))
            yield one
            pending += (one.__cause__, one.__context__, *one.args)
            pending += one.exceptions if isinstance(one, BaseExceptionGroup) else ()
