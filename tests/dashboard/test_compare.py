"""The group's table, curves and plot."""

import re
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from runwatch import Policy, Spec

pytestmark = pytest.mark.slow


def report(rw, id, **metrics):
    job = rw.reporter(id)
    job.metrics(**metrics)
    job.flush()
    return job


def legend(visitor):
    return visitor.card("Curves").get_by_role("listitem")


def query(page):
    return parse_qs(page.url.partition("?")[2])


def headings(page):
    return page.locator("thead th")


def expect_first(page, *ids):
    for place, id in enumerate(ids):
        expect(page.locator("tbody .operation-link .id").nth(place)).to_have_text(id)


def sort(visitor, column):
    visitor.button(column, visitor.page.locator("thead")).click()


def test_the_best_of_thirty_is_found_charted_and_plotted(rw, visitor, page):
    inputs = [
        {"epochs": 3, "opt": {"lr": 10.0 ** -(n % 5 + 1), "name": ("adam", "sgd")[n % 2]}}
        for n in range(30)
    ]
    rw.create_batch(Spec.job("train", id=f"t{n}", group="g", input=inputs[n]) for n in range(30))
    report(rw, "t29", loss=0.1)
    for n in range(30):
        job = report(rw, f"t{n}", loss=0.2 if n == 3 else 0.4 + n / 100, val_acc=n / 100)
        job.spend(str(n + 1))
        job.exit(int(n == 7), {"test": {"f1": n % 13 / 16}})

    visitor.open("groups/g")
    expect_first(page, "t3", "t0", "t1")
    expect(headings(page)).to_have_text(
        [
            "Member",
            "State",
            "Chart",
            "opt.lr",
            "opt.name",
            "loss",
            "val_acc",
            "Ran for",
            "Cost",
            "Created",
        ]
    )
    expect(visitor.row("t3")).to_contain_text(re.compile(r"Succeeded.*1e-4sgd0\.20\.03.*\$4\.00"))
    expect(legend(visitor)).to_have_count(5)
    expect(legend(visitor).first).to_have_text("opt.lr=1e-4 opt.name=sgd t30.2")

    # The best are charted whatever the table's order.
    for column, first in (("Cost", "t0"), ("Cost", "t29"), ("opt.lr", "t4"), ("Created", "t29")):
        sort(visitor, column)
        expect_first(page, first)
    expect(legend(visitor).first).to_contain_text("t3")
    sort(visitor, "val_acc")
    expect(legend(visitor).first).to_contain_text("t290.29")
    sort(visitor, "loss")
    page.get_by_label("Value of each metric").select_option("min")
    expect_first(page, "t29", "t3")
    expect(legend(visitor).first).to_contain_text("t290.69")
    page.get_by_label("Chart t0", exact=True).uncheck()
    page.get_by_label("Chart t20", exact=True).check()
    assert query(page)["by"] == ["min:loss"]
    assert query(page)["chart"] == ["t29", "t3", "t1", "t2", "t20"]
    # A tick for the chart must never offer to cancel the best members.
    expect(page.get_by_text("selected")).to_have_count(0)

    plot = visitor.card("Plot")
    expect(plot).to_contain_text("opt.lr (log scale)")
    expect(plot.get_by_role("link")).to_have_count(30)
    a, b, c = (plot.get_by_label(f"t{n}:").bounding_box()["x"] for n in range(3))
    assert a - b == pytest.approx(b - c, abs=1)
    assert a - b > 50
    plot.get_by_label("Against", exact=True).select_option("opt.name")
    expect(plot.locator(".x-tick")).to_have_text(["adam", "sgd"])
    plot.get_by_label("Against", exact=True).select_option("cost")
    plot.get_by_label("Plot", exact=True).select_option("val_acc")
    page.reload()
    expect_first(page, "t29", "t3")
    expect(legend(visitor).locator(".id")).to_have_text(query(page)["chart"])
    point = plot.get_by_role("link", name="t9: cost in dollars $10.00, min val_acc 0.09")
    point.hover()
    expect(plot.locator(".tip")).to_contain_text("t9opt.lr=1e-5 opt.name=sgd")
    point.click()
    expect(page.locator(".own-id")).to_contain_text("t9")

    visitor.open("groups/g", state="failed")
    visitor.expect_rows("t7")
    visitor.open("groups/g", by="result:test.f1", desc=1)
    expect_first(page, "t12", "t25")
    expect(visitor.row("t12").locator(".metric").first).to_have_text("0.75")
    visitor.open("groups/g", by="best")
    expect(page.get_by_role("alert")).to_contain_text("it must be last:NAME")
    page.get_by_role("link", name="go to the default view").click()
    expect_first(page, "t3")


