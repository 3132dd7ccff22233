"""The manual's Node example, on the protos as they are."""

import pytest

from tests.interop.work import Work
from tests.support.proxy import Proxy

pytestmark = pytest.mark.slow


def follow_through(example, work, faults):
    """Each fault strikes an open watch, and two changes are made behind it."""
    id = example.stdout.readline().removeprefix("created ").strip()

    def expect(*operations):
        for operation, state in operations:
            line = f"{operation.revision} {state} {operation.progress.current}\n"
            assert example.stdout.readline() == line

    expect((work.get(id), "STATE_QUEUED"))
    for number, fault in enumerate(faults, 1):
        fault()
        missed = [work.report(id, {"progress": {"current": 10 * number + n}}) for n in (1, 2)]
        expect(*((operation, "STATE_RUNNING") for operation in missed))
    expect((work.report(id, {"succeed": {}}), "STATE_SUCCEEDED"))
    assert example.stdout.read() == ""
    assert example.wait(30) == 0
    assert example.stderr.read().count("trying again") >= len(faults)


def test_resumable_the_example_prints_each_change_once_across_cuts(node, guarded, acme):
    with Proxy(guarded.port) as proxy, node("watch.js", proxy.address, guarded.tokens.acme) as run:
        follow_through(run, acme, [proxy.reset, proxy.reset])


def test_resumable_the_example_leaves_a_silent_connection(node, start_server):
    server = start_server("--idle-period", "0.5s")
    with (
        Work(server.address) as work,
        Proxy(server.port) as proxy,
        node("watch.js", proxy.address, SILENCE_MS=2000) as run,
    ):
        follow_through(run, work, [proxy.stall])


def test_the_example_gives_up_when_it_is_refused(node, guarded):
    with node("watch.js", guarded.address, guarded.tokens.reader) as run:
        assert run.wait(30) == 1
        assert "permission submit" in run.stderr.read()
