"""Agents rely on the tools' names, arguments and annotations."""

import json
import re
import sys
from pathlib import Path

import jsonschema
import pytest
from mcp import MCPError

from runwatch.mcp.offer import Offer
from runwatch.mcp.tools import TOOLS
from tests.interop.mcp_tools.agents import over_stdio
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
    "compare_jobs",
    "get_job_group",
    "get_usage",
}
ALWAYS = {*PROMISED, *READING, "cancel"}
STARTING = {"run_tool", "submit_job", "generate_image", "batch_generate"}
ORDERING = {"list_prices", "generate_image", "batch_generate"}
DIAGNOSIS = {"get_job_logs", "get_job_events", "get_job_metrics", "compare_jobs"}
IMAGES = ALWAYS - {"get_run", "get_job", *DIAGNOSIS}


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
    assert driver.tools.keys() == ALWAYS | STARTING | {"list_prices", "decide_approval"}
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
    assert ("Reading is free" in tool.description) == (name in ALWAYS ^ {"cancel", "list_prices"})
    assert ("not permit a paid retry" in tool.description) == (name in {*PROMISED, "cancel"})
    assert ("This costs money" in tool.description) == (name in STARTING)


def listing(offer):
    tools = (tool.listed(offer) for name, tool in TOOLS.items() if not offer.lacks(name))
    return {tool.name: tool.model_dump_json(by_alias=True, exclude_none=True) for tool in tools}


@pytest.mark.parametrize(
    ("offer", "names", "most_bytes"),
    [
        (Offer(), ALWAYS, 25_000),
        (Offer({"approve"}), ALWAYS | {"decide_approval"}, 26_500),
        (Offer({"submit"}), ALWAYS | STARTING | {"list_prices"}, 35_000),
        (Offer({"submit"}, {"jobs"}), READING | {"cancel", "get_job", "submit_job"}, 18_500),
        (Offer({"submit"}, {"runs"}), READING | {"cancel", "get_run", "run_tool"}, 18_000),
        (Offer({"submit"}, {"images"}), IMAGES | ORDERING, 20_000),
        (Offer(sets={"images"}), IMAGES, 14_500),
    ],
)
def test_an_offer_has_its_own_tools_names_no_other_and_stays_small(offer, names, most_bytes):
    tools = listing(offer)
    assert tools.keys() == names
    text = ",".join(tools.values())
    assert set(re.findall(r"\w+", text)) & TOOLS.keys() == names
    assert len(text.encode()) < most_bytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--allow", "submit,cancel"), "'cancel' is neither"),
        (("--tools", "jobs,image"), "'image' is no set of tools; use jobs, runs, images"),
        (("--tools", " "), "a name is empty"),
        (("--tools", "images", "--allow", "approve"), "only runs have approvals"),
        (("--account", " "), "it is empty"),
        (("--account", "a\nb"), "printable characters"),
        (("--account", "a", "--workspace", "*"), "neither may be *"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(flags, cause):
    refused = run_command("mcp", *flags, check=False)
    assert refused.returncode == 2
    assert cause in " ".join(refused.stderr.replace("│", "").split())


@pytest.mark.slow
def test_hints_and_refusals_name_only_the_sets_that_are_offered(portal, guarded, acme):
    """The agent itself checks every hint and refusal."""
    flags = ("--tools", " Images, ", "--token", guarded.tokens.acme)
    with over_stdio(portal, guarded.address, flags=flags) as agent:
        assert agent.tools.keys() == IMAGES
        with pytest.raises(MCPError, match="`runwatch mcp --tools jobs --allow submit`"):
            agent.call("submit_job")
        job = acme.add({"exit": {"exit_code": 1}}, job={})
        assert "that is the id of a job. " in agent.refusal("wait_images", taskId=job)
        hint = agent.call("cancel", id=job)["operation"]["hint"]
        assert hint == "Tell the user, who decides on a new try."
        assert "hint" not in agent.call("cancel", id=acme.add({"succeed": {}}))["operation"]
        task = acme.add(generation={})
        assert "wait_images" in agent.call("get_generation_status", task_id=task)["hint"]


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
