"""The demo's work. Each part is a thread that knows the others only through the server."""

import time
from collections.abc import Callable

from runwatch import Claim, Client, Policy

GROUP = "demo"

Narrate = Callable[[str], None]


def create_work(rw: Client) -> None:
    rw.grant("100")
    rw.create_job("train", id="train-1", group=GROUP, policy=Policy(budget_usd="20"))
    rw.create_job("sweep", id="sweep-1", group=GROUP)
    rw.create_run("pay_invoice", id="pay-1", group=GROUP, input={"eur": 400})
    rw.create_run("crawl", id="crawl-1", group=GROUP, policy=Policy(max_attempts=3))
    rw.create_generation("poster", id="images-1", group=GROUP, image_count=4, points_per_image=5)


def _claim(rw: Client, name: str) -> Claim:
    claim = rw.claim(names=name, worker=f"{name}-worker", wait=None)
    assert claim
    return claim


def _train(rw: Client, narrate: Narrate) -> None:
    _claim(rw, "train").requeue("no_capacity", after=0.7)
    with _claim(rw, "train") as job:
        job.machine_up("8xH100", cost_per_hour="98.32")
        narrate("train-1 has found a machine. Its cost runs from now, at $98.32 an hour.")
        time.sleep(0.4)
        job.start()
        for epoch in range(1, 9):
            time.sleep(0.35)
            job.progress(epoch, 8, f"loss {2.4 / epoch:.2f}")
        job.result = {"loss": 0.3}


def _sweep(rw: Client, narrate: Narrate) -> None:
    with _claim(rw, "sweep") as job:
        job.machine_up("4xA100", cost_per_hour="16.40")
        job.start()
        trials = 0
        while not job.wait_until_stopped(0.4):
            trials += 1
            job.progress(trials, max(trials, 20), "trials")
        job.cancelled()


def _cancel_sweep(rw: Client, narrate: Narrate) -> None:
    for event in rw.watch(ids="sweep-1"):
        if event.operation.progress and event.operation.progress.current >= 7:
            break
    narrate("sweep-1 is cancelled. Its worker hears at once, and the cost stops.")
    rw.cancel("sweep-1", reason="wrong data")


def _pay(rw: Client, narrate: Narrate) -> None:
    with _claim(rw, "pay_invoice") as run:
        time.sleep(0.6)
        run.spend("0.04", key="llm")
        run.require_approval("wire", f"Wire {run.input['eur']} EUR?")
        run.progress(1, 2, "wiring")
        time.sleep(0.8)
        run.progress(2, 2, "paid")


def _approve(rw: Client, narrate: Narrate) -> None:
    rw.wait("pay-1", stop_at_approval=True)
    time.sleep(1.6)
    narrate("pay-1 waited for an approval, and gets it.")
    rw.approve("pay-1", key="wire")


def _crawl(rw: Client, narrate: Narrate) -> None:
    with _claim(rw, "crawl") as run:
        time.sleep(1.2)
        run.fail("http_503", retryable=True)
    narrate("crawl-1 hit a passing error. The server queues it again.")
    with _claim(rw, "crawl") as run:
        for pages in (40, 80, 120):
            run.progress(pages, 120, "pages")
            time.sleep(0.5)


def _render(rw: Client, narrate: Narrate) -> None:
    """Reports without a claim, as a provider's webhook would."""
    task = rw.reporter("images-1")
    task.start()
    for index in range(4):
        time.sleep(0.8)
        if index == 1:
            task.failed_image(index, "content_filter")
            narrate("One of the four images of images-1 failed. Its 5 points are refunded.")
        else:
            task.image(index, f"https://example.com/poster-{index}.png")


def _await_training(rw: Client, narrate: Narrate) -> None:
    narrate(f"A caller that awaited train-1 has its result: {rw.result('train-1')}")


PARTS = (_train, _sweep, _cancel_sweep, _pay, _approve, _crawl, _render, _await_training)
