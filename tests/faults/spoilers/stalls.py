"""Spoils a history in which `hung` stalled, saved a checkpoint, released and was retried."""

import functools

from runwatch.v1.event_pb2 import CAUSE_TIMER
from tests.faults.history import SECOND
from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, story

breaks = functools.partial(tools.breaks, sample="endings")

HUNG = "acme/main/hung"


def stall(recorded):
    return next(event for event in story(recorded, "hung") if event.cause == CAUSE_TIMER)


@breaks("Live", HUNG, "before its stall_timeout")
def a_stall_comes_early(recorded):
    for event in story(recorded, "hung"):
        event.operation.policy.stall_timeout.seconds += 1


@breaks("Live", HUNG, "had appended output")
def output_is_no_activity(recorded):
    append, at = call(recorded, "Append", request_id="sign of life"), stall(recorded).operation
    append.sent_at = append.ended_at = at.state_changed_at.ToMicroseconds() - SECOND // 2


@breaks("Live", HUNG, "waited for")
def a_parent_stalls_while_its_child_works(recorded):
    story(recorded, "awaited")[-1].operation.done = False


@breaks("Live", "acme/main/stuck", "overdue")
def a_stall_comes_a_minute_late(recorded):
    story(recorded, "stuck")[-1].operation.updated_at.seconds += 60
    recorded.settled_at += 60 * SECOND


@breaks("Limited", HUNG, "did not wind down")
def a_stalled_attempt_gets_no_time_to_stop(recorded):
    stall(recorded).operation.ClearField("winding_down_until")


@breaks("Limited", HUNG, "while its stalled attempt")
def a_retry_starts_beside_the_stalled_attempt(recorded):
    released = story(recorded, "hung")[-3].operation
    released.winding_down_until.CopyFrom(stall(recorded).operation.winding_down_until)


@breaks("Durable", HUNG, "last checkpoint")
def a_retry_misses_what_the_stalled_attempt_saved(recorded):
    call(recorded, "Claim", request_id="retry").response.ClearField("checkpoint")
