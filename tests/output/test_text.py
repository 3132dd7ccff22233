"""Text is durable, in order, once, and resumable; and the server keeps a bounded amount."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import (
    AlreadyDone,
    ClaimLost,
    ClaimRequired,
    InvalidField,
    LimitExceeded,
    NotFound,
    RequestIdReused,
    RevisionAhead,
)
from runwatch_server.common.bounds import MIB
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.databases import change, count, execute
from tests.support.servers import eventually


def say(api, *texts, id="op", stream="", **fields):
    chunks = [{"text": text, "stream": stream} for text in texts]
    return api.Append(id=id, chunks=chunks, **fields).position


def read(api, id="op", **fields):
    return list(api.ReadOutput(id=id, **fields))


def text_of(responses):
    return "".join(chunk.text for response in responses for chunk in response.chunks)


def test_text_comes_back_in_order_with_its_stream_attempt_and_time(api):
    spec = {"id": "op", "policy": {"max_attempts": 2, "retry_delay": {}}}
    first = api.Create(spec=spec, lease={}).claim_token
    revision = api.get("op").revision
    assert say(api, "a\0", "", "b", claim_token=first) == 2
    assert api.get("op").revision == revision
    api.report("op", w.RETRY, claim_token=first)
    second = api.Claim().claim_token
    api.Append(
        id="op", claim_token=second, chunks=[{"stream": "e", "text": "é", "at": {"seconds": 5}}]
    )
    (response,) = read(api)
    found = [(c.position, c.stream, c.text, c.attempt) for c in response.chunks]
    assert found == [(1, "stdout", "a\0", 1), (2, "stdout", "b", 1), (3, "e", "é", 2)]
    assert [chunk.at.seconds > 5 for chunk in response.chunks] == [True, True, False]
    assert (response.position, response.done) == (3, False)
    assert text_of(read(api, streams=["e"])) == "é"
    assert [text_of(read(api, after_position=n)) for n in range(4)] == ["a\0bé", "bé", "é", ""]
    with pytest.raises(RevisionAhead):
        read(api, after_position=4)


def test_only_who_may_report_may_append_and_a_repeat_is_always_answered(api):
    token = api.Create(spec={"id": "op"}, lease={}).claim_token
    for wrong, refusal in (("", ClaimRequired), (token + "x", ClaimLost)):
        with pytest.raises(refusal):
            say(api, "no", claim_token=wrong)
    once = {"claim_token": token, "request_id": "r"}
    assert say(api, "yes", **once) == say(api, "yes", **once) == 1
    with pytest.raises(RequestIdReused):
        say(api, "other", **once)
    api.report("op", w.SUCCEED, claim_token=token)
    assert say(api, "yes", **once) == 1
    with pytest.raises(AlreadyDone):
        say(api, "late", claim_token=token, request_id="s")
    assert [(text_of([r]), r.done) for r in read(api)] == [("yes", True)]


def test_bad_appends_name_their_field(api):
    api.create("op")
    for fields, refusal, field in [
        ({}, InvalidField, "chunks"),
        ({"chunks": [{"text": "a", "stream": "a\n"}]}, InvalidField, "chunks[0].stream"),
        ({"points": [{"value": 1}]}, InvalidField, "points[0].name"),
        ({"chunks": [{"text": "a"}] * 10_001}, LimitExceeded, "chunks"),
    ]:
        with pytest.raises(refusal) as refused:
            api.Append(id="op", **fields)
        assert refused.value.field == field
    with pytest.raises(NotFound):
        read(api, "none")


def test_a_follower_gets_each_piece_and_ends_with_the_operation(api):
    api.create("op")
    with api.ReadOutput(id="op", follow=True) as stream:
        assert next(stream).position == 0
        for word in ("one", "two"):
            say(api, word)
            assert text_of([next(stream)]) == word
        with ThreadPoolExecutor(8) as pool:
            positions = list(pool.map(lambda n: say(api, f"{n},", request_id=str(n)), range(40)))
        api.report("op", w.SUCCEED)
        *_, last = rest = list(stream)
    assert text_of(rest) == "".join(
        f"{n}," for _, n in sorted(zip(positions, range(40), strict=True))
    )
    assert last.done


@pytest.mark.slow
def test_a_read_resumed_from_any_response_goes_on_exactly_there(api):
    api.create("op")
    chance, sent = random.Random(1), ""
    for size in (1, 3_000_000, 7, 200_000, 900_000):
        text = "".join(chance.choices("aé€😀\n", k=1000)) * (size // 2200) + "x"
        say(api, text, *["y"] * 700)
        api.Append(id="op", points=[{"name": "n", "step": n} for n in range(700)])
        sent += text + "y" * 700
    responses = read(api, with_points=True)
    assert text_of(responses) == sent
    assert sum(len(response.points) for response in responses) == 3500
    for place, response in enumerate(responses):
        rest = read(api, after_position=response.position, with_points=True)
        assert text_of(rest) == text_of(responses[place + 1 :])
        assert [p for r in rest for p in r.points] == [
            p for r in responses[place + 1 :] for p in r.points
        ]


def test_a_tail_is_the_last_bytes_of_the_chosen_streams_in_whole_characters(api):
    api.create("op")
    say(api, "first ", "aé")
    for _ in range(20):
        say(api, "noise", stream="other")
    say(api, "z")
    tails = [text_of(read(api, tail_bytes=n, streams=["stdout"])) for n in (1, 2, 3, 5, 99)]
    assert tails == ["z", "z", "éz", " aéz", "first aéz"]
    assert text_of(read(api, tail_bytes=8)) == "senoisez"
    assert text_of(read(api, tail_bytes=99, after_position=1, streams=["stdout"])) == "aéz"
    first, *_ = read(api, tail_bytes=8)
    assert (first.dropped_bytes, text_of(read(api, after_position=first.position))) == (0, "")


@pytest.mark.slow
def test_the_oldest_text_goes_first_and_a_reader_is_told_how_much(start_server, db):
    server = start_server(
        "--max-output", "100000", "--keep-output", "1s", "--idle-period", "0.1", db=db
    )

    def rows(table):
        return count(db, table)

    with Api(server.address) as api:
        api.create("op")
        lines = [f"{n:02999}\n" for n in range(100)]
        positions = [say(api, line, request_id=line[-9:-1]) for line in lines]
        api.Append(id="op", points=[{"name": "n"}])
        assert rows("text_blocks") == 32
        for sent in (0, 10, 67, 68):
            (response,) = read(api, after_position=([0, *positions])[sent])
            assert response.dropped_bytes == 3000 * max(0, 68 - sent)
            assert text_of([response]) == "".join(lines[max(sent, 68) :])
        assert say(api, lines[0], request_id=lines[0][-9:-1]) == 1
        with api.ReadOutput(id="op", follow=True, after_position=101) as idle:
            assert [next(idle).position for _ in range(2)] == [101, 101]

        server.kill()
        server.start()
        assert text_of(read(api)) == "".join(lines[68:])
        api.report("op", w.SUCCEED)
        eventually(lambda: read(api)[0].dropped_bytes == 300_000)
        # Only for a day do the marks of appends say how far a reader had come.
        change(db, "DELETE FROM appends")
        assert [read(api, after_position=at)[0].dropped_bytes for at in (100, 101)] == [0, 0]
        assert (rows("text_blocks"), rows("points"), api.GetMetrics(id="op").series) == (0, 0, [])

        server.kill()
        start_server("--keep-operations", "0.1s", "--listen", server.address, db=db)
        eventually(lambda: not rows("outputs") and not rows("appends"))


@pytest.mark.slow
def test_the_limit_counts_what_is_stored_and_cuts_a_long_chunk_exactly(start_server, db):
    with Api(start_server("--max-output", "1MiB", db=db).address) as api:
        api.create("op")
        chunks = [{"stream": f"{n % 2}" * 256, "text": "x"} for n in range(10_000)]
        for _ in range(3):
            api.Append(id="op", chunks=chunks)
        assert MIB * 0.9 < execute(db, "SELECT sum(length(data)) FROM text_blocks") < MIB * 1.05
        responses = read(api)
        assert responses[0].dropped_bytes + len(text_of(responses)) == 30_000

        say(api, "y" * (2 * MIB - 70_000))
        assert text_of(read(api)) == "y" * MIB
