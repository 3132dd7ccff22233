"""What rounds exercised, so that an idle one cannot pass for a sound one."""

import itertools
from collections import Counter

from runwatch.v1 import event_pb2 as events
from runwatch.v1.operation_pb2 import QUEUE_REASON_WINDING_DOWN
from tests.faults import kinds
from tests.faults.checker import accounts, budgets, leases
from tests.faults.checker.answers import has_stalled, is_winding_down
from tests.faults.checker.claims import all_claims, claim_of_each_token
from tests.faults.history import WAITS

_COLUMNS = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
_STREAMS = ("Watch", "ReadOutput", "OpenSession", *WAITS)


def count(recorded, evidence):
    """The figures whose names begin with a capital are those of the manual's table."""
    log, calls, stored = recorded.log, recorded.calls, recorded.stored
    causes = Counter(event.cause for event in log)
    outcomes = Counter((call.method, call.reason or call.code) for call in calls)
    streams = [call for call in calls if call.method in ("Watch", "ReadOutput") and call.responses]
    watches = [call for call in streams if call.method == "Watch"]
    by_timers = [event for event in log if event.cause == events.CAUSE_TIMER]
    kept = {event.revision for event in log}
    old_logs = [recovery.old.log for recovery in recorded.recoveries if recovery.old]
    items = itertools.chain(*stored.output.values())
    purges = [call.response for call in calls if call.method == "Purge" and call.ok]
    limits = [call.request.limits for call in calls if call.method == "SetGroup" and call.ok]
    pauses = Counter(it.paused for it in limits if it.HasField("paused"))
    delivered = {post.id for post in recorded.posts}
    return Counter(
        {
            "Writes": len(log) - len(by_timers),
            "Operations": causes[events.CAUSE_CREATE],
            "Timers fired": len(by_timers),
            "Calls with an unknown outcome": sum(
                call.method not in _STREAMS and not (call.ok or call.refused) for call in calls
            ),
            "Reports from lost claims": outcomes["Report", "CLAIM_LOST"],
            "Watches resumed": sum(call.request.HasField("after_revision") for call in watches),
            "Events lost in failovers and restores": len(
                {event.revision for event in itertools.chain(*old_logs)} - kept
            ),
            "Operations purged": sum(purge.purged for purge in purges),
            "Usage reports": outcomes["GetUsage", "OK"],
            "Appends": sum(item.content[0] == "stamp" for item in items),
            "Operations blocked by a limit": len(
                {event.operation.id for event in log if event.operation.HasField("blocker")}
            ),
            "Ledger entries": sum(map(len, stored.ledgers.values())),
            "Waits of the Python client": sum(outcomes[method, "OK"] for method in WAITS),
            "Webhook deliveries": len(delivered),
            "webhook requests repeated": len(recorded.posts) - len(delivered),
            "broken answers to webhooks": sum(bool(post.broken) for post in recorded.posts),
            "calls": len(calls),
            "calls refused as overloaded": sum(call.reason == "OVERLOADED" for call in calls),
            "leases lost": sum(
                attempt.failure.code == "worker_lost"
                for event in by_timers
                for attempt in event.operation.attempts[-1:]
            ),
            "events watched": sum(len(r.events) for call in watches for _, r in call.responses),
            "cursors past retention": outcomes["Watch", "REVISION_COMPACTED"],
            "lost cursors refused": outcomes["Watch", "LOG_REPLACED"],
            "lost positions refused": outcomes["ReadOutput", "LOG_REPLACED"],
            "tombstones watched": sum(
                event.purged for call in watches for _, r in call.responses for event in r.events
            ),
            "accounts given a pseudonym": len(stored.former_names),
            "appends from lost claims": outcomes["Append", "CLAIM_LOST"],
            "reads of output resumed": sum(
                bool(getattr(call.request, "after_position", 0)) for call in streams
            ),
            "reservations": sum(
                bool(call.response.operation.reserved_by)
                for call in calls
                if call.ok and call.method in ("Create", "Report")
            ),
            "members stopped by a budget": sum(
                budgets.is_stopped_by(budgets.OF_GROUP, event) for event in by_timers
            ),
            "reruns": causes[events.CAUSE_RERUN],
            "refunds": causes[events.CAUSE_REFUND],
            "adjustments": causes[events.CAUSE_ADJUST],
            "debits": outcomes["Debit", "OK"],
            "groups paused": pauses[True],
            "groups resumed": pauses[False],
            **_after_the_end(evidence),
            **_in_trees(evidence),
            **_in_accounts(evidence),
            **_in_sessions(evidence),
        }
    )


