"""The server hands the trace context of a create to each claim of that work."""

from runwatch.v1.worker_service_pb2 import TraceContext
from tests.kinds.calls import claim
from tests.lifecycle import work as w

FIRST = TraceContext(traceparent=f"00-{'a' * 32}-{'b' * 16}-01", tracestate="vendor=1")
SECOND = TraceContext(traceparent=f"00-{'c' * 32}-{'d' * 16}-01")


def test_a_repeated_create_matches_and_every_claim_gets_the_first_context(api):
    for context in (FIRST, SECOND):
        api.Create(spec={"id": "a"}, trace_context=context, request_id="once")
        api.BatchCreate(specs=[{"id": "a"}], trace_context=context)
    first = claim(api, "a")
    attached = api.Claim(claim_token=first.claim_token)
    api.report("a", w.REQUEUE, claim_token=first.claim_token)
    assert first.trace_context == attached.trace_context == claim(api, "a").trace_context == FIRST
    assert "a" * 32 not in f"{api.get('a')} {api.ListEvents(id='a')}"


def test_a_rerun_has_the_context_of_whoever_asked_for_it(api):
    api.BatchCreate(specs=[{"id": "a"}, {"id": "b"}], trace_context=FIRST)
    for id, context in {"a": SECOND, "b": TraceContext()}.items():
        api.Cancel(id=id)
        rerun = api.Rerun(id=id, trace_context=context).operation
        assert claim(api, rerun.id).trace_context == context


def test_a_value_that_is_too_long_is_left_out_and_the_work_is_created(api):
    api.Create(spec={"id": "a"}, trace_context={"traceparent": "0" * 513})
    api.Create(spec={"id": "b"}, trace_context={"traceparent": "0", "tracestate": "x" * 513})
    assert not claim(api, "a").HasField("trace_context")
    assert claim(api, "b").trace_context == TraceContext(traceparent="0")
