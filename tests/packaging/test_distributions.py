"""`runwatch-client` is `runwatch` without its server."""

import tomllib

import typer
from packaging.version import Version

from runwatch.cli.commands import missing_server
from runwatch_server.cli import commands
from tests.support.programs import ROOT

WHOLE, CLIENT = (
    tomllib.loads((ROOT / path).read_text())["project"]
    for path in ("pyproject.toml", "client/pyproject.toml")
)


def test_the_two_distributions_declare_the_same_libraries_and_entry_points():
    client, whole = (
        dict(one.split(">=") for one in side["dependencies"]) for side in (CLIENT, WHOLE)
    )
    assert all(Version(floor) <= Version(whole[name]) for name, floor in client.items())
    assert CLIENT["optional-dependencies"].items() < WHOLE["optional-dependencies"].items()
    assert CLIENT["entry-points"].keys() == WHOLE["entry-points"].keys()
    for group, entries in WHOLE["entry-points"].items():
        ours = {name: at for name, at in entries.items() if not at.startswith("runwatch_server")}
        assert CLIENT["entry-points"][group] == ours
    for key in ("requires-python", "scripts", "classifiers"):
        assert CLIENT[key] == WHOLE[key]


def test_every_command_of_the_server_has_a_stand_in():
    assert set(typer.main.get_group(commands).commands) == set(missing_server.NAMES)
