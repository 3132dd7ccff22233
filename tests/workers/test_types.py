"""Models and dataclasses, as inputs and as results."""

import math
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import pytest
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, HttpUrl, RootModel, SecretStr
from typing_extensions import TypeAliasType, TypedDict

import runwatch
from runwatch._values.json import to_json
from runwatch._values.typed import reader
from runwatch.shared.proto_json import from_json
from tests.workers.flavours import done, serving, soon


class Page(BaseModel):
    url: HttpUrl = Field(alias="pageUrl")
    labels: set[str] = set()


class Odd(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    written: int = Field(serialization_alias="w")
    read: int = Field(validation_alias="r")
    chosen: int = Field(validation_alias=AliasChoices("c", "d"))
    at: datetime

    @pydantic.computed_field
    def total(self) -> int:
        return self.written + self.read


class Loose(BaseModel):
    value: Any


class Login(BaseModel):
    password: SecretStr

    @pydantic.field_validator("password")
    def _is_strong(cls, password):
        raise ValueError(f"{password.get_secret_value()} is too weak")


@dataclass(frozen=True)
class Score:
    loss: float
    weights: Path = Path("w.pt")
    mode: Literal["fast", "slow"] = "fast"


@dataclass
class Visit:
    pages: list[Page]


@pydantic.dataclasses.dataclass
class Sized:
    size: Annotated[int, Field(gt=0)]


URL = "https://example.com/"
PAGE = Page(pageUrl=URL, labels=set("cab"))
STORED = {"pageUrl": URL, "labels": ["a", "b", "c"]}


@pytest.mark.parametrize("lenient", [False, True])
def test_inputs_and_results_are_stored_alike(lenient):
    for value, stored in [
        ({"in": [PAGE]}, {"in": [STORED]}),
        (Visit([PAGE]), {"pages": [STORED]}),
        ([PAGE.url, SecretStr("hunter2")], [URL, "**********"]),
        (Login.model_construct(password=SecretStr("hunter2")), {"password": "**********"}),
        (Loose(value=[np.arange(2), PAGE]), {"value": [[0, 1], STORED]}),
        (RootModel[set[str]](set("dcab")), list("abcd")),
        ({10, 9, "a", None, frozenset("zyx")}, [9, 10, "a", None, ["x", "y", "z"]]),
        ({1: date.min, "usd": Decimal("0.10")}, {"1": "0001-01-01", "usd": "0.10"}),
    ]:
        assert from_json(to_json(value, "input", lenient=lenient)) == stored


def test_an_input_is_still_refused_for_a_number_that_would_change():
    for value, field in [
        (Score(math.nan), "input.loss"),
        (Loose(value={"lr": math.inf}), "input.value.lr"),
        (Loose(value=2**60), "input.value"),
        (np.array([1, np.nan]), "input[1]"),
    ]:
        with pytest.raises(runwatch.InvalidField) as refusal:
            runwatch.Spec.run(input=value)
        assert refusal.value.field == field


def test_a_value_comes_back_as_its_type():
    for value, kind in [
        ([PAGE], list[Page]),
        (None, Page | None),
        ([PAGE], TypeAliasType("Pages", list[Page])),
        ({"page": PAGE}, TypedDict("Entry", {"page": Page})),
        ({"loss": 1}, TypedDict("Entry", {"loss": float})),
        (Visit([PAGE]), Visit),
        (Odd(written=1, r=2, c=3, at=datetime.now(UTC)), Odd),
        (Sized(1), Sized),
        ({7: Score(math.inf)}, dict[int, Score]),
        ((2**60, Decimal("0.10"), b"\xff"), tuple[int, Decimal, bytes]),
    ]:
        stored = from_json(to_json(value, "result", lenient=True))
        assert reader(kind, "type", "result")(stored) == value


@pytest.mark.parametrize(
    ("kind", "given", "told"),
    [
        (list[Page], [{"pageUrl": "hunter2"}], "input[0].pageUrl: Input should be a valid URL"),
        (Login, {"password": "hunter2"}, "input.password: *** is too weak"),
        (Sized, {"size": 0}, "input.size: Input should be greater than 0"),
        (Score, {"los": "hunter2"}, "input.loss: Field required"),
        (Score, {"loss": 1, "mode": "hunter2"}, "input.mode: Invalid enum value '***'"),
        (Score, None, "input: Expected `object`, got `null`"),
    ],
)
async def test_an_input_that_does_not_fit_fails_for_good(rw, boss, caplog, kind, given, told):
    boss.create_job(id="j", input=given, policy=runwatch.Policy(max_attempts=3))
    async with serving(rw, pytest.fail, input=kind, retry_on=Exception):
        await soon(lambda: boss.get("j").done)
    job = boss.get("j")
    assert (job.failure.code, job.attempt) == ("bad_input", 1)
    assert job.failure.message.startswith(told)
    assert "hunter2" not in f"{job.failure} {caplog.text} {list(boss.output('j'))}"


async def test_typed_work_from_end_to_end(rw, boss):
    await done(rw.create_run(id="r", input=[PAGE]))
    async with serving(rw, lambda run: Visit(run.input), input=list[Page]):
        await soon(lambda: boss.get("r").done)
    assert await done(rw.result("r", type=Visit)) == Visit([PAGE])
    with pytest.raises(runwatch.ResultMismatch, match=r"r succeeded.*result\.loss: Field") as error:
        await done(rw.result("r", type=Score))
    assert error.value.operation.result == {"pages": [STORED]}
    assert boss.create_generation(parameters=PAGE).generation.spec.parameters == STORED


def test_what_is_no_readable_type_is_refused_at_once(boss):
    for mistake in (PAGE, "Page", print, Score | Literal[1] | dict[str, int]):
        with pytest.raises(runwatch.InvalidField, match=r"^input .* type"):
            boss.worker(input=mistake)
        with pytest.raises(runwatch.InvalidField, match=r"^type .* type"):
            boss.result("unknown", type=mistake)


WITHOUT_PYDANTIC = """
import dataclasses, sys, runwatch
Tags = dataclasses.make_dataclass("Tags", [("words", set[str])])
rw, tags = runwatch.Client(sys.argv[1], workspace=sys.argv[2]), Tags(set("abcdefgh"))
if not rw.create_run(id="r", input=tags).done:
    rw.reporter("r").succeed(tags)
assert rw.result("r", type=Tags) == tags and rw.get("r").to_dict()
assert "pydantic" not in sys.modules
"""


@pytest.mark.slow
def test_a_set_repeats_a_create_in_another_process_and_pydantic_is_not_needed(server, workspace):
    for seed in "12":
        command = [sys.executable, "-c", WITHOUT_PYDANTIC, server.address, workspace]
        subprocess.run(command, env={"PYTHONHASHSEED": seed}, check=True, timeout=60)
