"""Claims and reporters write text and metrics."""

import asyncio
import logging
import math
import threading

import pytest

import runwatch
from runwatch._output import buffer, sender, writer
from runwatch._transport.caller import Caller
from tests.support.proxy import Proxy
from tests.workers.flavours import done, serving, soon, within


def text(boss, id="op", stream=None):
    return "".join(chunk.text for chunk in boss.output(id, streams=stream))


def points(boss, id="op"):
    found = boss.metrics(id, max_points=None)
    return {name: [(one.step, one.value) for one in found[name].points] for name in found}


@pytest.fixture
def calls(monkeypatch):
    made, call_once = [], Caller.call_once

    def counting(self, method, *arguments):
        made.append(method.name)
        return call_once(self, method, *arguments)

    monkeypatch.setattr(Caller, "call_once", counting)
    return made


async def test_every_token_arrives_in_few_calls_and_before_the_ending(rw, boss, calls):
    async with within(rw.track(id="op")) as run:
        run.log("begun")
        await soon(lambda: text(boss) == "begun\n")
        for token in range(200):
            run.write(f"{token} ", stream="answer")
        run.metrics(step=10, loss=0.5, missing=None)
        run.metrics({"train/loss": math.inf}, loss=0.25)
    assert text(boss, stream="answer").split() == [str(token) for token in range(200)]
    assert points(boss) == {"loss": [(10, 0.5), (11, 0.25)], "train/loss": [(11, math.inf)]}
    assert calls.count("Append") < 10


async def test_work_that_writes_nothing_appends_nothing(rw, calls):
    async with within(rw.track()) as run:
        run.write("")
        await done(run.flush())
    assert "Append" not in calls


async def test_bytes_and_bad_values_fail_no_work(rw, boss, caplog):
    async with within(rw.track(id="op")) as run:
        for part in (b"a\0\xe2\x82", b"\xac\xff", "\udcff", b"\xf0\x9f"):
            run.write(part)
        run.log(7, stream="stderr")
        for _ in range(2):
            run.metrics({"bad\nname": 1}, step="x", text="many", good="1.5")
    assert text(boss, stream="stdout") == "a\0€\\xff\\udcff\\xf0\\x9f"
    assert text(boss, stream="stderr") == "7\n"
    assert points(boss) == {"good": [(0, 1.5), (1, 1.5)]}
    assert (boss.get("op").state, len(caplog.records)) == ("succeeded", 3)


async def test_text_for_a_stream_with_a_bad_name_is_kept_apart(rw, boss, caplog):
    names = ["secret\n", "secret\udcff", "x" * 300 + "a", "x" * 300 + "b", "\0" * 300, "", 0]
    async with within(rw.track(id="op")) as run:
        for name in names * 2:
            run.write("private", stream=name)
        run.write("public", stream=None)
    assert text(boss, stream="stdout") == "public"
    streams = [chunk.stream for chunk in boss.output("op") if chunk.text == "private"]
    assert (len(streams), len(set(streams))) == (2 * len(names), len(names))
    assert streams[0].startswith("secret\\n~")
    assert repr(streams[0]) in caplog.messages[0]


async def test_output_is_stored_before_a_claim_is_handed_on(rw, boss, monkeypatch):
    monkeypatch.setattr(sender, "_GATHERING_SECONDS", 60)
    boss.create_run(id="op")
    run = await done(rw.claim())
    run.log("booting")
    with boss.attach(run.detach()) as agent:
        agent.log("working")
    assert text(boss) == "booting\nworking\n"


@pytest.mark.slow
async def test_an_outage_does_not_keep_a_claim_from_being_handed_on(connect, server, boss, caplog):
    boss.create_run(id="op")
    with Proxy(server.port) as proxy:
        run = await done(connect(proxy.address, retry_for=0).claim())
    run.log("booting")
    boss.attach(run.detach()).succeed()
    assert "op is handed on with output unsent" in caplog.text
    # The sender would otherwise keep trying for the rest of the tests.
    run._state.output.sender.close()


async def test_a_series_too_many_takes_nothing_else_with_it(rw, boss, caplog):
    boss.create_run(id="op")
    earlier = boss.reporter("op")
    earlier.metrics({f"m{n}": n for n in range(300)})
    earlier.flush()
    async with within(await done(rw.claim())) as run:
        run.log("kept")
        run.metrics(step=1, another=1, m0=2)
    found = points(boss)
    assert (len(found), found["m0"], text(boss)) == (256, [(0, 0), (1, 2)], "kept\n")
    assert boss.get("op").state == "succeeded"
    assert "over 256 series" in caplog.text


async def test_a_traceback_goes_to_stderr(rw, boss):
    with pytest.raises(ZeroDivisionError):
        async with within(rw.track(id="op")):
            divmod(1, 0)
    traceback = text(boss, stream="stderr")
    assert traceback.startswith("Traceback")
    assert "divmod(1, 0)" in traceback


