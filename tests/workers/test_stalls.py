"""Code whose attempt has stalled is told to stop, may still save, and then releases."""

import asyncio

import pytest

import runwatch
from tests.workers.flavours import done, from_thread, serving, soon, within

pytestmark = pytest.mark.slow

# Only a release ends such a grace within a test.
TWICE = runwatch.Policy(stall_timeout=0.3, max_attempts=2, retry_delay=0, cancel_grace=600)


async def test_each_stalled_attempt_saves_for_the_next_and_releases(rw, boss):
    boss.create_run(id="op", policy=TWICE)
    loop, seen = asyncio.get_running_loop(), []

    def hang(run):
        given = run.checkpoint
        from_thread(loop, run.wait_until_stopped(20))
        from_thread(loop, run.save_checkpoint(f"of attempt {run.attempt}"))
        seen.append((given, run.stop_reason))
        run.raise_if_stopped()

    async with serving(rw, hang, concurrency=2):
        await soon(lambda: len(seen) == 2 and not boss.get("op").winding_down_until)
    assert seen == [(None, "lost"), ("of attempt 1", "ended")]
    assert [one.failure.code for one in boss.get("op").attempts] == ["stalled"] * 2


@pytest.mark.parametrize("required", [True, False])
async def test_a_tracked_block_stops_and_leaves_its_checkpoint_to_the_retry(rw, boss, required):
    async with within(rw.track(id="op", policy=TWICE, required=required)) as run:
        assert await done(run.wait_until_stopped(20))
        assert run.stop_reason == "lost"
        await done(run.save_checkpoint({"step": 7}))
        assert boss.claim(ids="op") is None
    with boss.claim(ids="op", wait=20) as retry:
        assert (retry.attempt, retry.checkpoint) == (2, {"step": 7})
