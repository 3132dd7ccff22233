"""The page selects what the command line does, and a link means the same to everyone."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from runwatch._frontend import parsers
from tests.dashboard.visitor import Visitor
from tests.support.servers import run_command

pytestmark = pytest.mark.slow

_READ_TIMES = """async ([texts, now, zone]) => {
  const { readTime } = await import("./lib/typed-time.js");
  return texts.map((text) => {
    try {
      return readTime(text, now, zone);
    } catch (error) {
      return error.name;
    }
  });
}"""
_LABELS = "async (axes) => axes.map((await import('./lib/format.js')).tickLabels)"


@pytest.fixture
def command(site, workspace):
    where = ("--address", site.address, "--workspace", workspace)
    return lambda *words: run_command(*words, *where, RUNWATCH_TOKEN=site.token).stdout


def test_times_are_read_as_on_the_command_line_and_axis_labels_differ(visitor, page):
    zone = ZoneInfo("America/Los_Angeles")
    texts = ["2026-03-01", " 2026/3/1  9:05 ", "20260301", "2026-03-01T14:30:15.5Z", "1772375400"]
    texts += ["2026-03-01 14:30 +05:30", "2026-03-01 14:30 UTC", "2026-03-01t14:30-0800"]
    # The zone's clocks skip the first of these, and show the second twice.
    texts += ["2026-03-08 02:30", "2026-11-01 01:30", "2026-03-08 12:00"]
    texts += ["Yesterday", "today", "14:30", "now", "90", "1h30m", "7 days ago", "1.5W"]
    wrong = ["2026-02-30", "2026-03-01 25:00", "03/01/2026", "2 moons", "h", "-1h", "99999w"]
    visitor.open()
    now = datetime.now(UTC).timestamp()
    expected = [parsers.moment(text, zone).timestamp() * 1000 for text in texts]
    read = page.evaluate(_READ_TIMES, [texts + wrong, now * 1000, zone.key])
    assert read[: len(texts)] == pytest.approx(expected, abs=5000, rel=0)
    assert read[len(texts) :] == ["RangeError"] * len(wrong)

    axes = [[0, 0.5, 1], [0.99995, 1, 1.00005], [1_200_000, 1_200_020], [5000, 10_000], [7]]
    assert page.evaluate(_LABELS, axes) == [
        ["0", "0.5", "1"],
        ["0.99995", "1", "1.00005"],
        ["1,200,000", "1,200,020"],
        ["5,000", "10K"],
        ["7"],
    ]


def test_a_list_is_the_command_lines_in_any_zone(rw, visitor, page, command, browser, site):
    rw.create_job("train", id="old", tags={"team": "x", "tier": "gold"})
    rw.create_run("crawl", id="early", tags={"team": "x", "tier": "gold"})
    rw.create_run("other", id="new", tags={"team": "x"})
    rw.create_generation("flux", id="open", image_count=1)
    for id in ("early", "new", "old"):
        rw.cancel(id)
    between = rw.get("new").ended_at.isoformat()
    for options, ids in (
        ([("tag", "team=x"), ("tag", "tier=gold"), ("state", "canceled")], ["early", "old"]),
        ([("name", "train"), ("name", "flux")], ["open", "old"]),
        ([("kind", "Run"), ("kind", "generation")], ["open", "new", "early"]),
        ([("ended_after", "2h"), ("order", "ended")], ["old", "new", "early"]),
        ([("ended_before", between), ("name", "crawl"), ("name", "train")], ["early"]),
    ):
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in options)
        printed = command("list", "--json", *flags).splitlines()
        assert [json.loads(line)["id"] for line in printed] == ids
        query = "".join(f"&{name}={value}" for name, value in options)
        page.goto(f"{site.url}/#/operations?workspace={visitor.workspace}{query}")
        visitor.expect_rows(*ids)
    expect(page.get_by_label("Name", exact=True)).to_have_value("crawl | train")

    visitor.open("operations")
    tokyo = ZoneInfo("Asia/Tokyo")
    soon = (datetime.now(tokyo) + timedelta(hours=1)).strftime("%Y-%m-%d %H:%M")
    visitor.enter("Name", "train | other")
    visitor.enter("Ended after", "yesterday")
    visitor.enter("Ended before", soon)
    visitor.expect_rows("old", "new")
    assert parse_qs(page.url)["ended_before"] == [f"{soon}+09:00"]
    ended = rw.get("old").ended_at
    expect(visitor.row("old")).to_contain_text(f"{ended.astimezone(tokyo):%H:%M:%S}")

    with (
        browser.new_context(locale="en-US", timezone_id="Pacific/Kiritimati") as profile,
        Visitor(profile, site.url, site.token) as other,
    ):
        other.page.goto(page.url)
        other.expect_rows("old", "new")


def test_a_report_of_cost_is_the_command_lines(rw, visitor, page, command):
    # In the browser's zone, the first job's last two hours and the second job are in April.
    for team, began, rate in (("a", "2025-03-31T14:00Z", "10"), ("b", "2025-03-31T20:00Z", "1")):
        job = rw.reporter(rw.create_job("train", tags={"team": team}, account="acme").id)
        job.machine_up(cost_per_hour=rate, at=datetime.fromisoformat(began))
        job.machine_down(at=datetime.fromisoformat(began) + timedelta(hours=3))

    def expect_report(total, name, *flags):
        with page.expect_download() as started:
            visitor.mouse.click(visitor.button("Download CSV"))
        assert started.value.suggested_filename == f"runwatch-cost-{name}.csv"
        texts = (started.value.path().read_text(), command("cost", "--csv", *flags))
        saved, printed = (list(csv.reader(io.StringIO(text))) for text in texts)
        assert saved == printed
        expect(visitor.stat("Total")).to_contain_text(total)

    visitor.open("cost", period="Mar 2025")
    expect(visitor.card("By day")).to_contain_text("2025-03-01 to 2025-03-31 (UTC)")
    march = ("--month=2025-03", "--by=day,name")
    expect_report("$33.00", "2025-03-01-to-2025-03-31-UTC", *march)
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    expect_report("$10.00", "2025-03-01-to-2025-03-31-Asia-Tokyo", *march, "--time-zone=Asia/Tokyo")

    visitor.open("cost", period="all", by="tag:team,Account", tag="team=b")
    expect(page.get_by_role("table")).to_contain_text("b · acme")
    flags = ("--month=all", "--by=month,tag:team,account", "--tag=team=b")
    expect_report("$3.00", "all-time-UTC", *flags)

    visitor.mouse.click(page.get_by_role("link", name="Prices"))
    visitor.mouse.click(page.get_by_role("link", name="Spend"))
    page.get_by_label("Period").select_option("Other dates")
    page.get_by_label("Stack by").select_option("Nothing")
    visitor.enter("From", "2025-03-31 16:00")
    # Only the press on the button applies this one.
    page.get_by_label("Until, not including").press_sequentially("2025-04-01")
    flags = ("--start=2025-03-31 16:00", "--end=2025-04-01", "--by=day")
    expect_report("$13.00", "2025-03-31-16-00-to-2025-03-31-UTC", *flags)

    visitor.open("cost", period="2025-03", by="workspace", across="workspace", account="acme")
    expect(page.get_by_role("table")).to_contain_text(visitor.workspace)
