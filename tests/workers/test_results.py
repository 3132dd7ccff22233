"""Results, checkpoints and progress take the values that programs really have."""

import collections
import dataclasses
import enum
import math
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath

import numpy as np
import pydantic
import pytest

import runwatch
from runwatch._values.json import to_json
from runwatch._worker import updates
from runwatch.shared.proto_json import from_json
from tests.workers.flavours import done, within


@dataclasses.dataclass
class Score:
    loss: float
    at: date


class Answer(pydantic.BaseModel):
    loss: float


class Colour(enum.Enum):
    RED = "red"


class Moment(datetime):
    """A subclass, as pandas and Pendulum have."""


VALUES = [
    ([math.nan, math.inf, -math.inf], ["NaN", "Infinity", "-Infinity"]),
    ([np.float32(0.5), np.int64(3), np.bool_(True), np.str_("a")], [0.5, 3, True, "a"]),
    ([np.float32("nan"), np.float64("inf")], ["NaN", "Infinity"]),
    (np.array([[1, np.nan]]), [[1, "NaN"]]),
    (np.datetime64("2030-01-02T03:04:05", "ns"), "2030-01-02T03:04:05.000000000"),
    (datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC), "2030-01-02T03:04:05Z"),
    (Moment(2030, 1, 2), "2030-01-02T00:00:00"),
    (timedelta(seconds=90), "PT90S"),
    ([1j, np.complex64(1j), type("NAType", (), {})()], ["1j", "1j", None]),
    ([Decimal("0.10"), Fraction(1, 4)], ["0.10", 0.25]),
    ([2**63, np.uint64(2**63)], ["9223372036854775808"] * 2),
    (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
    ([PurePosixPath("/w.pt"), "caf\udce9"], ["/w.pt", "caf\\udce9"]),
    ([Colour.RED, b"\x00\xff", ValueError("no")], ["red", "AP8=", "ValueError('no')"]),
    ([{1}, range(2), collections.deque([3]), {"a": 4}.values()], [[1], [0, 1], [3], [4]]),
    (Score(np.float32("nan"), date(2030, 1, 2)), {"loss": "NaN", "at": "2030-01-02"}),
    (Answer(loss=math.inf), {"loss": "Infinity"}),
    (
        {0: 1, np.int64(1): 1, None: 1, date.min: 1},
        dict.fromkeys(["0", "1", "null", "0001-01-01"], 1),
    ),
]


@pytest.mark.parametrize(("value", "stored"), VALUES)
def test_a_common_value_has_a_form_in_json(value, stored):
    assert from_json(to_json({"v": value}, "result", lenient=True)) == {"v": stored}


def test_what_has_none_is_named_and_what_is_huge_is_refused_unconverted():
    endless = Score(0, date.min)
    endless.loss = endless
    for value, refusal, cause in [
        ({"lazy": map(print, [1])}, runwatch.InvalidField, "result.lazy is of type map"),
        (endless, runwatch.InvalidField, "result is of type Score"),
        ({1: "a", "1": "b"}, runwatch.InvalidField, "two keys"),
        (np.broadcast_to(0.0, (10**6, 10**6)), runwatch.LimitExceeded, "over 1 MiB"),
        (range(10**12), runwatch.LimitExceeded, "over 1 MiB"),
    ]:
        with pytest.raises(refusal, match=cause):
            to_json(value, "result", lenient=True)


@pytest.mark.parametrize("kind", ["run", "job"])
async def test_work_that_produces_them_succeeds(rw, boss, kind):
    produced = {"weights": PurePosixPath("w.pt"), "loss": math.nan, "score": np.float32(0.5)}
    stored = {"weights": "w.pt", "loss": "NaN", "score": 0.5}
    async with within(rw.track(id="t", kind=kind, input=produced, lease=np.float32(30))) as op:
        await done(op.save_checkpoint(produced))
        await done(op.artifact("weights", PurePosixPath("/w.pt"), size_bytes=np.int64(7)))
        await done(op.spend(np.int64(2)))
        op.progress(np.float32(0.5), 1, None)
        op.result = produced
    ended = boss.get("t")
    assert (ended.state, ended.input, ended.result) == ("succeeded", stored, stored)
    assert (ended.progress.current, ended.progress.total, ended.cost_usd) == (5, 10, 2)
    assert ended.artifacts[0].url == "/w.pt"


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ((5.0, 10), (5, 10)),
        ((3, None), (3, 0)),
        ((4096, -1), (4096, 0)),
        ((0.5, 1), (5, 10)),
        ((0.07, 1.0), (7, 100)),
        ((12.5, 100), (125, 1000)),
        ((1 / 3, 1), (333_333, 10**6)),
        ((np.float32(0.3), np.int64(1)), (3, 10)),
        ((Decimal("0.25"), Fraction(1)), (25, 100)),
        ((2.75, math.inf), (3, 0)),
        ((math.nan, 10), (0, 10)),
        ((None, math.nan), (0, 0)),
        ((-1, 10), (0, 10)),
        ((2**62 + 1, 10**400), (2**62 + 1, 2**63 - 1)),
        ((1e300, 1e300), (2**63 - 1, 2**63 - 1)),
    ],
)
def test_progress_is_kept_as_whole_numbers(given, stored):
    progress = updates.progress(*given, "").progress
    assert (progress.current, progress.total) == stored


async def test_progress_that_is_no_number_is_logged_once_and_fails_nothing(rw, boss, caplog):
    async with within(rw.track(id="t")) as op:
        op.progress(3, None)
        for _ in range(2):
            op.progress("loading", 10)
    assert (boss.get("t").state, boss.get("t").progress.current) == ("succeeded", 3)
    assert ["'loading'" in message for message in caplog.messages] == [True]


def test_an_unsigned_exit_code_of_windows_is_recorded(boss):
    boss.reporter(boss.create_job(id="j").id).exit(0xC0000005)
    assert boss.get("j").job.exit_code == -1073741819
