"""The deployment page's replicas, load balancer and probe, through a rolling restart."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from runwatch import Client, Spec
from tests.ops.manual import example
from tests.support.docs import blocks
from tests.support.servers import RUNWATCH, eventually, free_port
from tests.support.shell import run_script

CERTIFICATES = blocks("docs/access.md", "sh")[1]


def replaced(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


@contextmanager
def balancer(nginx, folder, replicas):
    address = f"127.0.0.1:{free_port()}"
    addresses = {f"10.0.0.{n}:50051": replica.address for n, replica in enumerate(replicas, 1)}
    site = replaced(example("grpc_pass", "nginx"), addresses | {"listen 443": f"listen {address}"})
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary}\n{site} }}"
    )
    command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]
    with subprocess.Popen(command) as process:
        try:
            yield address
        finally:
            process.kill()


@pytest.mark.slow
def test_clients_behind_nginx_notice_nothing_of_a_rolling_restart(
    postgres, start_server, program, tmp_path
):
    nginx, grpcurl, folder = program("nginx"), program("grpcurl"), tmp_path
    run_script(CERTIFICATES, folder, program("openssl"))
    db = postgres.create_database()
    url = {"postgresql://runwatch@db.internal/runwatch": db}
    run_script(replaced(example("export RUNWATCH_DB"), url), folder)
    # The fixture passes --listen as the fourth argument, and --metrics-listen as the sixth.
    serve = replaced(example("--metrics-listen"), {"0.0.0.0:50051": "$4", "0.0.0.0:9464": "$6"})
    path = os.pathsep.join([str(Path(RUNWATCH).parent), os.environ["PATH"]])
    replicas = [
        start_server(command=("bash", "-c", f"exec {serve}"), wait=False, RUNWATCH_DB=db, PATH=path)
        for _ in range(2)
    ]
    for replica in replicas:
        probe = replaced(example("Health/Check"), {"127.0.0.1:50051": replica.address})
        replica.wait_until_serving()
        assert '"SERVING"' in run_script(probe, folder, grpcurl)

    token = (folder / "admin.token").read_text()
    with (
        balancer(nginx, folder, replicas) as address,
        Client(address, token=token, tls_ca=folder / "ca.pem") as rw,
        ThreadPoolExecutor() as pool,
    ):
        # Together over nginx's default limit for a request.
        ids = rw.create_batch([Spec.run(input="x" * 700_000)] * 2)
        ended = pool.submit(lambda: [found.id for found in rw.as_completed(ids, timeout=90)])
        eventually(lambda: sum(replica.metric("runwatch_watchers") for replica in replicas))
        for replica, id in zip(replicas, ids, strict=True):
            assert replica.stop() == 0
            rw.cancel(id)
            if replica is replicas[0]:
                replica.start()
        assert ended.result() == ids
