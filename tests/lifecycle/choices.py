"""What the state machine draws: small values that collide often, and sums that round badly."""

from datetime import timedelta

from hypothesis import strategies as st

from tests.lifecycle import work as w


def _of(*values):
    return st.sampled_from(values)


def _seconds(*values):
    return _of(*(timedelta(seconds=value) for value in values))


pauses = _of(1, 333_333, 10**6, 3 * 10**6, 7 * 10**6, 20 * 10**6)
leases = _of(2 * 10**6, 10 * 10**6, 60 * 10**6)
grants = _of(1, 2_500_000, 20 * 10**6, 100 * 10**6)

_policies = st.fixed_dictionaries(
    {
        "max_attempts": _of(4, 1, 2),
        "retry_delay": _seconds(0, 2),
        "cancel_grace": _seconds(4, 30, 0),
        "budget_usd": _of("999999", "9", "2.000000001", "0.4", "0.001"),
    },
    optional={
        "max_runtime": _seconds(25, 6),
        "capacity_wait": _seconds(25, 6),
        "timeout": _seconds(90, 15),
        "stall_timeout": _seconds(12, 1.5),
    },
)
_approvals = st.fixed_dictionaries({"key": _of("a", "b"), "timeout": _seconds(0.3, 2, 999)})
_details = {
    "run": st.fixed_dictionaries({}, optional={"approval": _approvals}),
    "job": st.just({}),
    "generation": st.fixed_dictionaries(
        {"image_count": _of(3, 4, 2), "points_per_image": _of("2.5", "0.333333", "0")}
    ),
}
specs = st.one_of(
    st.fixed_dictionaries({kind: detail, "policy": _policies}) for kind, detail in _details.items()
)

_dollars = _of("0.0000004", "0.0000015", "0.333333333", "2", "0")
_indexes = _of(0, 1, 2)
_offsets = _of(None, None, -40, -0.1, 5)
_spend = st.builds(w.spend, _dollars, _of("", "llm"))
_steps = st.one_of(_of(w.START, w.PROGRESS, w.ARTIFACT, w.CHECKPOINT), _spend)
_late_steps = st.one_of(
    _spend, st.builds(w.add_spend, _dollars), _of(w.CHECKPOINT, w.ARTIFACT, w.RELEASE, w.PROGRESS)
)
late_updates = st.lists(_late_steps, min_size=1, max_size=2)
_exits = _of(
    w.RETRY,
    w.RETRY,
    {"requeue": {}},
    {"requeue": {"reason": "QUEUE_REASON_NO_CAPACITY"}},
    w.REQUEUE,
    w.FAIL,
    w.CANCELLED,
)


def _when(offset, now):
    return {} if offset is None else {"at": w.moment((now - w.BEGINNING) / 10**6 + offset)}


@st.composite
def updates(draw, kind, now):
    """One report's. Only the last may give up the attempt or the claim."""
    if kind == "run":
        question = _approvals.map(lambda fields: {"request_approval": fields})
        steps = draw(_of(_steps, _spend, question))
        exits = draw(_of(_exits, st.just(w.SUCCEED)))
    elif kind == "job":
        rates = _of("3600", "0.50", "0.0018", "777.777777777", "0")
        up = st.builds(lambda rate, offset: w.up(rate, **_when(offset, now)), rates, _offsets)
        down = _offsets.map(lambda offset: {"machine_down": _when(offset, now)})
        steps = draw(_of(up, up, up, _steps, _steps, down, st.just(w.LAUNCH)))
        exits = draw(_of(_exits, _exits, _of(0, 1).map(w.exit_with)))
    else:
        image = st.builds(w.image, _indexes, points=_of("", "0.000001", "1"))
        failed, renewal = _indexes.map(w.failed_image), _indexes.map(w.renew)
        steps = draw(_of(image | failed, image, image, _steps, image | renewal))
        exits = _exits
    count, leaves = draw(_of((1, False), (2, False), (3, False), (1, True), (0, True)))
    return [draw(steps) for _ in range(count)] + ([draw(exits)] if leaves else [])