async def test_a_lost_claim_appends_nothing(rw, boss):
    boss.create_run(id="op", policy=runwatch.Policy(max_attempts=2))
    run = await done(rw.claim())
    boss.reporter("op", attempt=1, force=True).fail("preempted", retryable=True)
    run.log("from an orphan")
    with pytest.raises(runwatch.ClaimLost):
        await done(run.flush())
    assert text(boss) == ""


async def test_reporters_keep_one_order_and_a_closing_client_sends_the_rest(rw, boss):
    boss.create_batch([runwatch.Spec.run(id="op"), runwatch.Spec.run(id="open")])
    for line in "abc":
        rw.reporter("op").log(line)
    await done(rw.reporter("op").succeed())
    assert text(boss) == "a\nb\nc\n"
    late = rw.reporter("op")
    late.log("late")
    with pytest.raises(runwatch.AlreadyDone):
        await done(late.flush())
    rw.reporter("open").log("last")
    await done(rw.close())
    assert text(boss, "open") == "last\n"


async def test_one_handler_gives_each_operation_its_own_records(rw, boss):
    log, handler = logging.getLogger("test-output"), runwatch.LogHandler()
    log.addHandler(handler)
    both = threading.Barrier(2, timeout=20)

    def work(run):
        both.wait()
        log.warning("in %s", run.id)

    try:
        log.warning("in none")
        async with serving(rw, work, concurrency=2):
            ids = boss.create_batch([runwatch.Spec.run()] * 2)
            await soon(lambda: all(boss.get(id).done for id in ids))
        rw.track(id="op")(lambda: log.warning("in op"))()
    finally:
        log.removeHandler(handler)
    for id in (*ids, "op"):
        assert text(boss, id, "stderr") == f"in {id}\n"


async def test_a_batch_whose_answer_is_lost_is_stored_once(connect, server, boss):
    boss.create_run(id="op")
    with Proxy(server.port) as proxy:
        reporter = connect(proxy.address).reporter("op")
        reporter.log("first")
        await done(reporter.flush())
        proxy.lose_answers_after(b"second")
        reporter.log("second")
        await soon(lambda: "second" in text(boss))
        proxy.reset()
        reporter.log("third")
        await done(reporter.flush())
    assert text(boss) == "first\nsecond\nthird\n"


@pytest.mark.slow
async def test_a_full_buffer_holds_up_one_write_and_then_drops_the_oldest(
    connect, start_server, workspace, monkeypatch
):
    monkeypatch.setattr(buffer, "_MOST_BYTES", 100_000)
    monkeypatch.setattr(buffer, "_MOST_POINTS", 10)
    # Were any write but one to wait, the test would run out of time.
    monkeypatch.setattr(writer, "_LONGEST_HOLD_UP", 0.2)
    server = start_server()
    lines = [f"{number:099}\n" for number in range(20_000)]

    def flood(run):
        for line in lines:
            run.write(line)
            run.metrics(loss=1)

    async with within(connect(server.address).track(id="op")) as run:
        server.kill()
        await asyncio.to_thread(flood, run)
        server.start()
    with runwatch.Client(server.address, workspace=workspace) as boss:
        kept, steps = text(boss, stream="stdout"), [step for step, _ in points(boss)["loss"]]
        assert f"{len(lines) - len(steps):,} points were dropped" in text(boss, stream="stderr")
    before, _, rest = kept.partition("\n[runwatch: ")
    mark, _, after = rest.partition("]\n")
    whole = "".join(lines)
    assert whole.startswith(before)
    assert whole.endswith(after)
    assert mark.startswith(f"{len(whole) - len(before) - len(after):,} bytes were dropped")
    assert steps[-1] == len(lines) - 1


@pytest.mark.slow
async def test_an_event_loop_never_waits_for_room(connect, closed_port, monkeypatch):
    monkeypatch.setattr(buffer, "_MOST_BYTES", 1000)
    monkeypatch.setattr(writer, "_LONGEST_HOLD_UP", 3600)
    reporter = connect(f"127.0.0.1:{closed_port}", retry_for=0).reporter("op")
    reporter.write("x" * 1_000_000)
    with pytest.raises(runwatch.Unreachable):
        await done(reporter.flush())


@pytest.mark.slow
def test_a_program_sends_its_last_lines_as_it_exits_and_a_fork_does_not_repeat_them(
    run_python, boss
):
    boss.create_run(id="op")
    run_python(
        "import os, runwatch\n"
        "reporter = runwatch.Client().reporter('op')\n"
        "reporter.log('parent')\n"
        "if not os.fork():\n"
        "    reporter.log('child'); reporter.flush(); os._exit(0)\n"
        "os.wait(); reporter.log('last')\n"
    )
    assert sorted(text(boss).split()) == ["child", "last", "parent"]
