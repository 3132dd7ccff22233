"""The official MCP client, driven from blocking tests, and real `runwatch mcp` processes."""

import contextlib
import json
import re
from functools import partial

import httpx2
import jsonschema
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from runwatch.mcp.tools import TOOLS
from tests.support import processes
from tests.support.servers import RUNWATCH, clean_environment, eventually

# The manual promises this of every answer that is paged.
LARGEST_ANSWER = 32_000


class Agent:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def start(self, tool, arguments, on_progress=None):
        """A future of the result. Cancelling it cancels the request."""

        async def notify(*notification):
            on_progress(notification)

        call = partial(self.client.call_tool, progress_callback=on_progress and notify)
        return self._portal.start_task_soon(call, tool, arguments)

    def call(self, tool, **arguments):
        return self.answer_of(tool, self.start(tool, arguments))

    def answer_of(self, tool, future):
        result = future.result(30)
        [content] = result.content
        assert not result.is_error, content.text
        jsonschema.validate(result.structured_content, self.tools[tool].output_schema)
        assert json.loads(content.text) == result.structured_content
        self.assert_only_offered_tools_in(" ".join(re.findall(r'"hint": "(.*?)"', content.text)))
        return result.structured_content

    def short(self, tool, **arguments):
        answer = self.call(tool, **arguments)
        assert len(json.dumps(answer, ensure_ascii=False).encode()) < LARGEST_ANSWER
        return answer

    def pages(self, tool, **arguments):
        pages = [self.short(tool, **arguments)]
        while cursor := pages[-1]["next_cursor"]:
            assert "next_cursor" in pages[-1]["hint"]
            assert len(pages) < 200
            pages.append(self.short(tool, **arguments, cursor=cursor))
        return pages

    def assert_only_offered_tools_in(self, text):
        assert set(re.findall(r"\w+", text)) & TOOLS.keys() <= self.tools.keys(), text

    def refusal(self, tool, **arguments):
        result = self.start(tool, arguments).result(30)
        assert result.is_error, result
        self.assert_only_offered_tools_in(result.content[0].text)
        return result.content[0].text


@contextlib.contextmanager
def over_stdio(portal, address, mode="auto", flags=(), **variables):
    command = StdioServerParameters(
        command=RUNWATCH,
        args=["mcp", *flags],
        env={"RUNWATCH_ADDRESS": address, **variables},
    )
    with portal.wrap_async_context_manager(Client(command, mode=mode)) as client:
        yield Agent(portal, client)


@contextlib.contextmanager
def over_http(portal, url, mode="auto", headers=None):
    @contextlib.asynccontextmanager
    async def connect():
        async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
            # As the manual advises for large results.
            transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
            async with Client(transport, mode=mode) as client:
                yield client

    with portal.wrap_async_context_manager(connect()) as client:
        yield Agent(portal, client)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@contextlib.contextmanager
def http_process(folder, address, host="127.0.0.1", flags=(), **variables):
    log = folder / "mcp.log"

    def url():
        assert process.poll() is None, log.read_text()
        return re.search(r"listening on (\S+)\n", log.read_text())

    command = [RUNWATCH, "mcp", "--http", f"{host}:0", *flags]
    environment = clean_environment(RUNWATCH_ADDRESS=address, **variables)
    with log.open("w") as file:
        process = processes.start(command, stdout=file, stderr=file, env=environment)
        try:
            process.url = eventually(url, 60)[1]
            yield process
        finally:
            process.kill()
            process.wait()
    assert "Traceback" not in log.read_text(), log.read_text()
