"""The steps that metrics get, and what may hold their values."""

import math
import warnings
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import runwatch
from runwatch._output import buffer, writer
from runwatch._worker import updates
from tests.support.proxy import Proxy
from tests.support.servers import eventually
from tests.workers.flavours import done, serving, soon, within
from tests.workers.test_output import points

TWICE = runwatch.Policy(max_attempts=2, retry_delay=0)


def steps(boss):
    return {name: [step for step, _ in series] for name, series in points(boss).items()}


async def test_steps_go_on_in_another_attempt_and_the_values_of_a_call_share_one(rw, boss):
    def train(run):
        for _ in range(3):
            run.metrics(missing=None, text="many", loss=1, accuracy=1)
        if run.attempt == 1:
            raise ConnectionError

    boss.create_run(id="op", policy=TWICE)
    async with serving(rw, train, retry_on=ConnectionError):
        await soon(lambda: boss.get("op").done)
    assert steps(boss) == {"loss": [0, 1, 2, 3, 4, 5], "accuracy": [0, 1, 2, 3, 4, 5]}


async def test_each_reporter_and_claim_goes_on_from_the_one_before(rw, boss):
    boss.create_run(id="op")
    for step in (None, None, 10, None):
        rw.reporter("op").metrics(loss=1, step=step)
    await done(rw.reporter("op").flush())
    async with within(await done(rw.claim())) as run:
        run.metrics(loss=None)
        run.metrics(loss=1)
        run.metrics(loss=None, step=20)
        run.metrics(loss=1)
    assert steps(boss) == {"loss": [0, 1, 10, 11, 13, 21]}


def test_an_append_that_is_repeated_takes_its_steps_once(server, workspace, boss):
    boss.create_run(id="op")
    with Proxy(server.port) as proxy, runwatch.Client(proxy.address, workspace=workspace) as rw:
        reporter = rw.reporter("op")
        reporter.metrics(first=1)
        reporter.flush()
        proxy.lose_answers_after(b"second")
        reporter.metrics(second=1)
        eventually(lambda: "second" in steps(boss))
        proxy.reset()
        reporter.metrics(third=1)
    assert steps(boss) == {"first": [0], "second": [1], "third": [2]}


def test_a_series_that_the_server_refuses_moves_no_step(boss):
    earlier = boss.reporter(boss.create_run(id="op").id)
    earlier.metrics({f"m{n}": n for n in range(256)})
    earlier.flush()
    with boss.claim() as run:
        for _ in range(3):
            run.metrics(another=1, m0=1, m1=1)
            run.metrics(another=1)
        with pytest.raises(runwatch.LimitExceeded):
            run.flush()
        run.metrics(another=1, m0=1)
    found = steps(boss)
    assert (found["m0"], found["m1"], len(found)) == ([0, 1, 3, 5, 7], [0, 1, 3, 5], 256)


def test_dropped_points_leave_a_gap_and_a_batch_holds_whole_calls(monkeypatch):
    monkeypatch.setattr(buffer, "_MOST_POINTS", 5)
    monkeypatch.setattr(buffer, "_BATCH_POINTS", 1)
    unsent = buffer.OutputBuffer()
    for _ in range(4):
        unsent.add_points([buffer.Point(name, None, int(name == "a"), 1, 0) for name in "abc"])
    batches = [[(one.name, one.advance) for one in unsent.take()[0].points] for _ in range(2)]
    assert batches == [[("b", 3), ("c", 0)], [("a", 1), ("b", 0), ("c", 0)]]


class Tensor:
    """Like PyTorch's with a gradient, it warns when it is converted, and has no array."""

    shape = (1,)

    def tolist(self):
        return [3.0]

    def numpy(self):
        raise RuntimeError("detach it first")

    def __float__(self):
        warnings.warn("it has a gradient", stacklevel=2)
        return 3.0


class Variable:
    """Like TensorFlow's, it gives its contents only as an array."""

    shape = (1, 1)

    def numpy(self):
        return np.full(self.shape, 3)


@pytest.mark.filterwarnings("error")
def test_whatever_holds_one_number_is_a_value_a_step_and_a_count(boss, caplog):
    scalars = np.float16(3), np.longdouble(3), np.uint8(3), Decimal(3), Fraction(3)
    arrays = np.array(3), np.array([3.0]), np.full((1, 1, 1), 3, np.float32), np.ma.array([3])
    threes = [*scalars, *arrays, Tensor(), Variable(), [3]]
    with boss.track(id="op") as run:
        for three in threes:
            run.metrics(step=three, three=three)
            assert updates.progress(three, three, "") == updates.progress(3, 3, "")
        run.metrics(step=np.array([2**62 + 1]), yes=True, no=np.False_, inf=np.array([np.inf]))
        run.metrics(masked=np.ma.masked, missing=type("NAType", (), {})())
    last = {"yes": 1, "no": 0, "inf": math.inf}
    expected = {name: [(2**62 + 1, value)] for name, value in last.items()}
    assert (points(boss), caplog.messages) == (expected | {"three": [(3, 3)] * len(threes)}, [])


def test_what_holds_no_one_number_is_left_out_with_one_warning(boss, caplog):
    huge = np.broadcast_to(0.0, (10**6, 10**6))
    with boss.track(id="op") as run:
        for batch in (np.ones(2), huge, [1, 2]):
            run.metrics(batch=batch, empty=np.ones(0), root=np.complex64(1j), big=10**400, kept=1)
    assert steps(boss) == {"kept": [0, 1, 2]}
    assert [message.partition("the metric ")[2] for message in caplog.messages] == [
        "'batch' is left out where it has several elements; pass one, such as their mean",
        "'empty' is left out where it is empty",
        "'root' is left out where it is not a number",
        "'big' is left out where it is too large",
    ]
    for step in (np.ones(2), np.array([1.5]), Fraction(1, 2), math.nan, 2**63):
        assert writer.to_step("op", step, warned_of := set()) is None
        assert warned_of