def test_rows_hold_under_the_pointer_and_every_metric_is_offered(rw, visitor, page):
    # The lines of `exec` have no input, and differ in their tags.
    for id, rate in (("a", "0.1"), ("b", "1e-3"), ("c", "1e-5")):
        rw.create_job("python", id=id, group="g", tags={"lr": rate, "team": "x"})
    report(rw, "a", bleu=31)
    report(rw, "b", loss=1)
    report(rw, "c", loss=2)
    visitor.open("groups/g")
    visitor.expect_rows("b", "c", "a")
    expect(legend(visitor)).to_have_text(["lr=1e-3 b1", "lr=1e-5 c2"])
    expect(visitor.card("Plot")).to_contain_text("tag lr (log scale)")
    visitor.button("tag lr").click()
    visitor.expect_rows("c", "b", "a")
    page.go_back()
    visitor.expect_rows("b", "c", "a")
    metric = page.get_by_label("Metric", exact=True)
    expect(metric.get_by_role("option")).to_have_text(["loss", "bleu"])

    visitor.row("c").hover()
    place = visitor.row("c").locator(".metric").first.bounding_box()
    rw.create_job("python", id="d", group="g", tags={"team": "x"})
    report(rw, "d", loss=0, aux_loss=1)
    report(rw, "c", loss=0.125)
    expect(visitor.row("c")).to_contain_text("0.125")
    expect(visitor.button("Show 1 new")).to_be_visible()
    visitor.expect_rows("b", "c", "a")
    assert visitor.row("c").locator(".metric").first.bounding_box() == place
    page.mouse.move(0, 0)
    visitor.expect_rows("d", "c", "b", "a")

    metric.select_option("bleu")
    expect(legend(visitor)).to_have_text(["lr=0.1 a31"])
    page.get_by_label("Select b").check()
    visitor.button("Cancel 1").click()
    visitor.answer("Cancel operation")
    expect(visitor.row("b")).to_contain_text("Cancelled")


def test_a_retried_job_has_a_line_for_each_attempt(rw, visitor, page):
    rw.create_job("train", id="j", group="g", policy=Policy(max_attempts=2, retry_delay=0))
    job = rw.reporter("j")
    job.start()
    for step in range(5000):
        job.metrics(step=step, loss=5.269 if step >= 2000 else 1)
    job.fail("diverged", retryable=True)
    job.start()
    for step in range(2000, 4000):
        job.metrics(step=step, loss=0.3391)
    job.exit(0)

    for path, title, value in (
        ("groups/g", "Curves", ".legend .number"),
        ("operations/j", "Metrics", "figcaption strong"),
    ):
        visitor.open(path)
        card = visitor.card(title)
        expect(card.locator(value)).to_have_text("0.3391")
        expect(card).to_contain_text("Dashed: earlier attempts")
        area = card.locator(".u-over")
        area.hover(position={"x": area.bounding_box()["width"] * 0.6, "y": 50})
        lines = [re.compile(r"Attempt 1.*5\.269"), re.compile(r"Attempt 2.*0\.3391")]
        expect(card.locator(".tip p")).to_have_text(lines)


def test_a_job_that_never_calls_start_shows_its_progress_and_its_curve(rw, visitor, page):
    for id in ("counts", "measures"):
        rw.create_job("train", id=id, group="g")
    with rw.claim(ids="counts") as counts, rw.claim(ids="measures") as measures:
        counts.progress(3, 10)
        measures.metrics(loss=0.5)
        measures.flush()
        main = page.get_by_role("main")
        for path in ("", "operations", "operations/counts", "groups/g"):
            visitor.open(path)
            expect(main).to_contain_text(re.compile("30%.*3 of 10"))
            expect(main).not_to_contain_text("Setting up")
        expect(legend(visitor)).to_have_text(["measures0.5"])
        expect(visitor.card("Curves").locator("canvas")).to_be_visible()
        expect(visitor.row("measures").locator(".taken")).to_have_text(re.compile(r"\ds"))
        visitor.open("operations/measures")
        expect(visitor.card("Metrics").locator("canvas")).to_be_visible()
        expect(visitor.card("Status")).to_contain_text(re.compile("Starting.*Working"))


def test_the_largest_groups_are_ranked_or_else_listed(rw, visitor, page):
    for first in range(0, 10_000, 1000):
        rw.create_batch(Spec.run("", id=f"r{n}", group="g") for n in range(first, first + 1000))
    for id, loss in (("r0", 3), ("r5000", 1)):
        rw.reporter(id).start()
        report(rw, id, loss=loss)
    visitor.open("groups/g")
    expect_first(page, "r5000", "r0", "r1")
    visitor.button("Next page").click()
    expect(page.get_by_text("51 to 100 of 10,000 members")).to_be_visible()
    expect_first(page, "r49")
    visitor.open("groups/g", page=22)
    expect_first(page, "r1049")

    rw.create_run("", id="last", group="g")
    visitor.open("groups/g")
    expect(page.get_by_text("Over 10,000 members")).to_be_visible()
    expect_first(page, "last", "r9999")
    visitor.button("Next page").click()
    expect_first(page, "r9950")
    page.get_by_role("button", name="Running 2").click()
    visitor.expect_rows("r5000", "r0")
