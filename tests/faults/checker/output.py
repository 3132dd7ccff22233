"""Output under the guarantees: what was appended and what was read, against what is stored."""

import itertools
from collections import defaultdict
from typing import NamedTuple

from tests.faults.checker.answers import key_of
from tests.faults.checker.claims import all_claims, claim_of_each_token
from tests.faults.checker.evidence import shared


class _Effect(NamedTuple):
    """The items that one Append stored, of which the first is its stamp."""

    key: tuple[str, str, str]
    stamp: str
    at: int
    items: list


def durable(evidence):
    requests, stored = _requests(evidence), set()
    for key, stamp, _, items in _effects(evidence):
        stored.add(stamp)
        calls = [call for call in requests[stamp] if key_of(call.request) == key]
        if not any(call.may_have_effect for call in calls):
            yield key, f"the output at {items[0].position} was refused, or never sent"
            continue
        request = calls[0].request
        sent = [(chunk.stream, chunk.text) for chunk in request.chunks]
        sent += [(point.step, point.value) for point in request.points]
        if [item.content for item in items] != sent:
            yield key, f"the output of {stamp} is stored in part, or altered"
        if any(call.ok and call.response.position != items[-1].position for call in calls):
            yield key, f"the output of {stamp} is not at the position that was answered"
    for call in evidence.answered("Append"):
        if call.request.request_id not in stored:
            yield (
                key_of(call.request),
                f"Append {call.request.request_id} was answered, and is lost",
            )


def once(evidence):
    seen = set()
    for key, stamp, *_ in _effects(evidence):
        if stamp in seen:
            yield key, f"the output of {stamp} is stored twice"
        seen.add(stamp)
    for stamp, calls in _requests(evidence).items():
        for call in itertools.dropwhile(lambda call: not call.ok, calls):
            key = key_of(call.request)
            if call.refused and not evidence.may_be_deleted(key, call.ended_at):
                yield key, f"a repeat of {stamp} was taken for a new request: {call.reason}"


def fenced(evidence):
    owners, first_claimed_at = claim_of_each_token(evidence), {}
    for claim in all_claims(evidence).values():
        first_claimed_at.setdefault(claim.key, claim.grant.at)
    for effect in _effects(evidence):
        for call in _requests(evidence)[effect.stamp][:1]:
            if claim := owners.get(call.request.claim_token):
                if claim.key != effect.key or effect.at > _may_append_until(evidence, claim):
                    yield effect.key, f"the lost claim {claim.stamp} appended {effect.stamp}"
                elif effect.items[0].attempt != claim.attempt:
                    yield effect.key, f"{effect.stamp} is stored under another claim's attempt"
            elif effect.at > first_claimed_at.get(effect.key, effect.at):
                yield effect.key, f"{effect.stamp} was appended to claimed work without a claim"
            number = claim.number if claim else 0
            if wrong := {it.claim for it in effect.items if _is_text(it)} - {number}:
                yield effect.key, f"{effect.stamp} names claim {min(wrong)}, and not {number}"


def final(evidence):
    for effect in _effects(evidence):
        over = evidence.over.get(effect.key)
        if over and effect.at > over.at:
            yield effect.key, f"{effect.stamp} was appended after the ending and any winding down"


def fresh(evidence):
    appended = defaultdict(list)
    for call in evidence.answered("Append"):
        appended[key_of(call.request)].append(call)
    for read in evidence.answered("ReadOutput"):
        key, reached = key_of(read.request), read.responses[-1][1].position
        if any(
            it.ended_at < read.sent_at and it.response.position > reached for it in appended[key]
        ):
            yield key, f"ReadOutput on server {read.server} ended before an answered Append"


def gapless(evidence):
    for call in evidence.calls["ReadOutput"]:
        yield from ((key, problem) for seam, key, problem in _judge(evidence, call) if not seam)


def resumable(evidence):
    """The readers resume only from what a server gave them."""
    for call in evidence.calls["ReadOutput"]:
        resumed = f"resumed after {call.request.after_position}"
        for at_seam, key, problem in _judge(evidence, call):
            if at_seam:
                yield key, f"{resumed}, {problem}"


def _judge(evidence, call):
    """Yields what is first wrong with a read, and whether that is where it resumed."""
    request, key = call.request, key_of(call.request)
    read, items = f"ReadOutput on server {call.server}", _items(evidence, key)
    cursor, at_seam = request.after_position, bool(request.after_position)
    streams = request.streams
    text = [it for it in items if _is_text(it) and (not streams or it.content[0] in streams)]
    restarts = {
        item.position
        for previous, item in itertools.pairwise(text)
        if (previous.claim, previous.attempt) != (item.claim, item.attempt)
    }
    for at, response in call.responses:
        due = [item for item in items if cursor < item.position <= response.position]
        texts = [item for item in text if cursor < item.position <= response.position]
        points = [item for item in due if request.with_points and not _is_text(item)]
        wanted = (
            [(it.position, it.attempt, it.claim, it.content) for it in texts],
            [it.content for it in points],
            [it.position in restarts for it in texts],
        )
        given = (
            [(it.position, it.attempt, it.claim, (it.stream, it.text)) for it in response.chunks],
            [(point.step, point.value) for point in response.points],
            [it.restart for it in response.chunks],
        )
        if given != wanted or response.position < cursor or response.dropped_bytes:
            yield at_seam, key, f"{read} gave other items up to {response.position} than are stored"
            return
        cursor, at_seam = response.position, at_seam and not due
        over = evidence.over.get(key)
        if response.done and (over is None or over.at - evidence.drift > at):
            yield False, key, f"{read} said `done` of work that was unfinished or winding down"
        elif response.done and items and cursor < items[-1].position:
            yield False, key, f"{read} said `done` at {cursor}, before the last item"
    if call.ok and request.follow and not call.responses[-1][1].done:
        yield False, key, f"{read} stopped following without a reason"
    elif call.refused and call.reason not in ("NOT_FOUND", "NOT_ALLOWED", "LOG_REPLACED"):
        # The checks of recoveries judge the last of these.
        yield at_seam, key, f"{read} was refused at {cursor}: {call.reason}"


def _may_append_until(evidence, claim):
    """A lease is over when it runs out, however late its timer fires."""
    if claim.ran_out and claim.end.operation.state != claim.end.before.state:
        return evidence.clock.read(claim.end.operation.state_changed_at)
    return claim.wound_down_at if claim.winds_down else claim.ended_at


def _is_text(item):
    return isinstance(item.content[0], str)


def _items(evidence, key):
    story = evidence.stories.get(key)
    return evidence.history.stored.output.get(story[0].revision, []) if story else []


@shared
def _requests(evidence):
    requests = defaultdict(list)
    for call in evidence.calls["Append"]:
        requests[call.request.request_id].append(call)
    return requests


@shared
def _effects(evidence):
    effects = []
    for key in evidence.stories:
        for place, item in enumerate(_items(evidence, key)):
            if not place or item.content[0] == "stamp":
                effects.append(_Effect(key, item.content[1], evidence.clock.from_wall(item.at), []))
            effects[-1].items.append(item)
    return effects
