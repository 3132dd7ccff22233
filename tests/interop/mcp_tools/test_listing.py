"""Agents rely on the tools' names, arguments and annotations."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from runwatch.mcp.tools import TOOLS

# Arguments, the first of which is required; then read-only, destructive and idempotent.
PROMISED = {
    "get_run": (["run_id", "wait_seconds"], (True, False, True)),
    "get_job": (["id", "workspace", "environment"], (True, False, True)),
    "get_generation_status": (["task_id"], (True, False, True)),
    "generation_status": (["taskId", "action"], (False, True, True)),
    "wait_images": (["taskId", "waitSeconds", "limit", "cursor"], (True, False, False)),
}


@pytest.mark.slow
def test_the_five_tools_are_listed_as_promised(agent):
    assert agent.tools.keys() == PROMISED.keys()
    for name, (arguments, hints) in PROMISED.items():
        tool, told = agent.tools[name], agent.tools[name].annotations
        assert list(tool.input_schema["properties"]) == arguments
        assert tool.input_schema["required"] == arguments[:1]
        assert (told.read_only_hint, told.destructive_hint, told.idempotent_hint) == hints
        jsonschema.Draft202012Validator.check_schema(tool.output_schema)


@pytest.mark.parametrize("name", PROMISED)
def test_a_tool_and_its_arguments_are_described(name):
    tool = TOOLS[name].listing
    assert all(argument["description"] for argument in tool.input_schema["properties"].values())
    assert any(sibling in tool.description for sibling in PROMISED.keys() - {name})
    assert "Reading is free" in tool.description
    assert "no permission to start it again" in tool.description


@pytest.mark.parametrize(
    ("tool", "argument", "promised"),
    [
        ("get_run", "wait_seconds", {"default": 50, "minimum": 0, "maximum": 120}),
        ("wait_images", "waitSeconds", {"default": 50, "minimum": 0, "maximum": 120}),
        ("generation_status", "action", {"default": "get", "enum": ["get", "cancel"]}),
    ],
)
def test_defaults_and_ranges_are_as_promised(tool, argument, promised):
    assert promised.items() <= TOOLS[tool].listing.input_schema["properties"][argument].items()


def test_generation_status_has_the_published_schema():
    published = json.loads(Path(__file__).with_name("generation_status.output.json").read_text())
    assert TOOLS["generation_status"].listing.output_schema == published


@pytest.mark.slow
def test_without_the_extra_the_command_loads_and_says_what_to_install():
    script = "import sys; sys.modules['mcp'] = None; from runwatch.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "mcp"], input="", capture_output=True, text=True, timeout=60
    )
    assert result.returncode != 0
    assert "pip install '.[mcp]'" in result.stderr
    assert "Traceback" not in result.stderr
