"""Lines are the same however they are read, and cost no more behind a long run of redraws."""

import itertools
import random
import tracemalloc

import pytest

from runwatch.v1.output_service_pb2 import AppendRequest, Chunk
from runwatch_server.common.selection import Key, Scope
from runwatch_server.features.output.lines.page import Page, Wanted
from runwatch_server.features.output.lines.read import BEGINNING, END, Lines, parse_cursor
from runwatch_server.features.output.part import Capacity
from runwatch_server.features.output.validation import check_append
from runwatch_server.features.output.writes import AppendOutput
from runwatch_server.kernel.records import queries
from tests.store.transactions import create_many, run, steps
from tests.support import bars

HOME = Scope("w", "e")
_UNTIMED = {"bar_format": "{l_bar}{bar}| {n_fmt}/{total_fmt}"}
_numbers = itertools.count()


class Log:
    def __init__(self, session):
        self.session, self.key = session, Key(*HOME, f"log-{next(_numbers)}")
        create_many(session, HOME, [{"id": self.key.id}])
        self.seq = queries.read_seq(session, self.key)

    def append(self, writes, *, noted=True):
        """Stores a block for each stream and text. Older formats have no notes."""
        requests = (AppendRequest(chunks=[Chunk(stream=s, text=text)]) for s, text in writes)
        blocks = [block for request in requests for block in check_append(request)]
        blocks = blocks if noted else [block._replace(extent=None) for block in blocks]
        run(self.session, AppendOutput(self.key, "", blocks, [], None, Capacity(10**8, 1, 1)))

    def read(self, cursor=END, before=0, after=0):
        place = parse_cursor(cursor) if isinstance(cursor, str) else cursor
        lines = Lines(self.key, self.seq, Wanted(place, before, after, frozenset(), 0, ""))
        while not lines.step(self.session):
            pass
        return lines.response


def cut(text, draw, longest):
    while text:
        size = draw.randint(1, longest)
        yield text[:size]
        text = text[size:]


def training(draw):
    """Bars on one stream, cut anywhere, while another prints now and then."""
    drawn = bars.nested_bars(3, 60, colour=draw.choice([None, "green"]), **_UNTIMED)
    drawn += bars.rich_bars(30) + bars.bar(100, **_UNTIMED)
    drawn += [f"\r{'x' * draw.randrange(40):{draw.randrange(60)}}" for _ in range(300)] + ["\n"]
    drawn += [f"copying {'x' * draw.randrange(40)}\r" for _ in range(100)]
    text = "".join(drawn[: draw.randrange(len(drawn) // 2, len(drawn))])
    for number, piece in enumerate(cut(text, draw, 600)):
        yield "stderr", piece
        if draw.random() < 0.1:
            yield "stdout", "".join(f"{number} {n} {'.' * 200}\n" for n in range(30))


@pytest.mark.slow
@pytest.mark.parametrize("lasting_session", ["sqlite"], indirect=True)
def test_skipping_paging_and_following_change_no_line(lasting_session):
    for seed in range(6):
        writes = list(training(random.Random(seed)))
        log, old, followed, cursor = Log(lasting_session), Log(lasting_session), [], BEGINNING
        old.append(writes, noted=False)
        for start in range(0, len(writes), 7):
            log.append(writes[start : start + 7])
            while (page := log.read(cursor, after=25)).lines or page.replaced:
                followed = [line for line in followed if line.cursor not in page.replaced]
                followed, cursor = [*followed, *page.lines], page.next_cursor
        whole = list(old.read(BEGINNING, after=10_000).lines)
        drawn = "".join(text for stream, text in writes if stream == "stderr")
        assert [line.text for line in whole if line.stream == "stderr"] == bars.shown(drawn)

        def seen(lines):
            return [(line.text, line.spans, line.cursor) for line in lines]

        assert seen(followed) == seen(whole)
        for count in (1, 10, 1000):
            assert seen(log.read(before=count).lines) == seen(whole[-count:])
        middle = len(whole) // 2
        around = log.read(whole[middle].cursor, before=5, after=1000)
        assert seen(around.lines) == seen(whole[middle - 4 :])
        assert around.earlier_cursor == whole[middle - 5].cursor


@pytest.mark.slow
@pytest.mark.parametrize("lasting_session", ["sqlite"], indirect=True)
def test_real_bars_are_skipped_wherever_they_are_cut(lasting_session, monkeypatch):
    played, play = [], Page.play
    monkeypatch.setattr(Page, "play", lambda *block: played.append(block) or play(*block))
    green = {"colour": "green", **_UNTIMED}
    for drawn in (bars.bar(1000, **green), bars.nested_bars(1, 1000, **green), bars.rich_bars(200)):
        text, log = "".join(drawn), Log(lasting_session)
        log.append(("", text[start : start + 601]) for start in range(0, len(text), 601))
        played.clear()
        assert [line.text for line in log.read(before=10).lines] == bars.shown("".join(drawn))
        assert len(played) < 10


@pytest.mark.slow
@pytest.mark.parametrize("lasting_session", ["sqlite"], indirect=True)
def test_a_small_block_that_draws_much_takes_little_memory(lasting_session):
    log = Log(lasting_session)
    log.append([("", "\x1b[31m" + "\x1b[999Ca\n" * 5000)])
    tracemalloc.start()
    try:
        assert log.read(BEGINNING, after=10).has_later
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("lasting_session", ["sqlite"], indirect=True)
def test_a_bar_that_is_erased_after_much_other_text_is_replaced(lasting_session):
    log = Log(lasting_session)
    log.append([("stderr", "\r50%"), *[("stdout", f"{'.' * 99}\n" * 100)] * 4])
    first = log.read(before=1000)
    log.append([("stderr", "\r   \r")])
    assert log.read(first.next_cursor, after=10).replaced == [first.lines[0].cursor]


@pytest.mark.slow
def test_an_endless_line_is_folded_in_the_same_places_from_either_end(lasting_session):
    log, text = Log(lasting_session), "".join(f"{n}é" for n in range(300_000))
    log.append(("stdout", piece) for piece in cut(text, random.Random(1), 50_000))
    pages = [log.read(BEGINNING, after=100)]
    while pages[-1].has_later:
        pages.append(log.read(pages[-1].next_cursor, after=100))
    lines = [line for page in pages for line in page.lines]
    assert "".join(line.text for line in lines) == text
    assert [line.continued for line in lines] == [False] + [True] * (len(lines) - 1)
    last = list(log.read(before=100).lines)
    assert 1 < len(last) < len(lines)
    assert last == lines[-len(last) :]


@pytest.mark.slow
@pytest.mark.parametrize("redraw", ["\r{:9}", "\n\r{:9}\x1b[A", "{:9}\r"])
def test_the_last_lines_cost_the_same_behind_any_number_of_redraws(lasting_session, redraw):
    def cost(count):
        log = Log(lasting_session)
        log.append([("stderr", "warning\n")])
        for epoch in range(3):
            log.append([*(("stderr", redraw.format(n)) for n in range(count)), ("", f"{epoch}\n")])
        words = " ".join(line.text for line in log.read(before=100).lines).split()
        assert words == ["warning", "0", "1", str(count - 1), "2"]
        # PostgreSQL settles on a plan during a statement's first runs.
        return [steps(lasting_session, lambda _: log.read(before=100)) for _ in range(3)][-1]

    few = cost(20)
    assert cost(1000) <= 1.5 * few
