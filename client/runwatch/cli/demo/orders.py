"""The demo's callers, who keep a little of every kind of work on order."""

import itertools
import random
import secrets

from runwatch import Client, Policy, Spec

_ACCOUNTS = ("acme", "globex", "initech")
_RATES = (1e-3, 3e-5, 3e-4, 1e-4, 3e-2, 6e-4, 2e-4, 5e-5, 2e-3, 8e-4)
_BATCH_SIZES = (32, 128, 512)
_QUESTIONS = (
    "Compare the pricing of three GPU clouds",
    "Summarise last week's support tickets",
    "Find the cause of the slow checkout",
)


def _id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(3)}"


def open_up(rw: Client) -> None:
    for account, points in zip(_ACCOUNTS, (5000, 1200, 800), strict=True):
        rw.grant(points, account=account)
    _order_evaluation(rw)
    for hours in (5.2, 0):
        _order_finetune(rw, hours)
    _order_payment(rw)
    top_up(rw)


def top_up(rw: Client) -> None:
    """Orders more of whatever has run out."""
    names = [operation.name for operation in rw.list(done=False)]
    for name, wanted, order in (
        ("finetune-llama", 2, _order_finetune),
        ("eval-suite", 1, _order_evaluation),
        ("pay-invoice", 2, _order_payment),
        ("research-agent", 2, _order_research),
        ("product-shots", 1, _order_images),
        # A table shows the oldest queued work, so the many trials are ordered after the rest.
        ("train-ranker", 1, _order_sweep),
    ):
        if names.count(name) < wanted:
            order(rw)


def cancel_all(rw: Client) -> None:
    """Returns once the workers have stopped."""
    for work in [rw.cancel(work.id) for work in rw.list(done=False)]:
        rw.wait(work.id, timeout=5)


def _order_sweep(rw: Client) -> None:
    group, trials = _id("lr-sweep"), list(itertools.product(_RATES, _BATCH_SIZES))
    rw.set_group(group, max_parallel=4, budget_usd="5", size=len(trials))
    rw.create_batch(
        Spec.job(
            "train-ranker",
            id=f"trial-{group[-6:]}-{number}",
            group=group,
            input={"model": "ranker-base", "learning_rate": rate, "batch_size": size, "steps": 60},
            tags={"team": "search"},
            policy=Policy(max_attempts=3, retry_delay=4, budget_usd="0.60"),
        )
        for number, (rate, size) in enumerate(trials)
    )


def _order_finetune(rw: Client, hours: float = 0) -> None:
    rw.create_job(
        "finetune-llama",
        id=_id("ft"),
        input={"base": "llama-8b", "learning_rate": 2e-4, "steps": 3000, "hours_done": hours},
        tags={"team": "language"},
        locks="volume:corpus",
        policy=Policy(max_attempts=3, budget_usd="250"),
    )


def _order_evaluation(rw: Client) -> None:
    rw.create_job("eval-suite", id=_id("eval"), tags={"team": "language"})


def _order_payment(rw: Client) -> None:
    rw.create_run(
        "pay-invoice",
        id=_id("pay"),
        account=(account := random.choice(_ACCOUNTS)),
        input={"payee": account.title(), "eur": random.randrange(400, 9000, 50)},
        tags={"team": "finance"},
    )


def _order_research(rw: Client) -> None:
    rw.create_run(
        "research-agent",
        id=_id("ask"),
        account=random.choice(_ACCOUNTS),
        input={"question": random.choice(_QUESTIONS)},
        tags={"team": "support"},
        policy=Policy(max_attempts=2, retry_delay=5, budget_usd="0.50"),
    )


def _order_images(rw: Client) -> None:
    account = random.choice(_ACCOUNTS)
    if rw.balance(account=account).remaining_points < 100:
        rw.grant(1000, account=account)
    rw.create_generation(
        "product-shots",
        id=_id("img"),
        account=account,
        image_count=4,
        points_per_image="2.5",
        parameters={"prompt": "rolling hills at dawn, flat colours", "size": "1024x1024"},
        tags={"team": "media"},
    )
