"""The log of an operation's screen."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import bars

pytestmark = pytest.mark.slow

_FIRST_IN_VIEW = """(log) => [...log.querySelectorAll("div")]
  .find((line) => line.offsetTop >= log.scrollTop).textContent"""


def write(job, text, **options):
    job.write(text, **options)
    job.flush()


def numbered(start, stop):
    return "".join(f"line {n} {'é' * 40}\n" for n in range(start, stop))


def test_bars_and_colours_are_shown_as_on_a_terminal_and_downloaded_as_written(rw, visitor, page):
    job = rw.reporter(rw.create_job("train", id="a").id)
    write(job, text := f"warning\n{''.join(bars.bar(3000))}error\n")
    visitor.open("operations/a")
    log = page.get_by_role("log")
    expect(log.locator("div")).to_have_text(["warning", re.compile("3000/3000"), "error"])
    expect(visitor.card("Logs")).to_contain_text("3 lines")

    first, nested = log.locator("div").all_inner_texts(), bars.nested_bars(3, 20)
    for start, stop in ((0, 30), (30, 90), (90, len(nested))):
        write(job, "".join(nested[start:stop]))
        expect(log.locator("div")).to_have_text(first + bars.shown("".join(nested[:stop])))
    write(job, bars.GCC, stream="stderr")
    expect(log.locator(".stderr")).to_have_text(bars.GCC_SHOWN)
    expect(log.locator(".b.ansi-1")).to_have_text("error: ")
    assert visitor.download("Download").decode() == text + "".join(nested) + bars.GCC


def test_a_hit_opens_in_its_place_and_scrolling_skips_nothing(rw, visitor, page):
    job = rw.reporter(rw.create_job("train", id="a").id)
    write(job, f"{numbered(0, 700)}Traceback (1)\n{numbered(700, 3000)}")
    visitor.open("operations/a")
    log = page.get_by_role("log")

    def line(number):
        return log.get_by_text(f"line {number} ")

    expect(line(2999)).to_be_attached()
    assert log.evaluate("(log) => log.scrollHeight - log.scrollTop - log.clientHeight") < 8
    log.evaluate("(log) => log.scrollBy(0, -1000)")
    expect(visitor.button("Follow the end")).to_be_visible()
    write(job, numbered(3000, 3900) + "traceback (2)\n")
    for last in (2999, 3499):
        expect(line(last + 1)).not_to_be_attached()
        top = log.evaluate(f"(log) => (log.scrollBy(0, 1e6), ({_FIRST_IN_VIEW})(log))")
        expect(line(last + 1)).to_be_attached()
        assert log.evaluate(_FIRST_IN_VIEW) == top
    log.evaluate("(log) => log.scrollBy(0, 1e6)")
    expect(visitor.button("Follow the end")).to_be_hidden()

    visitor.enter("Search the logs", "TRACEBACK (")
    expect(log.locator("mark")).to_have_text(["Traceback (", "traceback ("])
    log.get_by_role("link", name="Traceback (1)").click()
    expect(log.locator("[aria-current]")).to_have_text("Traceback (1)")
    for number in (699, 700):
        expect(line(number)).to_be_in_viewport()
    expect(line(0)).not_to_be_attached()
    top = log.evaluate(f"(log) => (log.scrollTo(0, 100), ({_FIRST_IN_VIEW})(log))")
    expect(line(0)).to_be_attached()
    assert log.evaluate(_FIRST_IN_VIEW) == top
    visitor.button("Follow the end").click()
    write(job, "the end\n")
    expect(log.locator("div").last).to_have_text("the end")
