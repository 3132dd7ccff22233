"""Every setting is a flag and a variable, and docs/settings.md lists each once."""

import dataclasses
import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from runwatch.shared import durations
from runwatch_server import app, cli
from runwatch_server.drivers import postgres
from runwatch_server.settings import Settings
from tests.support.docs import ROOT

FLAGS = typer.main.get_command(cli.commands).commands["serve"].params
PAGE = (ROOT / "docs/settings.md").read_text()
ROWS = re.findall(r"^\| `(--\S+) \S+` \| `(\w+)` \| `?(.*?)`? \|", PAGE, re.M)
# What is typed, and what it means.
SAMPLES = {
    "HOST:PORT": ("127.0.0.1:1", "127.0.0.1:1"),
    "ORIGIN": ("https://a.example,http://b:1", ["https://a.example", "http://b:1"]),
    "DB": ("other.db", "other.db"),
    "FILE": ("a.pem", Path("a.pem")),
    "NAME": (" X-User ", "X-User"),
    "LEVEL": ("WARNING", "warning"),
    "SIZE": (" 1.5 kib ", 1536),
    "CIDR": (" 10.1.2.3/8,FD00::1 ", ["10.0.0.0/8", "fd00::1/128"]),
    "N": (" 7 ", 7),
    "DURATION": (" 0.1 Min ", 6),
}


@pytest.fixture
def serve(monkeypatch):
    """Gives the settings that a server would get, or the error."""
    told = []
    monkeypatch.setattr(app, "serve", told.append)

    def run(*flags, **variables):
        result = CliRunner().invoke(cli.commands, ["serve", *flags], env=variables)
        return " ".join(result.output.replace("│", "").split()) if result.exit_code else told.pop()

    return run


def test_the_page_has_every_flag_with_its_variable_and_default(serve):
    assert [row[:2] for row in ROWS] == [(flag.opts[0], flag.envvar) for flag in FLAGS]
    names = {field.name for field in dataclasses.fields(Settings)}
    assert {flag.name for flag in FLAGS} == names - {"tuning"}
    defaults = serve()
    for flag, (_, _, text) in zip(FLAGS, ROWS, strict=True):
        default = getattr(defaults, flag.name)
        if default in (None, []):
            assert text in ("none", "for good")
        elif flag.metavar == "SIZE":
            assert serve(flag.opts[0], text) == defaults
        elif flag.metavar == "DURATION":
            assert durations.seconds(text) == default
        else:
            assert text == str(default)


@pytest.mark.parametrize("flag", FLAGS, ids=lambda flag: flag.name)
def test_a_flag_and_its_variable_do_the_same(serve, flag):
    typed, meant = SAMPLES[flag.metavar]
    expected = dataclasses.replace(serve(), **{flag.name: meant})
    assert flag.envvar.startswith("RUNWATCH_")
    assert serve(flag.opts[0], typed) == serve(**{flag.envvar: typed}) == expected
    assert serve(**{flag.envvar: ""}) == serve()


def test_a_flag_wins_over_its_variable(serve):
    assert serve("--max-queue", "1", RUNWATCH_MAX_QUEUE="2").max_queue == 1


def test_variables_from_a_file_with_windows_line_endings_mean_the_same(serve):
    plain = {flag.envvar: SAMPLES[flag.metavar][0] for flag in FLAGS}
    assert serve(**{name: f"{value}\r" for name, value in plain.items()}) == serve(**plain)


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--keep-events", "a week", "not a duration"),
        ("--keep-operations", "0", "not between"),
        ("--idle-period", "16s", "not between 0.01 and 15"),
        ("--max-queue", "0", "1"),
        ("--max-output", "0", "not a size"),
        ("--webhook-allow", "intranet", "network"),
        ("--http-user-header", "X-User: ada", "not a header's name"),
        ("--http-user-header", "Authorization", "holds secrets"),
        ("--log-level", "loud", "not one of"),
    ],
)
def test_a_bad_value_is_refused_with_its_flag_and_the_cause(serve, flag, value, cause):
    assert re.search(f"{flag}.*{cause}", serve(flag, value))


def test_the_page_has_the_defaults_for_postgresql():
    listed = re.findall(r"^\| `([a-z_]+)` \| `(\S+)` \|", PAGE, re.M)
    assert dict(listed) == postgres._CONNECTION_DEFAULTS
