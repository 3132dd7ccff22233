"""Arguments in the forms that hosts send in place of the schema's."""

import json

import pytest

from runwatch import InvalidField
from runwatch.mcp.tools import TOOLS

SAMPLES = {"string": "1", "integer": 1, "number": 1.5, "boolean": False, "object": {"a": "b"}}


def sample(schema):
    schema = schema.get("anyOf", [schema])[0]
    if schema["type"] == "array":
        return [sample(schema["items"])] * 2
    if "properties" in schema:
        return {name: sample(schema["properties"][name]) for name in schema.get("required", ())}
    return schema["enum"][0] if "enum" in schema else SAMPLES[schema["type"]]


def read(tool, **given):
    return TOOLS[tool].takes.read(sample(TOOLS[tool].listing.input_schema) | given)


@pytest.mark.parametrize("tool", TOOLS)
def test_every_argument_may_come_as_its_json_text(tool):
    schema = TOOLS[tool].listing.input_schema
    for name, field in schema["properties"].items():
        if not isinstance(value := sample(field), str):
            assert read(tool, **{name: json.dumps(value)}) == read(tool, **{name: value})
            if name not in schema.get("required", ()):
                assert read(tool, **{name: "null"}) == read(tool)


@pytest.mark.parametrize(
    ("tool", "name", "given", "meant"),
    [
        ("submit_job", "locks", "gpu", ["gpu"]),
        ("submit_job", "locks", '"gpu"', ["gpu"]),
        ("submit_job", "locks", " [] ", []),
        ("submit_job", "locks", [0, "a,b", "null"], ["0", "a,b", "null"]),
        ("submit_job", "tags", {"seed": 3, "best": True}, {"seed": "3", "best": "true"}),
        ("submit_job", "idempotency_key", 42, "42"),
        ("submit_job", "budget_usd", "null", None),
        ("submit_job", "input", {"list": "[1]", "n": "1"}, {"list": "[1]", "n": "1"}),
        ("generate_image", "prompt", '{"a": 1}', '{"a": 1}'),
        ("get_job_metrics", "names", "[train] loss", ["[train] loss"]),
        ("list_jobs", "status", "failed,queued", ["failed", "queued"]),
        ("list_jobs", "cursor", "null", ""),
        ("list_jobs", "kind", "None", None),
        ("list_jobs", "account", "null", "null"),
    ],
)
def test_what_was_meant_is_read(tool, name, given, meant):
    assert getattr(read(tool, **{name: given}), name) == meant


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("locks", "['a', 'b']", "not JSON; send a list"),
        ("locks", '["a"', "not JSON; send a list"),
        ("locks", "a, b", "with a comma; send a list"),
        ("input", '{"lr": 1, "lr": 2}', "the key 'lr' more than once"),
        ("input", "[1]", "valid dictionary"),
        ("max_attempts", True, "a boolean"),
        ("name", 1.10, "valid string"),
    ],
)
def test_what_is_in_doubt_is_refused(name, given, cause):
    with pytest.raises(InvalidField, match=f"^{name}: .*{cause}"):
        read("submit_job", **{name: given})


def test_a_batchs_tasks_are_read_likewise():
    task = {"model": "m", "prompt": "p", "source_refs": ["a", "b"]}
    texts = [json.dumps(task | {"source_refs": '["a", "b"]', "width": "null"})]
    for tasks in (texts, task):
        assert read("batch_generate", tasks=tasks) == read("batch_generate", tasks=[task])


@pytest.mark.slow
def test_locks_in_a_text_are_two_locks(driver, acme, unique):
    job = driver.call("submit_job", idempotency_key=unique, name="n", locks='["a", "b"]')
    assert list(acme.get(job["id"]).locks) == ["a", "b"]
