"""The demo's workers. They pretend to work, and report as real ones do."""

import itertools
import math
import random
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from runwatch import Claim, Client

_INFO, _WARNING = "\x1b[32mINFO\x1b[0m", "\x1b[33mWARN\x1b[0m"
# A trial with a higher learning rate diverges.
_STABLE_RATE = 0.01
# One trial loses its machine at the second of these steps, and goes on from the first.
_SAVED_STEP, _PREEMPTED_STEP = 20, 35
_image_orders = itertools.count()
_SOURCES = (
    "https://example.com/overview",
    "https://example.com/report.pdf",
    "https://example.org/archive/2019",
    "https://example.net/forum",
)


class _Interrupted(Exception):
    """A visitor has cancelled the work, or it has reached a limit."""


class Settings(NamedTuple):
    # The images are said to be under this URL.
    image_site: str
    speed: float = 1

    def pause(self, claim: Claim, seconds: float) -> None:
        if claim.wait_until_stopped(seconds / self.speed):
            raise _Interrupted


Work = Callable[[Claim, Settings], None]


def work_once(rw: Client, settings: Settings, worker: str, name: str, work: Work) -> None:
    claim = rw.claim(names=name, worker=worker, wait=None)
    assert claim
    with claim:
        try:
            work(claim, settings)
        except _Interrupted:
            claim.cancelled()


def _log(claim: Claim, text: str, level: str = _INFO) -> None:
    claim.log(f"\x1b[2m{datetime.now():%H:%M:%S}\x1b[0m {level} {text}")


def _step(job: Claim, step: int) -> float:
    """Reports one step of training, and gives its loss."""
    rate, steps = job.input["learning_rate"], job.input["steps"]
    batch_size = job.input.get("batch_size", 128)
    # A larger batch bears a higher rate and has less noise, but it generalises a little worse.
    scale = math.sqrt(batch_size / 128)
    misfit = abs(math.log10(rate / 4e-4 / scale))
    loss = 0.3 + 0.22 * misfit + 2.2 * math.exp(-step / steps * (7 - 3 * misfit))
    loss *= random.gauss(1, 0.018 / scale)
    job.metrics(step=step, loss=loss, val_acc=(1 - 0.02 * scale) / (1 + loss * loss * 0.6))
    if step % 5 == 0:
        speed = random.randint(3900, 4200)
        _log(job, f"step {step}/{steps}  loss \x1b[1m{loss:.4f}\x1b[0m  {speed} samples/s")
    return loss


def _train(job: Claim, settings: Settings, machine: str, rate: str, pace: float) -> None:
    steps, hours = int(job.input["steps"]), job.input.get("hours_done", 0) * (job.attempt == 1)
    job.machine_up(machine, cost_per_hour=rate, at=datetime.now(UTC) - timedelta(hours=hours))
    _log(job, f"mounting the data on {machine}")
    settings.pause(job, 1.5)
    job.start()
    first = int(job.checkpoint or 0)
    if hours:
        first = steps * 2 // 3
        for step in range(0, first, 5):
            _step(job, step)
    for step in range(first + 1, steps + 1):
        settings.pause(job, pace)
        loss = _step(job, step)
        job.progress(step, steps, f"loss {loss:.3f}")
        if step == 8 and job.input["learning_rate"] > _STABLE_RATE:
            job.metrics(step=9, loss=math.nan)
            job.log("\x1b[31mFloatingPointError\x1b[0m: the loss is NaN at step 9", stream="stderr")
            job.fail("diverged", "The loss became NaN", next_action="Lower the learning rate.")
            return
        if step == _SAVED_STEP:
            job.save_checkpoint(step)
        if step == _PREEMPTED_STEP and job.attempt == 1 and job.id.endswith("-1"):
            _log(job, "the provider is taking this machine back", _WARNING)
            job.fail("preempted", "The spot machine was taken back", retryable=True)
            return
    job.artifact("weights", f"s3://models/{job.id}/weights.safetensors", size_bytes=1_420_000_000)
    job.result = {"steps": steps}


def _trial(job: Claim, settings: Settings) -> None:
    pace = random.uniform(1.35, 1.6) / job.input["batch_size"] ** (1 / 3)
    _train(job, settings, "4xA100 spot", "16.40", pace)


def _finetune(job: Claim, settings: Settings) -> None:
    _train(job, settings, "8xH100", "31.20", 1)


def _evaluate(job: Claim, settings: Settings) -> None:
    job.requeue("no_capacity", after=300)


def _pay(run: Claim, settings: Settings) -> None:
    run.spend("0.0412", key="llm")
    run.require_approval("wire", f"Wire {run.input['eur']:,.0f} EUR to {run.input['payee']}?")
    run.progress(1, 2, "wiring")
    settings.pause(run, 3)
    run.result = {"reference": f"SEPA-{random.randrange(10**8):08}"}


def _research(rw: Client, run: Claim, settings: Settings) -> None:
    for source, url in enumerate(_SOURCES):
        run.progress(source, len(_SOURCES), "reading sources")
        rw.create_run("fetch-page", id=_part_id(run, source + 1), input={"url": url}, parent=run)
        settings.pause(run, random.uniform(2, 5))
        run.add_spend(f"0.0{random.randint(100, 299)}", key="llm")
        _log(run, f"read source {source + 1}, {random.randint(900, 6000)} tokens")
        if random.random() < 0.06:
            run.fail("rate_limited", "The model's API answered 429", retryable=True)
            return
    run.progress(len(_SOURCES), len(_SOURCES), "writing the answer")
    settings.pause(run, 6)
    run.result = {"sources": len(_SOURCES), "answer": "The report is attached to the ticket."}


def _part_id(parent: Claim, part: int | str) -> str:
    """Returns an id under which a retry of the parent finds the child that it has already."""
    return f"{parent.id}-{part}"


def _fetch(rw: Client, run: Claim, settings: Settings) -> None:
    url = run.input["url"]
    run.add_spend("0.005", key="search")
    _log(run, f"GET {url}")
    settings.pause(run, random.uniform(1.5, 4))
    if "archive" in url:
        run.fail("not_found", "The site answered 404")
        return
    if url.endswith(".pdf"):
        with rw.track("read-pdf", id=_part_id(run, "pdf"), parent=run) as reading:
            reading.add_spend("0.024", key="ocr")
            settings.pause(reading, 3)
    run.result = {"words": random.randint(400, 3000)}


def _render(task: Claim, settings: Settings) -> None:
    refused = 2 if next(_image_orders) % 4 == 0 else None
    for index in range(4):
        settings.pause(task, 3)
        if index == refused:
            task.failed_image(index, "content_filter")
        else:
            task.image(
                index, f"{settings.image_site}/{task.id}/{index}.svg", width=1024, height=1024
            )


def all_workers(rw: Client) -> list[tuple[str, str, Work]]:
    """Returns each worker's own name, the name of the work that it takes, and how it does that."""
    return [
        *((f"gpu-{number}", "train-ranker", _trial) for number in range(1, 7)),
        ("gpu-7", "finetune-llama", _finetune),
        ("scheduler", "eval-suite", _evaluate),
        *((f"billing-{number}", "pay-invoice", _pay) for number in (1, 2)),
        *((f"agent-{number}", "research-agent", partial(_research, rw)) for number in (1, 2)),
        *((f"crawler-{number}", "fetch-page", partial(_fetch, rw)) for number in (1, 2)),
        ("renderer", "product-shots", _render),
    ]
