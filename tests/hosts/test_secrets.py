"""No path from a program to the server carries its secrets."""

import contextlib
import gc
import io
import logging
import subprocess
import sys
import weakref

import dotenv
import pytest

import runwatch
from runwatch.v1.update_pb2 import Update
from runwatch_server import admin
from tests.support.docs import blocks
from tests.support.receivers import FLAGS, Receiver
from tests.support.servers import eventually, run_command
from tests.workers.flavours import done, serving, soon, within

KEY = "sk-live-0123456789"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("PROVIDER_API_KEY", "")
    dotenv.load_dotenv(stream=io.StringIO(f"PROVIDER_API_KEY={KEY}"), override=True)


@pytest.fixture
def rw(server, workspace):
    with runwatch.Client(server.address, workspace=workspace) as client:
        yield client


@pytest.fixture(params=["Client", "AsyncClient"])
async def either(request, server, workspace):
    client = getattr(runwatch, request.param)(server.address, workspace=workspace)
    yield client
    await done(client.close())


def text_of(rw, id):
    return "".join(chunk.text for chunk in rw.output(id))


async def test_text_progress_and_failures_are_masked_and_data_is_not(rw, either):
    link = f"https://ana:{KEY}@example.org/"
    rw.create_run(id="a", input=KEY)
    with contextlib.suppress(ValueError):
        async with within(await done(either.claim())) as run:
            run.progress(1, 2, f"using {KEY}")
            await soon(lambda: (told := rw.get("a").progress) and told.message == "using ***")
            run.write(f"Key? {KEY[:9]}")
            await done(run.save_checkpoint(KEY))
            assert text_of(rw, "a") == "Key? "
            run.write(f"{KEY[9:]} {run._state.token}\n".encode())
            await done(run.artifact("file", link))
            run.progress(2, 2, link)
            raise ValueError(f"{run.input} is refused")
    ended, text = rw.get("a"), text_of(rw, "a")
    assert text.startswith(f"Key? *** {ended.proto.scope.workspace}/main/a/***\nTraceback")
    assert text.endswith("ValueError: *** is refused\n")
    assert ended.failure.message == "*** is refused"
    assert ended.progress.message == "https://ana:***@example.org/"
    assert (ended.input, ended.proto.artifacts[0].url) == (KEY, link)
    rw.rerun("a", from_checkpoint=True)
    with rw.claim() as run:
        run.result = run.checkpoint
    assert rw.result(run.id) == KEY


def test_a_reporters_updates_are_masked_and_the_callers_message_is_not_changed(rw):
    reporter = rw.reporter(rw.create_generation(id="a", image_count=2).id)
    reporter.progress(1, 2, "." * 4085 + KEY)
    assert rw.get("a").progress.message == "." * 4085
    reporter.failed_image(0, "refused", KEY, next_action=f"Replace {KEY}.")
    reporter.report(update := Update(fail={"code": "no", "message": KEY, "next_action": KEY}))
    assert KEY[:8] not in str(list(rw.get("a").proto.ListFields()))
    assert (rw.get("a").failure.next_action, update.fail.message) == ("***", KEY)


@pytest.mark.parametrize("ending", ["block", "last image", "detach", "drop", "close"])
def test_what_is_held_back_is_sent_at_the_end(rw, ending):
    rw.create_generation(id="a")
    writer = rw.reporter("a") if ending in ("drop", "close") else rw.claim()
    writer.write("at http://localhost:8080")
    writer.flush()
    assert text_of(rw, "a") == "at http://localhost:"
    if ending == "drop":
        del writer
        eventually(lambda: text_of(rw, "a").endswith("8080"))
    elif ending == "block":
        writer.__exit__(None, None, None)
    elif ending == "last image":
        writer.image(0)
    else:
        rw.close() if ending == "close" else writer.detach()
    assert text_of(rw, "a") == "at http://localhost:8080"


def test_a_reporter_that_is_dropped_in_an_outage_is_freed(closed_port, caplog):
    # A captured warning would keep the outage, and through its traceback the reporter.
    caplog.set_level(logging.ERROR, "runwatch.output")
    with runwatch.Client(f"127.0.0.1:{closed_port}", retry_for=0) as rw:
        reporter = rw.reporter("a")
        reporter.write("at http://localhost:8080")
        with contextlib.suppress(runwatch.Unreachable):
            reporter.flush()
        writer = weakref.ref(reporter._sender.output)
        del reporter
        eventually(lambda: gc.collect() >= 0 and writer() is None)


