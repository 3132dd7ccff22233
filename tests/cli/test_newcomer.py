"""The demo, --help, the manual's page and its picture."""

import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest
import typer

from runwatch.cli import app
from tests.support.docs import ROOT, blocks
from tests.support.shell import run_script

COMMANDS = typer.main.get_command(app).commands
OURS = [
    *[
        "get",
        "events",
        "list",
        "group",
        "watch",
        "wait",
        "create",
        "exec",
        "cancel",
        "approve",
        "reject",
        "credits",
        "demo",
    ],
    *(f"credits {name}" for name in COMMANDS["credits"].commands),
    *("compare", "rerun", "purge", "cost", "cost adjust"),
    *(f"webhook {action}" for action in ("add", "list", "deliveries", "redeliver", "remove")),
    "webhook rotate",
]


@pytest.mark.slow
def test_the_demo_shows_every_kind_and_touches_nothing_of_the_users(cli, rw, tmp_path):
    users = {"RUNWATCH_DB": str(tmp_path / "mine.db"), "RUNWATCH_TLS": "1", "RUNWATCH_TOKEN": "x"}
    users |= {"RUNWATCH_TOKEN_FILE": "missing", "RUNWATCH_TLS_CA": "missing"}
    ran = cli("demo", TMPDIR=str(tmp_path), **users)
    for seen in (
        r"eval-\S+ +queued .* no capacity",
        r"trial-\S+ +succeeded +\$0\.\d*[1-9]",
        r"ft-\S+ +cancelled",
        r"pay-\S+ +awaiting_approval",
        r"pay-\S+ +succeeded +\$0.04",
        r"trial-\S+ +queued .* retry 1",
        r"img-\S+ +succeeded +7.5 points .* 2.5 points refunded",
        r"(ask-\w+)-1 is done. Its cost counts in the budget of \1",
        r"In all: .*\d+ succeeded, .*1 cancelled",
    ):
        assert re.search(seen, ran.stdout), seen
    assert not ran.stderr
    assert "\x1b" not in ran.stdout
    assert not list(tmp_path.iterdir())
    assert not list(rw.list())


@pytest.mark.slow
@pytest.mark.parametrize("code", [130, 143], ids=["Ctrl-C", "SIGTERM"])
def test_an_interrupted_demo_cleans_up(cli, tmp_path, code):
    cli.variables["TMPDIR"] = str(tmp_path)
    terminal = cli.on_terminal("demo")
    terminal.expect("rising by")
    (server,) = psutil.Process(terminal.pid).children()
    assert list(tmp_path.iterdir())
    terminal.type("\x03") if code == 130 else terminal.terminate()
    assert terminal.finish() == code
    assert not server.is_running()
    assert not list(tmp_path.iterdir())
    assert "Traceback" not in terminal.text
    assert terminal.raw.rindex("\x1b[?25h") > terminal.raw.rindex("\x1b[?25l")


@pytest.mark.slow
@pytest.mark.parametrize("typed", [[], ["serve", "--help"]])
def test_help_answers_without_the_servers_code(cli, typed):
    ran = cli(*typed, PYTHONPROFILEIMPORTTIME="1")
    assert "Example" in ran.stdout
    loaded = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"runwatch_server", "sqlalchemy", "mcp"}


@pytest.mark.parametrize("name", OURS)
def test_the_examples_in_help_parse(name):
    first, _, inner = name.partition(" ")
    command = COMMANDS[first].commands[inner] if inner else COMMANDS[first]
    examples = re.findall(
        rf"(?:^ +|Example: )runwatch {name}\b((?:'.*?'|[^|&>\n])*)", command.help, re.M
    )
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


@pytest.mark.slow
def test_the_manuals_examples_run(cli, rw, tmp_path):
    rw.claim(names="train")
    printed = run_script("".join(blocks("docs/cli.md", "sh")), tmp_path, **cli.variables)
    outcome, accounts, workers, tree = blocks("docs/cli.md", "text")
    assert outcome in printed
    assert accounts in printed
    assert workers.splitlines()[0].split() in [line.split() for line in printed.splitlines()]
    assert tree in printed
    assert "deployed\n" in printed


@pytest.mark.slow
def test_the_picture_is_drawn_from_real_output(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/picture.py", tmp_path / "w.svg"], check=True)

    def words(path):
        texts = ElementTree.parse(path).iterfind(".//{*}text")
        return re.sub(r"\$[\d.]+", "", " ".join(text.text for text in texts)).split()

    assert "awaiting" in words(tmp_path / "w.svg")
    assert words(tmp_path / "w.svg") == words(ROOT / "docs/watch.svg"), "run make picture"
