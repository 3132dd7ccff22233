"""An event is matched against the watches that could want it, and no others."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.v1.event_pb2 import Event
from runwatch_server.common.selection import Selection
from runwatch_server.feed.topics import Topics
from runwatch_server.kernel.log.event_log import LoggedEvent

words = st.sampled_from("ab")
sets = st.none() | st.frozensets(words)
tags = st.dictionaries(words, words)
selections = st.builds(
    Selection,
    workspaces=sets,
    environments=sets,
    ids=sets,
    names=sets,
    group_id=st.sampled_from(["", "a"]),
    tags=tags.map(lambda found: frozenset(found.items())),
)
scopes = st.fixed_dictionaries({"workspace": words, "environment": words})
operations = st.fixed_dictionaries(
    {"scope": scopes, "id": words, "name": words, "group_id": words, "tags": tags}
)


def logged(**operation):
    return LoggedEvent(1, Event(operation=operation), b"")


@pytest.mark.slow
@given(st.lists(selections, unique=True, max_size=8), operations)
def test_the_takers_are_exactly_the_topics_that_match(watched, operation):
    topics, event = Topics(1 << 20), logged(**operation)
    joined = {selection: topics.join(selection, 0, print) for selection in watched}
    expected = [topic for selection, topic in joined.items() if selection.matches(event.event)]
    assert sorted(topics.file(event), key=id) == sorted(expected, key=id)
    for selection in joined:
        topics.leave(selection, print)
    assert not topics
    assert not topics._root.children


def test_watches_that_share_a_tag_or_a_name_cost_a_strangers_event_nothing(monkeypatch):
    topics, tried = Topics(1 << 20), []
    for n in map(str, range(200)):
        topics.join(Selection(tags=frozenset({("env", "prod"), ("user", n)})), 0, print)
        topics.join(Selection(workspaces=frozenset({n}), names=frozenset({"train"})), 0, print)
    monkeypatch.setattr(Selection, "matches", lambda *asked: tried.append(asked))
    topics.file(logged(name="train", scope={"workspace": "x"}, tags={"env": "prod", "user": "x"}))
    assert tried == []
