"""Generates client/runwatch/_api/blocking/ from asyncio/. With --check, fails if it is stale.

The translation keeps every signature, docstring and comment, and changes only this:

- `Async` is dropped from names, and `async` from `def` and `with`.
- `await self.method()` becomes `self.method()`, since that method is a twin too.
- Any other `await x` becomes `drive(x)`, which runs a shared coroutine to its end.
- In a method that returns an `AsyncGenerator`, `return x` becomes `return iterate(x)`.
"""

import ast
import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "client/runwatch/_api"
SOURCE, TARGET = PACKAGE / "asyncio", PACKAGE / "blocking"

_HEADER = "# Generated from asyncio/{name} by `make format`. Edit that file instead.\n"
_IMPORT = "from runwatch._transport.threads import drive, iterate\n"
_WORDS = {
    r"\bAsyncGenerator\[(.+), None\]": r"Generator[\1, None, None]",
    r"\bAsync(?=[A-Z])": "",
    r"\ban `async with`": "a `with`",
    r"\basync (def|with)\b": r"\1",
    r"\b__a(enter|exit)__": r"__\1__",
    r"\._api\.asyncio\.": "._api.blocking.",
}

# The offsets of the bytes to replace, and their replacement.
Edit = tuple[int, int, bytes]


def _edits(source: bytes) -> Iterator[Edit]:
    line_starts = [0, 0, *accumulate(map(len, source.splitlines(keepends=True)))]

    def start(node) -> int:
        return line_starts[node.lineno] + node.col_offset

    def wrap(node, function: bytes) -> Iterator[Edit]:
        end = line_starts[node.end_lineno] + node.end_col_offset
        yield start(node), start(node), function + b"("
        yield end, end, b")"

    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Await(ast.Call(ast.Attribute(ast.Name("self")))):
                yield start(node), start(node) + len("await "), b""
            case ast.Await(value):
                yield start(node), start(node) + len("await "), b""
                yield from wrap(value, b"drive")
            case ast.FunctionDef(returns=ast.Subscript(ast.Name("AsyncGenerator"))):
                for inner in ast.walk(node):
                    if isinstance(inner, ast.Return):
                        yield from wrap(inner.value, b"iterate")


def _ruff(text: str, path: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", path]
    return subprocess.check_output(command, input=text, encoding="utf-8")


def twin_of(path: Path) -> str:
    if path.name == "__init__.py":
        return '"""The blocking twins of `asyncio/`. `make format` generates this folder."""\n'
    source = path.read_bytes()
    for start, end, replacement in sorted(_edits(source), reverse=True):
        source = source[:start] + replacement + source[end:]
    text = source.decode().replace("\nfrom runwatch", f"\n{_IMPORT}from runwatch", 1)
    for pattern, replacement in _WORDS.items():
        text = re.sub(pattern, replacement, text)
    text = _ruff(text, TARGET / path.name, "check", "--fix-only", "--select", "F401,I")
    return _ruff(_HEADER.format(name=path.name) + text, TARGET / path.name, "format")


def main(check: bool) -> None:
    wanted = {TARGET / path.name: twin_of(path) for path in SOURCE.glob("*.py")}
    found = {path: path.read_text("utf-8") for path in TARGET.glob("*.py")}
    for path in sorted(wanted.keys() | found.keys()):
        if wanted.get(path) == found.get(path):
            continue
        if check:
            sys.exit(f"{path} is stale: run make format")
        if path in wanted:
            path.write_text(wanted[path], "utf-8")
        else:
            path.unlink()


if __name__ == "__main__":
    main(check=sys.argv[1:] == ["--check"])
