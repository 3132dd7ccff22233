"""Spoils slots, locks, reservations and a group's budget."""

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_TIMER
from tests.faults.spoilers.tools import append, breaks, call, story


@breaks("Limited", "acme/main/second", "fills its group")
def a_claim_passes_max_parallel(recorded):
    call(recorded, "SetGroup", group_id="slots").request.limits.max_parallel = 1


@breaks("Limited", "acme/main/second", "while first held")
def two_claims_share_a_lock(recorded):
    story(recorded, "second")[1].operation.locks.append("lock of first")


@breaks("Limited", "acme/main/reserved", "had given up")
def a_lock_outlives_its_work(recorded):
    blocker = story(recorded, "reserved")[0].operation.blocker
    blocker.lock, blocker.holder_id = "lock of first", "job"


@breaks("Limited", "acme/main/third", "3 active members")
def a_slot_outlives_its_work(recorded):
    call(recorded, "Get", id="third").response.operation.blocker.active = 3


@breaks("Limited", "acme/main/slots", "GetGroup")
def a_group_miscounts_its_slots(recorded):
    call(recorded, "GetGroup").response.group.active = 1


@breaks("Limited", "acme/main/third", "passed it over")
def free_work_stays_parked(recorded):
    call(recorded, "SetGroup", group_id="slots").request.limits.max_parallel = 3


@breaks("Limited", "acme/main/reserved", "reservation")
def any_worker_takes_reserved_work(recorded):
    call(recorded, "Claim", request_id="turn").request.ClearField("filter")


@breaks("Limited", "acme/main/reserved", "reservation")
def a_reservation_is_cut_short(recorded):
    event = story(recorded, "reserved")[1]
    event.cause, event.operation.state = CAUSE_TIMER, pb.STATE_CANCELLED


@breaks("Live", "acme/main/waiting", "still reserved")
def a_dead_worker_keeps_its_reservation(recorded):
    call(recorded, "List", page_size=1000).response.operations.add(
        id="waiting", scope={"workspace": "acme", "environment": "main"}, reserved_by="dead"
    )


@breaks("Limited", "acme/test/starved", "it was claimed")
def a_claim_passes_a_reached_budget(recorded):
    created, ended = story(recorded, "starved")
    recorded.log.remove(ended)
    append(recorded, created).cause = CAUSE_CLAIM


@breaks("Limited", "acme/test/costly", "stopped as of")
def a_machine_runs_a_microsecond_past_the_budget(recorded):
    stopped_at = story(recorded, "costly")[-1].operation.state_changed_at
    stopped_at.FromMicroseconds(stopped_at.ToMicroseconds() + 1)


@breaks("Limited", "acme/test/costly", "stopped as of")
def a_machine_is_stopped_within_the_budget(recorded):
    call(recorded, "SetGroup", group_id="budget").request.limits.budget_usd = "0.000501"


@breaks("Limited", "acme/test/costly", "it still worked")
def a_budget_stops_nothing(recorded):
    story(recorded, "costly")[-1].operation.failure.code = "worker_lost"
