"""Other people's clients: the manual's curl and nginx, and two libraries for Node."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.rpc import error_details_pb2

from tests.support import nginx
from tests.support.api import METHODS, Api
from tests.support.docs import blocks
from tests.support.proxy import Proxy
from tests.support.shell import run_script
from tests.support.web import Web, blocks_of

pytestmark = pytest.mark.slow


def test_the_manuals_curl_commands(start_site, program, tmp_path):
    address = start_site().url.removeprefix("http://")
    calls, refused, events, output = (
        run_script(
            script.replace("127.0.0.1:8080", address), tmp_path, program("curl"), no_proxy="*"
        )
        for script in blocks("docs/http.md", "sh")
        if "curl" in script
    )
    *_, got = map(json.loads, calls.splitlines())
    assert (got["operation"]["result"], repr(got["operation"]["input"])) == (0.93, "{'epochs': 30}")
    assert "404 Not Found" in refused
    assert "runwatch-reason: NOT_FOUND" in refused
    _, snapshot, done = blocks_of(events.splitlines())
    assert (snapshot.data["operation"]["state"], done.event) == ("STATE_SUCCEEDED", "done")
    _, chunk, done = blocks_of(output.splitlines())
    assert (chunk.data["text"], done.event) == ("epoch 1\n", "done")


def test_behind_nginx_under_a_prefix_events_are_not_held_back(site, api, tmp_path):
    (location,) = blocks("docs/http.md", "nginx")
    with (
        nginx.proxying(site, location, tmp_path) as url,
        Web(f"{url}/runwatch/", api.workspace, site.token) as web,
    ):
        web.headers["origin"] = url
        with web.listen("/events") as heard:
            assert next(heard).event == "cursor"
            web.call("Create", spec={"id": "a"})
            assert next(heard).data["operation"]["id"] == "a"


@pytest.fixture(scope="module")
def folder(program, tmp_path_factory):
    root = tmp_path_factory.mktemp("clients")
    folder = shutil.copytree(Path(__file__).with_name("node"), root / "node")
    install = [program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=folder, check=True, timeout=100)
    return folder


def test_npms_eventsource_misses_nothing_when_it_is_cut_after_its_first_answer(
    open_site, workspace, program, folder
):
    with (
        Api(open_site.address, workspace) as api,
        Proxy(open_site.http_port) as proxy,
        contextlib.ExitStack() as stack,
    ):
        api.create("a", name="known")
        readers = []
        for target in ("events?name=known", "events?name=new", "output?id=a&follow&tail_bytes=4"):
            url = f"http://{proxy.address}/{target}&workspace={workspace}"
            command = [program("node"), "events.js", url]
            node = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=-1))
            stack.callback(node.kill)
            readers.append(map(json.loads, node.stdout))
        known, new, output = readers
        assert (next(known)["cause"], next(new), next(output)) == ("CAUSE_SNAPSHOT", {}, {})

        proxy.reset()
        api.Append(id="a", chunks=[{"text": "one\ntwo\n"}])
        api.create("b", name="new")
        api.Cancel(id="a"), api.Cancel(id="b")
        assert next(known)["operation"]["done"]
        assert [next(new)["operation"].get("done") for _ in range(2)] == [None, True]
        assert next(output)["text"] == "one\ntwo\n"


def test_bufs_connect_client_for_node(site, workspace, program, folder):
    files = {}

    def add(file):
        for needed in file.dependencies:
            add(needed)
        files[file.name] = file

    for file in {
        error_details_pb2.DESCRIPTOR,
        *(m.containing_service.file for m in METHODS.values()),
    }:
        add(file)
    descriptors = FileDescriptorSet()
    for file in files.values():
        descriptors.file.add().ParseFromString(file.serialized_pb)
    # Generated Python leaves out the names in JSON that a compiler would give.
    for message in (message for file in descriptors.file for message in file.message_type):
        for field in message.field:
            first, *rest = field.name.split("_")
            field.json_name = first + "".join(map(str.capitalize, rest))
    (folder / "contract.binpb").write_bytes(descriptors.SerializeToString())
    command = [program("node"), "calls.js", site.url, "contract.binpb", site.issue(workspace)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert result.stdout == "3 styles work\n", result.stderr