def _after_the_end(evidence):
    """What holders did after their work was taken away, and what waited for them."""
    claims = [claim for claim in all_claims(evidence).values() if claim.winds_down]
    ends = Counter(claim.wound_down.event.cause for claim in claims if claim.wound_down)
    owners, changes = claim_of_each_token(evidence), evidence.log.values()
    kills = [fault for fault in evidence.history.faults if fault.kind == "kill_worker"]
    stopping, late = Counter(), Counter()
    for change in changes:
        if report := evidence.command(change, events.CAUSE_REPORT):
            claim = owners.get(report.claim_token)
            if is_winding_down(change.before):
                stopping.update(it.WhichOneof("update") for it in report.updates[1:])
            if change.before.done and change.before.spend_usd != change.operation.spend_usd:
                late["client" if "client" in change.operation.name else "others"] += 1
            late["lost"] += bool(
                claim and not change.before.done and not claim.held_until(change.revision)
            )
    shown = [sighting.operation for sighting in evidence.sightings if sighting.operation]
    held_back = (it for it in shown if it.queue_reason == QUEUE_REASON_WINDING_DOWN)
    return {
        "Claims wound down": len(claims),
        "Stalls": sum(has_stalled(change.before, change.operation) for change in changes),
        "retries that waited for a stalled attempt": sum(
            not claim.end.operation.done for claim in claims
        ),
        "Late spends": late["client"] + late["others"],
        "late spends of the Python client": late["client"],
        "spends of lost claims on unfinished work": late["lost"],
        "windings down released": ends[events.CAUSE_REPORT],
        "windings down that ran out": ends[events.CAUSE_TIMER],
        "workers killed while winding down": sum(
            claim.stamp.startswith(f"{kill.target}-")
            and claim.ended_at < kill.began_at < claim.wound_down_at
            for claim in claims
            for kill in kills
        ),
        "appends while winding down": sum(
            call.sent_at > claim.ended_at
            for call in evidence.answered("Append")
            if (claim := owners.get(call.request.claim_token))
            and claim.winds_down
            and call.sent_at < claim.wound_down_at
        ),
        "checkpoints while winding down": stopping["checkpoint"],
        "artifacts while winding down": stopping["artifact"],
        "reruns that waited for their original": len(
            {it.id for it in held_back if not is_winding_down(it)}
        ),
        "operations seen behind a kept lock": len({it.id for it in shown if it.blocker.kept}),
    }


def _in_trees(evidence):
    below = [change for change in evidence.log.values() if change.operation.parent_id]
    cancels = [change for change in below if change.event.cause == events.CAUSE_CANCEL]
    from_above = [
        (ancestor, change.at)
        for change in cancels
        for ancestor in evidence.ancestors[change.key]
        if change.operation.cancel_detail.reason.startswith(f"{ancestor[2]} ")
    ]
    commits = Counter(ancestor for ancestor, _ in set(from_above))
    creates = evidence.calls["Create"] + evidence.calls["BatchCreate"]
    shown = [sighting.operation for sighting in evidence.sightings if sighting.operation]
    return {
        "Children": sum(change.before is None for change in below),
        "Descendants cancelled from above": len(from_above),
        "cancels that took several commits": sum(count > 1 for count in commits.values()),
        "children refused": sum(
            call.reason == "WRONG_STATE" and "session.call" not in call.message for call in creates
        ),
        "descendants claimed": sum(it.event.cause == events.CAUSE_CLAIM for it in below),
        "descendants stopped by a tree's budget": sum(
            budgets.is_stopped_by(budgets.OF_TREE, change.event) for change in below
        ),
        "descendants stopped by a group's budget": sum(
            budgets.is_stopped_by(budgets.OF_GROUP, change.event) for change in below
        ),
        "reruns that kept a parent": sum(
            bool(change.before is None and change.operation.rerun_of) for change in below
        ),
        "totals of trees shown": sum(operation.HasField("tree") for operation in shown),
    }


def _in_accounts(evidence):
    def fills_its_account(change):
        account = accounts.account_of(change.operation)
        limit = max(accounts.limits(evidence, account, change.at, change.at))
        return accounts.slots(evidence)[account].at(change.revision) == limit

    claims = (it for it in evidence.log.values() if it.event.cause == events.CAUSE_CLAIM)
    filling = list(filter(fills_its_account, claims))
    shown = [sighting.operation for sighting in evidence.sightings if sighting.operation]
    return {
        "claims of an account's last slot": len(filling),
        "claims of an account's last slot by a child": sum(
            bool(it.operation.parent_id) for it in filling
        ),
        "operations seen behind a full account": len({it.id for it in shown if it.blocker.account}),
    }


def _in_sessions(evidence):
    responses = [it for call in evidence.calls["OpenSession"] for _, it in call.responses]
    return {
        "claims handed back": sum(it.was_handed_back for it in all_claims(evidence).values()),
        "settled calls refused": sum("session.call" in it.message for it in evidence.claiming),
        "claims that left their session": sum(
            len(call.request.left_tokens) for call in evidence.answered("RenewSession")
        ),
        "leases kept by a stream": len(leases.extended(evidence)),
        "notices": sum(len(response.notices) for response in responses),
    }


def table(verdicts):
    """In Markdown, as docs/soak.md has it."""
    return _markdown(verdicts, _headlines)


def details(verdicts):
    return _markdown(verdicts, _details)


def _headlines(verdicts):
    problems = sum(len(verdict.problems) for verdict in verdicts)
    faults = sum(verdict.faults.total() for verdict in verdicts)
    totals = Counter({"Violations": problems, "Rounds": len(verdicts), "Faults": faults})
    for victim, named in kinds.BY_VICTIM.items():
        found = (verdict.faults[kind.__name__] for verdict in verdicts for kind in named)
        totals[f"...of {victim}"] = sum(found)
    for verdict in verdicts:
        totals.update({name: n for name, n in verdict.figures.items() if name[0].isupper()})
    return totals


def _details(verdicts):
    totals = Counter()
    for verdict in verdicts:
        totals.update({name: n for name, n in verdict.figures.items() if name[0].islower()})
    for verdict in verdicts:
        totals.update(dict(sorted(verdict.faults.items())))
    return totals


def _markdown(verdicts, add_up):
    columns = {_COLUMNS[backend]: add_up(played) for backend, played in verdicts.items()}
    columns["in all"] = both = add_up(list(itertools.chain(*verdicts.values())))
    rows = [[name, *(f"{column[name]:,}" for column in columns.values())] for name in both]
    heading = [f"| | {' | '.join(columns)} |", f"|---|{'--:|' * len(columns)}"]
    return "\n".join([*heading, *(f"| {' | '.join(cells)} |" for cells in rows)])
