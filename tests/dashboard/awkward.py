"""Work whose text is hostile and too long, and whose figures are extreme."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from runwatch import Policy, Spec

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'
NAME = f"{MARKUP} 模型 😀 {'W' * 120}"
ACCOUNT = f"=cmd|{MARKUP}"
GROUP, JOB = "g:" + "x" * 126, "j:" + "0123456789" * 12
LEVELS = [f"{level}:{'y' * 120}" for level in range(16)]
LINKS = ("javascript:window.hacked=1", "data:text/html,<script>1</script>", "//example.com/a")


def arrange(rw, receiver):
    receiver.answer = lambda request: (410, {})
    rw.create_webhook(f"{receiver.url}/{'long/' * 60}", tags={MARKUP: MARKUP})
    shared = {"group": GROUP, "account": ACCOUNT, "tags": {MARKUP: MARKUP, "__proto__": "x" * 256}}
    rw.set_group(GROUP, max_parallel=1, budget_usd="999999999")

    policy = Policy(max_attempts=3, retry_delay=0, budget_usd="900000000")
    rw.create_job(NAME, id=JOB, input={MARKUP: [MARKUP * 9, None]}, policy=policy, **shared)
    job = rw.reporter(JOB)
    job.machine_up(MARKUP, cost_per_hour="1234567.891", at=datetime.now(UTC) - timedelta(days=9))
    job.log("before the retry")
    job.fail("preempted", MARKUP, retryable=True)
    job.machine_up("second", cost_per_hour="0.000001")
    job.start()
    job.spend("0.000000000000000001", key=MARKUP)
    job.progress(2**62, 2**63 - 1024, MARKUP * 20)
    for place, link in enumerate((*LINKS, "https://example.com/report")):
        job.artifact(f"{place} {MARKUP}", link, size_bytes=2**40)
    job.log("".join(f"\x1b[{code}m{code} " for code in (*range(30, 38), 1, 2, 0)) + MARKUP)
    job.log(f"\x1b]8;;{LINKS[0]}\x07link\x1b]8;;\x07\x1b[2J\x00 {'x' * 3000}", stream="stderr")
    for step, value in enumerate((1e-9, float("nan"), 3e12, float("inf"), -4.0, 0.0)):
        job.metrics({"loss": value, NAME: 7}, step=step)
    job.flush()

    rw.create_run(NAME, id="asks", approval_key="k", approval_prompt=MARKUP * 12, **shared)
    rw.create_run("", id="waits", **shared)
    rw.create_run(NAME, id="failed", **shared)
    rw.reporter("failed").fail("bad", f"{MARKUP}\n" * 8, next_action=MARKUP)
    rw.adjust("failed", "-50000000", reason=MARKUP)

    rw.set_account(ACCOUNT, max_parallel=2**31 - 1)
    rw.set_price(f"{NAME}2", points_per_image="999999.999999")
    rw.claim(worker=NAME, names=[MARKUP, "W" * 250], tags={MARKUP: MARKUP}, group=GROUP)
    rw.grant("999999999.999999", account=ACCOUNT)
    rw.create_generation(NAME, id="images", image_count=6, points_per_image="0.000001", **shared)
    task = rw.reporter("images")
    for index, link in enumerate(LINKS):
        task.image(index, link, revised_prompt=MARKUP)
    task.failed_image(3, "content_filter")
    task.image(4, "https://example.com/a.png", expires_at=datetime.now(UTC) - timedelta(days=1))


def arrange_sweep(rw):
    """Twenty inputs and fifty metrics, in members that do not all have the same."""
    values = (0.25, float("nan"), float("inf"), float("-inf"), 1e300, 0.0, -1e-300)
    for number, value in enumerate(values):
        settings = {f"setting_{place}": number * place for place in range(1, 16)}
        odd = {MARKUP: MARKUP * number, "__proto__": [number] * 99, "a": {"b.c": number > 3}}
        input = settings | odd | {"lr": 10.0**-number * (number < 6), "W" * 300: number}
        id = f"{number}:{'z' * 120}"
        rw.create_job(NAME, id=id, group="odd", input=input if number != 3 else "only text")
        job = rw.reporter(id)
        for step in range(3):
            others = {f"metric/{place}": step * place for place in range(47)}
            job.metrics({"loss": value * step, NAME: value, "__proto__": 1} | others, step=step)
        job.flush()


def arrange_tree(rw):
    """A tree of 16 levels. Each has a budget, and the last has failed."""
    rw.create_batch(
        Spec.run(NAME, id=id, parent=parent, policy=Policy(budget_usd="900000000"))
        for parent, id in pairwise((None, *LEVELS))
    )
    leaf = rw.reporter(LEVELS[-1])
    leaf.spend("12345678.9")
    leaf.fail("bad", MARKUP)


# The path and the parameters of each screen, and text that it has once it has loaded.
SCREENS = (
    ("", {}, "Groups at work"),
    ("operations", {}, "5 operations"),
    (f"operations/{JOB}", {}, "before the retry"),
    ("operations/failed", {}, "Cost adjusted"),
    ("operations/images", {}, "Expired"),
    (f"groups/{GROUP}", {}, "Curves"),
    ("workers", {}, "1 worker"),
    ("cost", {}, "Highest day"),
    ("cost", {"view": "credits"}, "2,147,483,647"),
    ("cost", {"view": "credits", "account": ACCOUNT}, "Statement"),
    ("cost", {"view": "prices"}, "Points per image"),
    ("webhooks", {}, "1 attempt"),
)
