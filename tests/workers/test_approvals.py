"""Optional approvals, and questions whose words change after a restart."""

import threading

import pytest

import runwatch
from tests.support.servers import eventually
from tests.workers.flavours import done, within


@pytest.fixture
def decide(boss):
    """Decides on the next question of the run "r", in the background."""
    threads = []

    def start(verdict, **options):
        def answer():
            eventually(lambda: boss.get("r").state == "awaiting_approval")
            verdict("r", key=boss.get("r").run.approvals[-1].key, **options)

        threads.append(threading.Thread(target=answer))
        threads[-1].start()

    yield start
    for thread in threads:
        thread.join()


async def test_a_rejected_optional_approval_resumes_the_run_with_the_comment(rw, boss, decide):
    boss.create_run(id="r")
    decide(boss.reject, comment="too dear")
    async with within(await done(rw.claim())) as run:
        answer = await done(run.require_approval("wire", "Pay?", optional=True))
        assert (answer.decision, answer.comment, answer.optional) == ("rejected", "too dear", True)
        assert await done(run.require_approval("wire", "Pay?", optional=True)) == answer
        with pytest.raises(runwatch.WrongState, match="was rejected"):
            await done(run.require_approval("wire", "Pay?"))
    assert boss.get("r").state == "succeeded"


async def test_a_rejection_that_overtakes_a_repeated_question_stops_the_work(rw, boss, no_news):
    boss.create_run(id="r")
    async with within(await done(rw.claim())) as run:
        await done(run.request_approval("wire", "Pay?"))
        boss.reject("r", key="wire")
        with pytest.raises(runwatch.Stopped, match="it has ended"):
            await done(run.require_approval("wire", "Pay?"))


def test_a_reporter_can_ask_one_too(boss):
    boss.reporter(boss.create_run(id="r").id).request_approval("wire", optional=True)
    assert boss.reject("r", key="wire").state == "running"


@pytest.mark.parametrize("key", ["wire", "k" * 256], ids=["short key", "longest key"])
async def test_new_words_are_a_new_question_and_only_on_request(rw, boss, decide, key):
    boss.create_run(id="r", approval_key=key, approval_prompt="Pay 40?")
    boss.approve("r", key=key)
    async with within(await done(rw.claim())) as run:
        assert (await done(run.require_approval(key, "Pay 40?", ask_again=True))).key == key
        with pytest.raises(runwatch.InvalidField, match="ask_again=True"):
            await done(run.require_approval(key, "Pay 400?"))

        def repeat_the_old_decision_and_then_decide(id, key):
            assert boss.approve(id, key=boss.get(id).run.approvals[0].key).state != "running"
            boss.approve(id, key=key, comment="read again")

        decide(repeat_the_old_decision_and_then_decide)
        for _ in range(2):
            again = await done(run.require_approval(key, "Pay 400?", ask_again=True))
            assert (again.prompt, again.comment) == ("Pay 400?", "read again")
    assert [asked.prompt for asked in boss.get("r").run.approvals] == ["Pay 40?", "Pay 400?"]
