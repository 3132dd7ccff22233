"""Spoils the output of the retried job, which each of its two claims appended to."""

from tests.faults.spoilers.tools import breaks, call, calls, refuse, story

JOB = "acme/main/job"


def items(recorded):
    return recorded.stored.output[story(recorded, "job")[0].revision]


def resumed(recorded):
    return call(recorded, "ReadOutput", follow=True)


@breaks("Durable", JOB, "was answered, and is lost")
def an_answered_append_is_lost(recorded):
    del items(recorded)[3:]


@breaks("Durable", JOB, "in part")
def an_append_is_stored_without_its_point(recorded):
    del items(recorded)[2]


@breaks("Durable", JOB, "was refused")
def a_refused_append_is_stored(recorded):
    refuse(call(recorded, "Append", request_id="early"), "CLAIM_LOST")


@breaks("Once", JOB, "stored twice")
def a_repeated_append_is_stored_again(recorded):
    items(recorded).extend(it._replace(position=it.position + 3) for it in items(recorded)[3:])


@breaks("Once", JOB, "ALREADY_DONE")
def a_repeated_append_is_refused_after_the_ending(recorded):
    refuse(calls(recorded, "Append", request_id="later")[1], "ALREADY_DONE")


@breaks("Fenced", JOB, "the lost claim claim-job appended")
def a_lost_claim_appends(recorded):
    lost = call(recorded, "Append", request_id="early").request.claim_token
    call(recorded, "Append", request_id="later").request.claim_token = lost


@breaks("Fenced", JOB, "without a claim")
def a_stranger_appends_to_claimed_work(recorded):
    call(recorded, "Append", request_id="later").request.claim_token = ""


@breaks("Final", JOB, "after the ending")
def output_grows_after_the_ending(recorded):
    items(recorded)[3] = items(recorded)[3]._replace(at=recorded.calm_at)


@breaks("Fresh", JOB, "before an answered Append")
def a_read_of_output_stops_short(recorded):
    response = call(recorded, "ReadOutput").response
    del response.chunks[2:], response.points[1:]
    response.position = 3


@breaks("Gapless", JOB, "other items")
def chunks_come_out_of_order(recorded):
    call(recorded, "ReadOutput").response.chunks.reverse()


@breaks("Gapless", JOB, "other items")
def a_point_is_skipped(recorded):
    del call(recorded, "ReadOutput").response.points[0]


@breaks("Resumable", JOB, "other items")
def a_resumed_read_joins_the_text_of_two_claims(recorded):
    resumed(recorded).response.chunks[0].restart = False


@breaks("Gapless", JOB, "said `done` of work")
def output_is_done_too_soon(recorded):
    call(recorded, "ReadOutput").response.done = True


@breaks("Resumable", JOB, "resumed after 3")
def a_resumed_read_repeats_a_chunk(recorded):
    resumed(recorded).response.chunks.insert(0, call(recorded, "ReadOutput").response.chunks[1])


@breaks("Resumable", JOB, "REVISION_AHEAD")
def a_true_position_is_refused(recorded):
    refuse(resumed(recorded), "REVISION_AHEAD")
