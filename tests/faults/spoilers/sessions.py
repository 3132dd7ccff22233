"""Spoils hand-backs, settled calls, notices, and the leases that a stream keeps."""

from functools import partial

from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, calls, story

breaks = partial(tools.breaks, sample="sessions")


def _token(recorded, id):
    return call(recorded, "Claim", request_id=id).response.claim_token


def _notice(recorded, id):
    notices = call(recorded, "OpenSession").response.notices
    return next(notice for notice in notices if notice.operation.id == id)


@breaks("Live", "acme/main/lost", "used an attempt")
def a_hand_back_uses_an_attempt(recorded):
    story(recorded, "lost")[2].operation.attempt = 2


@breaks("Fenced", "acme/main/lost", "not settled")
def the_claim_of_an_open_call_is_handed_back(recorded):
    call(recorded, "RenewSession").request.settled_call = 1


@breaks("Fenced", "acme/main/lost", "not settled")
def another_workspace_settles_a_call(recorded):
    call(recorded, "RenewSession").token = "globex"


@breaks("Fenced", "acme/main/lost", "had named it")
def a_claim_that_has_arrived_is_handed_back(recorded):
    call(recorded, "RenewSession").request.left_tokens.append(_token(recorded, "lost"))


@breaks("Fenced", "acme/main/lost", "before its lease ran out")
def the_claim_of_a_call_without_a_number_is_handed_back(recorded):
    call(recorded, "Claim", request_id="lost").request.session.call = 0


@breaks("Live", "acme/main/under-way", "outlived its settled call")
def a_lost_claim_is_not_handed_back(recorded):
    call(recorded, "RenewSession", settled_call=4).request.settled_call = 5


@breaks("Fenced", "acme/main/silent", "after that call had been settled")
def a_settled_call_claims(recorded):
    call(recorded, "Claim", request_id="silent").request.session.call = 4


@breaks("Fenced", "acme", "was not settled")
def an_open_call_is_refused(recorded):
    call(recorded, "Claim", request_id="late").request.session.call = 4


@breaks("Fenced", "acme/main/lost", "renewed the lost claim")
def a_session_renews_a_lost_claim(recorded):
    del call(recorded, "RenewSession", settled_call=4).response.lost_tokens[:]


@breaks("Fenced", "acme/main/arrived", "is cancelled")
def a_renewal_keeps_quiet_about_a_cancel(recorded):
    del call(recorded, "RenewSession", settled_call=4).response.cancel_requested_tokens[:]


@breaks("Fenced", "acme/main/arrived", "is lost")
def a_notice_calls_a_holder_lost(recorded):
    _notice(recorded, "arrived").lost = True


@breaks("Fenced", "acme/main/lost", "is lost")
def a_notice_keeps_quiet_about_a_loss(recorded):
    _notice(recorded, "lost").lost = False


@breaks("Durable", "acme/main/arrived", "OpenSession showed another revision")
def a_notice_keeps_quiet_about_a_cancel(recorded):
    _notice(recorded, "arrived").operation.cancel_requested = False


@breaks("Fenced", "acme/main/lost", "was not deleted")
def a_notice_lacks_its_operation(recorded):
    _notice(recorded, "lost").ClearField("operation")


@breaks("Fenced", "acme/main/arrived", "another session")
def a_notice_goes_to_another_session(recorded):
    request = call(recorded, "OpenSession").request
    request.session_id = "the-session-of-a-stranger"
    del request.claim_tokens[:]


@breaks("Isolated", "acme/main/arrived", "showed it to globex")
def a_notice_goes_to_another_workspace(recorded):
    call(recorded, "OpenSession").token = "globex"


@breaks("Live", "acme/main/silent", "no stream to keep it")
def a_lease_is_kept_without_a_stream(recorded):
    for stream in calls(recorded, "OpenSession"):
        recorded.calls.remove(stream)


@breaks("Live", "acme/main/silent", "no stream to keep it")
def a_lease_is_kept_after_it_has_left_its_session(recorded):
    calls(recorded, "RenewSession")[-1].request.left_tokens.append(_token(recorded, "silent"))
