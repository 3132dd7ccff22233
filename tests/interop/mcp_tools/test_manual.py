"""docs/mcp.md's examples."""

import json
import re

import pytest

from runwatch.mcp.tools import TOOLS
from tests.interop.mcp_tools.agents import over_stdio
from tests.interop.work import Work
from tests.support.docs import ROOT, blocks

PAGE = "docs/mcp.md"


@pytest.mark.slow
def test_the_configuration_connects_an_agent_that_is_refused_as_shown(portal, guarded):
    [configuration], [refusal] = blocks(PAGE, "json"), blocks(PAGE, "text")
    entry = json.loads(configuration)["mcpServers"]["runwatch"]
    assert [entry["command"], *entry["args"]] == ["runwatch", "mcp"]
    variables = entry["env"] | {"RUNWATCH_TOKEN": guarded.tokens.globex}
    del variables["RUNWATCH_ADDRESS"]
    with Work(guarded.address, token=guarded.tokens.globex) as globex:
        globex.add(id="train-1", job={})
    with over_stdio(portal, guarded.address, **variables) as agent:
        assert agent.refusal("get_run", run_id="train-1") == refusal.strip()


@pytest.mark.slow
def test_the_http_example_reads_a_run(gateway, guarded, acme, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    acme.add({"succeed": {}}, id="resize-1")
    [example] = blocks(PAGE, "python")
    assert "http://127.0.0.1:8000/mcp" in example
    example = example.replace("http://127.0.0.1:8000/mcp", gateway.url)
    exec(example.replace("TOKEN", guarded.tokens.reader), {})
    assert capsys.readouterr().out == "succeeded\n"


@pytest.mark.parametrize("name", TOOLS)
def test_the_tables_name_every_argument_and_field(name):
    tool = TOOLS[name].listing
    rows = re.findall(rf"^\| [^|]*`{name}`[^|]*\|.*", (ROOT / PAGE).read_text(), re.M)
    for row, schema in zip(rows, (tool.input_schema, tool.output_schema), strict=True):
        assert set(re.findall(r"`(\w+)`", row)) >= schema["properties"].keys()