def test_a_token_that_is_an_argument_or_in_a_file_is_masked(rw, tmp_path):
    (tmp_path / "token").write_text("from-a-file\n")
    runwatch.Client(token="an-argument").close()
    runwatch.Client(token_file=tmp_path / "token").close()
    with rw.track(id="a") as run:
        run.log("an-argument from-a-file")
    assert text_of(rw, "a") == "*** ***\n"


def test_the_manuals_example_runs(server, workspace, monkeypatch):
    monkeypatch.setenv("RUNWATCH_ADDRESS", server.address)
    monkeypatch.setenv("RUNWATCH_WORKSPACE", workspace)
    exec("".join(blocks("docs/secrets.md", "python")), names := {})
    names["rw"].close()


def listed():
    subprocess.run(["false", "--password=hunter2"], check=True)


def in_a_shell():
    subprocess.run("PASS=hunter2 false \\\n  --password='hunter2'", shell=True, check=True)


def too_slow():
    subprocess.run(["sh", "-c", "exec sleep 9", "--password=hunter2"], timeout=0.01)


def missing():
    subprocess.run(["no-such-program", "--password=hunter2"])


def unsplit():
    subprocess.run("no-such-program --password=hunter2")


def chained():
    try:
        listed()
    except subprocess.SubprocessError as error:
        raise RuntimeError(f"no backup: {error}") from None


def grouped():
    errors = []
    for step in (listed, in_a_shell):
        try:
            step()
        except subprocess.SubprocessError as error:
            errors.append(error)
    raise ExceptionGroup("steps", errors)


EXITED = "Command 'false' returned non-zero exit status 1."


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (listed, EXITED),
        (in_a_shell, EXITED),
        (too_slow, "Command 'sh' timed out after"),
        (missing, "No such file or directory: 'no-such-program'"),
        (unsplit, "No such file or directory: 'no-such-program'"),
        (chained, f"no backup: {EXITED}"),
        (grouped, EXITED),
    ],
)
async def test_a_failed_command_is_recorded_without_its_arguments(rw, caplog, step, message):
    rw.create_run(id="a")
    async with serving(rw, lambda run: step()):
        await soon(lambda: rw.get("a").done)
    for text in (rw.get("a").failure.message, text_of(rw, "a"), caplog.text):
        assert message in text
        assert "hunter2" not in text
    assert f", in {step.__name__}\n" in text_of(rw, "a")


def test_a_failed_command_that_the_work_logs_or_reports_has_no_arguments(rw, caplog):
    logger = logging.Logger("backup")
    logger.handlers = [caplog.handler, runwatch.LogHandler()]
    with rw.track(id="a") as run:
        try:
            listed()
        except subprocess.SubprocessError as error:
            logger.exception("with %s", KEY)
            logger.warning("again: %s", error)
            run.fail("no_backup", str(error))
    assert "hunter2" not in text_of(rw, "a")
    assert text_of(rw, "a").startswith("with ***\nTraceback")
    assert text_of(rw, "a").endswith(f"{EXITED}\nagain: {EXITED}\n")
    assert rw.get("a").failure.message == EXITED
    assert "hunter2" in caplog.text


COMMAND = """
import os, runwatch
print(dict(os.environ))
os.environ["LATE_SECRET"] = "only-in-the-command"
runwatch.current().progress(1, 2, "only-in-the-command")
"""


@pytest.mark.slow
def test_real_tokens_reach_the_terminal_but_no_viewer_and_no_webhook(start_server, tmp_path):
    db = str(tmp_path / "runwatch.db")
    token = admin.create_token(db, "worker", [], [], ["*", "admin"])
    server = start_server(*FLAGS, db=db)
    with runwatch.Client(server.address, token=token) as rw, Receiver() as receiver:
        secret, ticket = rw.create_webhook(receiver.url).secret, rw.ticket(group="g")
        with pytest.raises(subprocess.CalledProcessError), rw.track():
            listed()
        (request,) = eventually(lambda: receiver.requests)
        assert EXITED in request.json["text"]
        assert b"hunter2" not in request.body

        variables = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_TOKEN": token}
        variables |= {"A": secret, "B": ticket, "DB": "postgresql://ana:hunter2@db/x"}
        line = ("exec", "--id", "a", "--capture", "--", sys.executable, "-c", COMMAND)
        printed, stored = run_command(*line, **variables).stdout, text_of(rw, "a")
        for value in (token, secret, ticket, KEY, "hunter2"):
            assert value in printed
            assert value[-7:] not in stored
        assert "'RUNWATCH_TOKEN': 'rw_***'" in stored
        assert rw.get("a").progress.message == "***"

        run_command("exec", "--id", "b", "--", "db --password=hunter2", check=False, **variables)
        assert rw.get("b").name == "db"
        assert "hunter2" not in str(rw.get("b").proto)
