"""What counts as a secret, and how text that comes in pieces is masked."""

import json
import os
import random
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from runwatch._secrets import commands, values
from runwatch._secrets.masking import StreamMask, mask

TOKEN = "rw_" + "Ab3-_" * 8 + "xyz"
KEY = "sk-live-0123456789"
MASKED = {
    f"Bearer {TOKEN}.": "Bearer rw_***.",
    f"?ticket=rwt_{'Qq7' * 40}&a": "?ticket=rwt_***&a",
    f"whsec_{'Zz+/' * 10}abc= ": "whsec_*** ",
    f"w/main/job/{'n' * 22}.12.{'0f' * 8} ": "w/main/job/*** ",
    "postgresql://ana:p@ss:wörd@db:5432/x": "postgresql://ana:***@db:5432/x",
    "redis://:x@cache": "redis://:***@cache",
    f"é{KEY}é": "é***é",
}
PLAIN = (
    'http://localhost:8080/@ana {"a":"http://h:1","b":"a@b.c"} ssh://git@host:22 rw_lock '
    "/usr/lib/python3/site-packages sk-live-01 http://localhost:8080"
)


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def streamed(pieces):
    stream, known = StreamMask(), values.known()
    sent = [stream.add(piece.encode(), known).decode() for piece in pieces]
    return "".join(sent) + stream.end(known).decode()


@pytest.mark.parametrize(("text", "masked"), [*MASKED.items(), (PLAIN, PLAIN)])
def test_a_split_shows_no_more_than_a_useless_beginning(text, masked):
    assert mask(text) == masked
    unheld = 11 if "/job/" in text else 3 if KEY in text else 0
    before = len(masked.partition("***")[0])
    allowed = {masked.replace("***", f"{text[before : before + n]}***") for n in range(unheld + 1)}
    assert {streamed([text[:at], text[at:]]) for at in range(len(text))} <= allowed
    assert streamed(text) in allowed


def test_random_pieces_lose_no_plain_text_and_show_no_secret():
    draw = random.Random(0)
    for _ in range(200):
        text = "\n".join(draw.choices([*MASKED, PLAIN], k=6))
        cuts = sorted(draw.sample(range(len(text)), 20))
        pieces = [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        parts = zip(streamed(pieces).split("***"), mask(text).split("***"), strict=True)
        assert all(got.startswith(part) and len(got) - len(part) < 12 for got, part in parts)


@pytest.mark.parametrize("text", ["Password: ", "yes", "sk", "or", "3/10", "5 it/s", "https://a.b"])
def test_text_that_starts_no_secret_is_not_held_back(text):
    assert StreamMask().add(text.encode(), values.known()) == text.encode()


def test_secrets_that_overlap_are_both_masked(monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", "456789-and-more")
    assert mask(f"<{KEY}-and-more>") == "<***>"
    assert streamed([f"<{KEY}", "-and-more>"]) == "<******>"


@pytest.mark.parametrize(
    "name",
    [
        "PGPASSWORD",
        "MYSQL_PWD",
        "HF_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "SECRET_KEY_BASE",
        "db_pass",
        "GITHUB_PAT",
        "SLACK_WEBHOOK_URL",
        "npm_config__authToken",
    ],
)
def test_a_variable_named_like_a_secret_is_masked_however_it_is_quoted(monkeypatch, name):
    monkeypatch.setenv(name, value := 'hun\\ter"2\né')
    assert mask(f"{value} {value!r} {json.dumps(value)}") == "*** '***' \"***\""


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "1"),
        ("NEEDS_PASSWORD", "false"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("PWD", "/no/such/folder"),
        ("RUNWATCH_TOKEN_FILE", "/no/such/file"),
        ("TLS_KEY", __file__),
        ("MAX_TOKENS", "1000000"),
        ("KEYBOARD", "dvorak-intl"),
        ("TOKEN_URL", "https://example.org/token"),
    ],
)
def test_short_and_common_values_and_paths_are_not_masked(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert mask(value) == value


@pytest.mark.parametrize("unit", ["://", "://a:", ":@", "@", "rw_", "rwt_", "/" + "a" * 22, "sk-l"])
def test_repetitive_text_takes_linear_time_and_little_is_held_back(unit):
    stream, began = StreamMask(), time.process_time()
    stream.add(b"a://b:" + unit.encode() * (200_000 // len(unit)), values.known())
    assert time.process_time() - began < 1
    assert len(stream.end(values.known())) <= 8192


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ([Path("/usr/bin/psql"), "-p", "x"], "psql"),
        ([os.fsencode("psql"), b"x"], "psql"),
        ("PGPASSWORD='a b/c' psql -p x", "psql"),
        ("PGPASSWORD=$(echo x ) psql", "command"),
        ("PGPASSWORD=a/b", "command"),
        ("psql 'x", "psql"),
        ([], "command"),
    ],
)
def test_a_command_is_known_by_its_program(command, program):
    assert commands.program_of(command) == program


def test_a_command_is_left_out_however_a_message_quotes_it():
    error = subprocess.CalledProcessError(1, ["db", "--password", "a b"])
    text = f"{error!r}; {shlex.join(error.cmd)}; {' '.join(error.cmd)}"
    assert commands.without_arguments(text, error) == "CalledProcessError(1, db); db; db"
