import uuid
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from runwatch import Client
from tests.interop.mcp_tools.agents import bearer, http_process, over_http, over_stdio


@pytest.fixture(scope="package")
def portal():
    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture(scope="package")
def gateway(guarded, tmp_path_factory):
    """Its own token and scope are there to be misused, and must not be."""
    with http_process(
        tmp_path_factory.mktemp("gateway"),
        guarded.address,
        RUNWATCH_TOKEN=guarded.tokens.acme,
        RUNWATCH_WORKSPACE="acme-labs",
    ) as process:
        yield process


@pytest.fixture(scope="package", params=["stdio-auto", "stdio-legacy", "http-auto", "http-legacy"])
def agent(request, portal, guarded):
    """Acts as acme. The protocol of 2026 and the earlier ones cancel in different ways."""
    transport, mode = request.param.split("-")
    if transport == "stdio":
        connection = over_stdio(portal, guarded.address, mode, RUNWATCH_TOKEN=guarded.tokens.acme)
    else:
        url = request.getfixturevalue("gateway").url
        connection = over_http(portal, url, mode, bearer(guarded.tokens.acme))
    with connection as agent:
        assert (agent.client.protocol_version < "2026") == (mode == "legacy")
        yield agent


@pytest.fixture(scope="package")
def priced(guarded):
    """Only these tests order these models, so the prices meet no other test on the server."""
    with Client(guarded.address, token=guarded.tokens.acme) as rw:
        for model, points in {"sketch": "1.5", "oil": "49", "draft": "0", "icon": "0.1"}.items():
            rw.set_price(model, points_per_image=points)


@pytest.fixture(scope="package")
def open_gateway(guarded, priced, tmp_path_factory):
    """It offers every tool."""
    flags = ("--allow", "Submit, approve")
    with http_process(tmp_path_factory.mktemp("open"), guarded.address, flags=flags) as process:
        yield process


@pytest.fixture(scope="package")
def driver(portal, open_gateway, guarded):
    """Acts as acme, with every tool."""
    with over_http(portal, open_gateway.url, headers=bearer(guarded.tokens.acme)) as agent:
        yield agent


@pytest.fixture(scope="package")
def onlooker(portal, gateway, guarded):
    """Acts as acme, with the tools that need no --allow."""
    with over_http(portal, gateway.url, headers=bearer(guarded.tokens.acme)) as agent:
        yield agent


@pytest.fixture
def unique():
    return uuid.uuid4().hex


@pytest.fixture
def shop(server, workspace):
    """The operator's client, in a workspace of the test's own."""
    with Client(server.address, workspace=workspace) as rw:
        yield rw


@pytest.fixture
def connect(portal, server, workspace):
    """Starts `runwatch mcp` in the workspace of `shop`, with every permission and these flags."""
    with ExitStack() as stack:

        def connect(*flags):
            flags = ("--workspace", workspace, "--allow", "submit,approve", *flags)
            return stack.enter_context(over_stdio(portal, server.address, flags=flags))

        yield connect
