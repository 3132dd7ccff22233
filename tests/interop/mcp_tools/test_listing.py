"""Agents rely on the tools' names, arguments and annotations."""

import json
import re
import sys
from pathlib import Path

import jsonschema
import pytest

from runwatch.mcp.tools import TOOLS, offered
from tests.support import processes
from tests.support.servers import run_command

# Arguments, the first of which is required; then read-only, destructive and idempotent.
PROMISED = {
    "get_run": (
        ["run_id", "wait_seconds", "stop_at_approval", "result_offset"],
        (True, False, True),
    ),
    "get_job": (["id", "workspace", "environment", "wait_seconds"], (True, False, True)),
    "get_generation_status": (["task_id"], (True, False, True)),
    "generation_status": (["taskId", "action"], (False, True, True)),
    "wait_images": (["taskId", "waitSeconds", "limit", "cursor"], (True, False, False)),
}
READING = {
    "list_jobs",
    "get_job_logs",
    "get_job_events",
    "get_job_metrics",
    "get_job_group",
    "get_usage",
}
ALWAYS = {*PROMISED, *READING, "cancel"}
STARTING = {"run_tool", "submit_job", "generate_image", "batch_generate"}


@pytest.mark.slow
def test_the_five_tools_are_listed_as_promised(agent):
    assert agent.tools.keys() == ALWAYS
    for name, (arguments, hints) in PROMISED.items():
        tool, told = agent.tools[name], agent.tools[name].annotations
        assert list(tool.input_schema["properties"]) == arguments
        assert tool.input_schema["required"] == arguments[:1]
        assert (told.read_only_hint, told.destructive_hint, told.idempotent_hint) == hints
        jsonschema.Draft202012Validator.check_schema(tool.output_schema)


@pytest.mark.slow
def test_every_tool_has_a_title_true_annotations_and_plain_schemas(driver):
    assert driver.tools.keys() == ALWAYS | STARTING | {"decide_approval"}
    writing = STARTING | {"cancel", "decide_approval", "generation_status"}
    assert len({tool.title for tool in driver.tools.values()} - {None}) == len(driver.tools)
    for name, tool in driver.tools.items():
        told = tool.annotations
        assert (told.read_only_hint, told.destructive_hint) == (
            name not in writing,
            name in writing,
        )
        assert (told.idempotent_hint, told.open_world_hint) == (name != "wait_images", False)
        assert ("idempotency_key" in tool.input_schema.get("required", ())) == (name in STARTING)
        for schema in (tool.input_schema, tool.output_schema):
            jsonschema.Draft202012Validator.check_schema(schema)
            assert "$ref" not in json.dumps(schema)


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_and_its_arguments_are_described(name):
    tool = TOOLS[name].listing
    assert all(argument["description"] for argument in tool.input_schema["properties"].values())
    assert any(sibling in tool.description for sibling in TOOLS.keys() - {name})
    assert ("Reading is free" in tool.description) == (name in ALWAYS - {"cancel"})
    assert ("no permission to start it again" in tool.description) == (name in ALWAYS)
    assert ("This costs money" in tool.description) == (name in STARTING)


@pytest.mark.parametrize(
    ("allowed", "more"), [((), set()), (["submit"], STARTING), (["approve"], {"decide_approval"})]
)
def test_allow_adds_its_own_tools_and_no_listing_names_another(allowed, more):
    tools = offered(set(allowed))
    assert tools.keys() == ALWAYS | more
    words = set(re.findall(r"\w+", " ".join(t.listing.model_dump_json() for t in tools.values())))
    assert words & TOOLS.keys() == tools.keys()


@pytest.mark.slow
def test_a_word_that_allow_does_not_know_is_refused():
    refused = run_command("mcp", "--allow", "submit,cancel", check=False)
    assert (refused.returncode, "'cancel' is neither" in refused.stderr) == (2, True)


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
    result = processes.run([sys.executable, "-c", script, "mcp"])
    assert result.returncode != 0
    assert "pip install '.[mcp]'" in result.stderr
    assert "Traceback" not in result.stderr
