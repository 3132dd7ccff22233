"""`output` and `metrics`, on both clients."""

import math

import pytest

import runwatch
from tests.support.api import Api


@pytest.fixture
def raw(server, workspace, other):
    other.create_run(id="op")
    with Api(server.address, workspace) as api:
        yield api


def say(api, *texts, stream=""):
    api.Append(id="op", chunks=[{"text": text, "stream": stream} for text in texts])


def text(chunks):
    return "".join(chunk.text for chunk in chunks)


def test_text_is_read_by_stream_and_resumed_from_any_chunk(rw, raw):
    say(raw, "a", "b")
    say(raw, "c", stream="answer")
    chunks = list(rw.output("op"))
    assert [(one.stream, one.text, one.attempt) for one in chunks] == [
        ("stdout", "a", 1),
        ("stdout", "b", 1),
        ("answer", "c", 1),
    ]
    assert [text(rw.output("op", after=one.position)) for one in chunks] == ["bc", "c", ""]
    assert text(rw.output("op", streams="answer")) == "c"
    assert text(rw.output("op", streams=[])) == ""
    with pytest.raises(runwatch.NotFound):
        list(rw.output("nothing"))
    with pytest.raises(runwatch.InvalidField, match="tail is -1"):
        rw.output("op", tail=-1)


def test_a_tail_counts_lines_however_long_they_are(rw, raw):
    lines = ["first\n", "é" * 400_000 + "\n", "short\n", "unfinished"]
    say(raw, *lines)
    for count in range(6):
        assert text(rw.output("op", tail=count)) == "".join(lines[-count:] if count else [])


def test_a_tail_has_the_text_of_its_lines_in_each_stream(rw, raw):
    say(raw, "old\n1%", stream="bar")
    say(raw, "a\nb", "\nc\n")
    say(raw, "\r2%", stream="bar")
    tails = [text(rw.output("op", tail=count)) for count in (1, 2, 3, 9)]
    assert tails == ["1%\r2%", "1%c\n\r2%", "1%b\nc\n\r2%", "old\n1%a\nb\nc\n\r2%"]


def test_a_follower_goes_on_from_its_tail_until_the_ending(rw, raw, other):
    say(raw, "old\n", "last\n")
    follower = rw.output("op", tail=1, follow=True)
    assert next(follower).text == "last\n"
    say(raw, "new\n")
    with pytest.raises(runwatch.NotDone):
        list(rw.output("op", follow=True, timeout=0.05))
    other.reporter("op").succeed()
    assert text(follower) == "new\n"
    assert text(rw.output("op", follow=True, timeout=0)) == "old\nlast\nnew\n"


@pytest.mark.slow
def test_a_follower_outlasts_a_restart_and_is_told_what_it_missed(connect, start_server, workspace):
    server = start_server("--max-output", "1000")
    rw = connect(server.address, retry_for=0)
    rw.create_run(id="op")
    with Api(server.address, workspace) as api:
        say(api, "one\n")
    follower = rw.output("op", follow=True)
    assert next(follower).text == "one\n"
    server.kill()
    server.start()
    with Api(server.address, workspace) as api:
        say(api, "x" * 1500)
        api.Cancel(id="op")
    assert [(one.dropped_bytes, one.text) for one in follower] == [(500, "x" * 1000)]


def test_metrics_are_thinned_or_whole(rw, raw):
    points = [{"name": "loss", "step": step, "value": 1 / (step + 1)} for step in range(1500)]
    raw.Append(id="op", points=[*points, {"name": "lr", "value": math.nan}])
    say(raw, "text")
    thinned, whole = rw.metrics("op", max_points=20), rw.metrics("op", max_points=None)
    assert list(thinned) == list(whole) == ["loss", "lr"]
    assert len(thinned["loss"].points) <= 20
    assert thinned["loss"].points[-1] == whole["loss"].points[-1]
    assert thinned["loss"].total_points == whole["loss"].total_points == 1500
    assert [point.step for point in whole["loss"].points] == list(range(1500))
    for most in (None, 5):
        (series,) = rw.metrics("op", "lr", max_points=most).values()
        assert math.isnan(series.points[0].value)
