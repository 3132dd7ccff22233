"""Malformed fields are refused by name, and odd ones are kept as they came."""

import math

import pytest
from google.protobuf.struct_pb2 import Value

from runwatch.shared.errors import InvalidField, LimitExceeded, WrongState
from tests.bad_input import odd_values, wire
from tests.bad_input.situations import KINDS, ONLY_FOR, foreign_updates, image
from tests.bad_input.sizes import nested, within
from tests.support.api import Api

BAD_SPECS = {
    "spec.id": {"id": "a b"},
    "spec.name": {"name": "a\0"},
    "spec.tags['']": {"tags": {"": "a"}},
    "spec.tags['a\\n']": {"tags": {"a\n": "a"}},
    "spec.input": {"input": {"list_value": [1, math.nan]}},
    "spec.policy.max_attempts": {"policy": {"max_attempts": -1}},
    "spec.policy.timeout": {"policy": {"timeout": {"nanos": 999}}},
    "spec.policy.retry_delay": {"policy": {"retry_delay": {"seconds": 1, "nanos": -1}}},
    "spec.generation.parameters": {"generation": {"parameters": {"a": math.inf}}},
    "spec.generation.image_count": {"generation": {"isolate": True, "image_count": 2}},
}
BAD_UPDATES = {
    "updates[1]": {},
    "updates[1].progress.total": {"progress": {"total": -1}},
    "updates[1].spend.cost_usd": {"spend": {}},
    "updates[1].requeue.reason": {"requeue": {"reason": 99}},
    "updates[1].requeue.next_attempt_at": {"requeue": {"next_attempt_at": {"seconds": 2**62}}},
    "updates[1].fail.code": {"fail": {"code": "Out of memory"}},
    "updates[1].exit.exit_code": {"exit": {}},
    "updates[1].image.index": {"image": {}},
}


def test_a_malformed_spec_or_update_is_refused_by_its_field(api):
    api.create("a")
    for field, spec in BAD_SPECS.items():
        with wire.refused(api, InvalidField, field):
            api.create(**spec)
    for field, update in BAD_UPDATES.items():
        with wire.refused(api, InvalidField, field):
            api.report("a", {"start": {}}, update)


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_for_another_kind_is_refused(api, kind):
    api.create("a", **KINDS[kind])
    for name, content in foreign_updates(kind).items():
        with wire.refused(api, InvalidField, f"updates[1].{name}"):
            api.report("a", {"start": {}}, {name: content})


@pytest.mark.parametrize("update", ONLY_FOR["generation"], ids=lambda update: next(iter(update)))
def test_an_index_out_of_range_is_refused(api, update):
    api.create("a", **KINDS["generation"])
    ((name, content),) = update.items()
    for index in (-1, 3, 2**31 - 1):
        with wire.refused(api, InvalidField, f"updates[1].{name}.index"):
            api.report("a", image(2), {name: content | {"index": index}})
    assert api.report("a", image(2), {name: content | {"index": 2}}).generation.images


def test_any_text_is_kept_as_it_came_where_it_is_no_label(api):
    texts = odd_values.TEXTS
    data = Value(struct_value={text: text for text in texts})
    api.create("a", input=data)
    api.report("a", *({"artifact": {"name": str(n), "url": url}} for n, url in enumerate(texts)))
    operation = api.get("a")
    assert operation.input == data
    assert [artifact.url for artifact in operation.artifacts] == texts


def test_a_label_finds_only_itself(api):
    labels = [text for text in odd_values.TEXTS if text.isprintable() and 0 < len(text) <= 256]
    ids = api.BatchCreate(specs=[{"name": text, "tags": {text: text}} for text in labels]).ids
    for id, text in zip(ids, labels, strict=True):
        for filter in ({"names": [text]}, {"tags": {text: text}}):
            assert [found.id for found in api.list(**filter)] == [id]


def test_no_change_to_a_page_token_passes_but_its_case_and_spaces(api):
    api.BatchCreate(specs=[{}] * 2)
    token = api.List(page_size=1).next_page_token
    assert api.List(page_token=f" {token.upper()}\r\n") == api.List(page_token=token)
    for at, letter in enumerate(token):
        for other in ("", "b" if letter == "a" else "a"):
            with pytest.raises(InvalidField, match="page_token"):
                api.List(page_token=token[:at] + other + token[at + 1 :])
    with wire.refused(api, InvalidField, "page_token"):
        api.List(page_token=token, filter={"done": False})


@pytest.mark.parametrize("name", sorted(wire.METHODS))
def test_bytes_that_are_no_request_are_refused(server, name):
    with Api(server.address) as api, pytest.raises(InvalidField, match="not a valid"):
        wire.send(api, name, b"\x0a\xff\xff")


@pytest.mark.parametrize("text", [b"\xff", b"\xed\xa0\x80", b"\xc0\x80"])
def test_text_that_is_not_utf_8_is_refused(api, text):
    scope = wire.request_for("Create", scope={"workspace": api.workspace}).SerializeToString()
    with wire.refused(api, InvalidField, ""):
        wire.send(api, "Create", scope + within(1, 2, data=text))


def test_unknown_fields_are_dropped_at_any_depth(api):
    known = nested(24, "struct_value")
    node = with_unknown = Value.FromString(known.SerializeToString())
    for _ in range(24):
        node = node.struct_value.fields["a"]
    node.MergeFromString(within(15, data=b"from a newer client"))
    api.create("a", input=with_unknown)
    assert api.get("a").input.SerializeToString() == known.SerializeToString()


@pytest.mark.parametrize("letter", ["😀", "\U000e0001", "%"], ids=["wide", "escaped", "percent"])
def test_the_longest_refusals_fit_into_a_default_clients_trailers(api, letter):
    id, label, huge = "a" * 128, letter * 256, letter * 100_000
    api.create(id, run={"approval": {"key": label}})
    calls = [
        ("Decide", {"id": id, "key": label[1:], "decision": "DECISION_APPROVED"}),
        ("BatchCreate", {"specs": [{"tags": {huge: ""}}]}),
        ("Get", {"id": label[:128]}),
        ("Grant", {"points": label[:64]}),
        ("Report", {"id": id, "updates": [{"fail": {"code": label[:128]}}]}),
    ]
    scoped = [(name, fields | {"scope": {"workspace": api.workspace}}) for name, fields in calls]
    foreign = [("GetOperation", {"name": huge}), ("ListOperations", {"filter": huge})]
    for name, fields in scoped + foreign:
        with pytest.raises((InvalidField, LimitExceeded, WrongState)) as caught:
            wire.send(api, name, wire.request_for(name, **fields))
        wire.assert_well_formed(caught.value, name)
