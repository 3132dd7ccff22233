"""The settings, commands and health check of the container examples, run without a container."""

import json
import re
import sys

import pytest

from runwatch_server import admin
from tests.support import processes
from tests.support.docs import ROOT
from tests.support.servers import clean_environment, eventually, free_port
from tests.support.shell import run_script


@pytest.mark.slow
def test_the_init_container_lets_the_server_start_and_the_health_check_follows_it(tmp_path):
    grpc, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
    image = (ROOT / "docs/examples/Dockerfile").read_text().replace("/data", str(tmp_path))
    image = re.sub(r"[\d.]+:8080", http, image).replace("0.0.0.0:50051", grpc)
    variables = dict(re.findall(r"^ENV (RUNWATCH_\w+)=(.*)", image, re.M))
    check, serve = map(json.loads, re.findall(r"CMD (\[.*)", image))
    manifest = (ROOT / "docs/examples/kubernetes.yaml").read_text()
    *_, prepare = json.loads(re.search(r"command: (.*)", manifest)[1])

    def healthy():
        return processes.run([sys.executable, *check[1:]]).returncode == 0

    assert run_script(prepare, tmp_path, **variables) == ""
    assert [token.permissions for token in admin.list_tokens(variables["RUNWATCH_DB"])] == [
        ["read"]
    ]
    assert not healthy()
    with (tmp_path / "log").open("w") as log:
        command, environment = [processes.RUNWATCH, *serve], clean_environment(**variables)
        server = processes.start(command, stdout=log, stderr=log, env=environment)
    try:
        eventually(healthy)
    finally:
        server.terminate()
    assert server.wait(30) == 0
