"""Lists, logs, metrics and results come in short pages, each item once, however much there is."""

import json
import math
from datetime import UTC, datetime

import pytest

from tests.interop.mcp_tools.agents import over_stdio
from tests.interop.mcp_tools.test_answers import image
from tests.interop.work import Work
from tests.support import bars

pytestmark = pytest.mark.slow

# In JSON, these take from one to six bytes each.
AWKWARD = 'a"é\x1b\0😀'
# A log's lines have no control character but the tab.
PRINTED = 'a"é\t😀'


def joined(pages, field):
    return [item for page in pages for item in page[field]]


def write(acme, id, *texts, stream=""):
    acme.Append(id=id, chunks=[{"text": text, "stream": stream} for text in texts])


def test_jobs_are_listed_once_each_with_the_latest_first(onlooker, acme, unique):
    failure = {"fail": {"code": "crashed", "message": AWKWARD * 400}}
    ids = [acme.add(failure, job={}, name="😀" * 256, account=unique) for _ in range(25)]
    pages = onlooker.pages("list_jobs", account=unique, limit=100)
    assert len(pages) > 2
    assert [job["id"] for job in joined(pages, "jobs")] == ids[::-1]
    assert pages[0]["jobs"][0]["error"].endswith("…")
    assert len(onlooker.call("list_jobs", account=unique, limit=3)["jobs"]) == 3
    assert ": cursor is damaged" in onlooker.refusal("list_jobs", cursor=pages[0]["next_cursor"])


def test_a_list_is_filtered(onlooker, acme, unique):
    tags = {"case": unique}
    job = acme.add(job={}, name="train", tags=tags, group_id=unique)
    run = acme.add({"cancelled": {}}, tags=tags, group_id=unique)
    scope = {"workspace": "acme-labs", "environment": "staging"}
    far = acme.Create(spec={"job": {}, "tags": tags}, scope=scope).operation.id
    for filter, ids in [
        ({}, [job]),
        ({"kind": "Run"}, [run]),
        ({"group_id": unique}, [run, job]),
        ({"kind": "all", "status": "Canceled, timed out"}, [run]),
        ({"kind": "all", "name": "train", "status": ["queued"]}, [job]),
        (scope, [far]),
    ]:
        assert [row["id"] for row in onlooker.call("list_jobs", tags=tags, **filter)["jobs"]] == ids
    everywhere = onlooker.call("list_jobs", tags=tags, workspace="*", environment="*")["jobs"]
    assert [row["workspace"] for row in everywhere] == ["acme-labs", "acme"]
    assert "kind all" in onlooker.call("list_jobs", tags=tags, status="cancelled")["hint"]
    assert "status is 'done'; use one of queued" in onlooker.refusal("list_jobs", status="done")
    for tool in ("get_job_logs", "get_job_events", "get_job_metrics", "cancel"):
        assert onlooker.refusal(tool, id=far).startswith("NOT_FOUND")
        onlooker.call(tool, id=far, **scope)


def test_events_come_in_either_order(onlooker, acme):
    id = acme.add()
    for step in range(1, 41):
        acme.report(id, {"progress": {"current": step, "message": AWKWARD * 400}})
    newest = onlooker.pages("get_job_events", id=id, limit=100)
    events = joined(onlooker.pages("get_job_events", id=id, newest_first=False), "events")
    assert len(newest) > 1
    assert joined(newest, "events") == events[::-1]
    assert [event["progress"]["current"] for event in events[1:]] == list(range(1, 41))
    assert [event.get("previous_status") for event in events[:3]] == [None, "queued", None]
    assert (events[0]["cause"], events[0]["actor"]) == ("create", "acme")


def test_the_tail_of_a_huge_log_is_short_and_its_cursor_gives_what_follows(onlooker, acme):
    id = acme.add(job={})
    write(acme, id, PRINTED * 300_000)
    assert (PRINTED * 2000).endswith(onlooker.short("get_job_logs", id=id)["text"] or "nothing")
    write(acme, id, "\none\ntw", "o\n")
    write(acme, id, "Killed\n", stream="stderr")
    tail = onlooker.call("get_job_logs", id=id, tail=2)
    assert (tail["text"], tail["has_earlier"], tail["has_more"]) == ("two\nKilled\n", True, False)
    errors = onlooker.call("get_job_logs", id=id, stream="stderr")
    assert (errors["text"], errors["has_earlier"]) == ("Killed\n", False)

    idle = onlooker.call("get_job_logs", id=id, cursor=tail["next_cursor"])
    assert (idle["text"], idle["next_cursor"]) == ("", tail["next_cursor"])
    write(acme, id, "b")
    tail = onlooker.call("get_job_logs", id=id, cursor=tail["next_cursor"])
    write(acme, id, "ye")
    acme.report(id, {"exit": {"exit_code": 137}})
    last = onlooker.call("get_job_logs", id=id, cursor=tail["next_cursor"])
    assert (tail["text"], last["text"], last["next_cursor"]) == ("b", "ye", None)
    assert onlooker.call("get_job_logs", id=id, tail=2)["text"] == "Killed\nbye"
    for cursor in ("2", errors["next_cursor"], f"{2**63}{tail['next_cursor']}"):
        assert ": cursor is damaged" in onlooker.refusal("get_job_logs", id=id, cursor=cursor)


def test_a_bar_is_one_line(onlooker, acme):
    id, drawn = acme.add(job={}), bars.bar(3000)
    write(acme, id, "warning\n", *drawn, bars.GCC)
    for from_start in (False, True):
        text = onlooker.call("get_job_logs", id=id, from_start=from_start)["text"]
        assert text.splitlines() == ["warning", drawn[-2].strip(), bars.GCC_SHOWN]


def test_a_log_is_read_whole_in_pages_that_end_within_a_line(onlooker, acme):
    id = acme.add()
    texts = ["".join(f"{n}{PRINTED}" for n in range(7000)), *(f"{n}\n" for n in range(5000))]
    write(acme, id, *texts)
    acme.report(id, {"succeed": {}})
    pages = onlooker.pages("get_job_logs", id=id, from_start=True)
    assert "".join(page["text"] for page in pages) == "".join(texts)
    assert [page["has_more"] for page in pages] == [True] * (len(pages) - 1) + [False]


def test_text_that_is_no_longer_kept_is_counted_once(portal, start_server):
    server = start_server("--max-output", "100000")
    with Work(server.address) as work, over_stdio(portal, server.address) as agent:
        id, text = work.add(), "".join(f"{n:09}\n" for n in range(30_000))
        write(work, id, text[:90_000])
        pages = [agent.call("get_job_logs", id=id, from_start=True)]
        write(work, id, text[90_000:])
        work.report(id, {"succeed": {}})
        while cursor := pages[-1]["next_cursor"]:
            pages.append(agent.call("get_job_logs", id=id, cursor=cursor))
    assert text.endswith("".join(page["text"] for page in pages[1:]))
    [dropped] = [page["dropped_bytes"] for page in pages if page["dropped_bytes"]]
    missing = len(text) - sum(len(page["text"]) for page in pages)
    assert 0 < missing <= dropped <= missing + len(pages[0]["text"])


def test_no_output_is_explained(onlooker, acme):
    id = acme.add({"exit": {"exit_code": 1}}, job={})
    assert "--capture" in onlooker.call("get_job_logs", id=id)["hint"]
    assert "without stream" in onlooker.call("get_job_logs", id=id, stream="err")["hint"]
    assert "no metrics" in onlooker.call("get_job_metrics", id=id)["hint"]
    assert "without names" in onlooker.call("get_job_metrics", id=id, names="los")["hint"]


def test_a_long_series_keeps_its_extremes_and_its_nan(onlooker, acme):
    id, odd = acme.add(job={}), {1234: -3.5, 5678: math.inf, 7000: math.nan}
    points = [{"name": "loss", "step": n, "value": odd.get(n, 0.25)} for n in range(10_000)]
    acme.Append(id=id, points=points)
    for most in (0, 1, 20):
        [loss] = onlooker.short("get_job_metrics", id=id, max_points=most)["series"]
        assert (loss["total_points"], loss["last"]) == (10_000, {"step": 9999, "value": 0.25})
        assert loss["min"] == {"step": 1234, "value": -3.5}
        assert loss["max"] == {"step": 5678, "value": "Infinity"}
        assert len(loss["points"]) <= most
    assert {"step": 7000, "value": "NaN"} in loss["points"]


def test_many_series_come_in_pages(onlooker, acme):
    id, names = acme.add(job={}), [f"layer/{n:03}" for n in range(256)]
    acme.Append(id=id, points=[{"name": name, "step": n} for name in names for n in range(3)])
    pages = onlooker.pages("get_job_metrics", id=id)
    assert len(pages) > 1
    assert [series["name"] for series in joined(pages, "series")] == names
    assert ": cursor is damaged" in onlooker.refusal("get_job_metrics", id=id, cursor="2")


def test_usage_is_added_up_and_paged(onlooker, acme, unique):
    for team in "abc":
        acme.add({"spend": {"cost_usd": "0.25"}}, account=unique, tags={"team": team})
    machine = {"cost_per_hour": "2", "at": "2025-03-31T22:00:00Z"}
    down = {"machine_down": {"at": "2025-03-31T23:00:00Z"}}
    acme.add({"machine_up": machine}, down, job={}, name="train", account=unique)

    pages = onlooker.pages("get_usage", account=unique, start="1h", by="tag:team", limit=2)
    assert [[row["keys"]["tag:team"] for row in page["rows"]] for page in pages] == [
        ["a", "b"],
        ["c"],
    ]
    assert pages[0]["total"] == {"cost_usd": "0.750000", "net_charged_points": 0, "operations": 3}
    april = onlooker.call("get_usage", account=unique, month="Apr 2025", time_zone="europe/paris")
    assert (april["start"], april["rows"][0]["keys"]) == (machine["at"], {"name": "train"})
    whole = onlooker.call("get_usage", account=unique, month="all", by=[])
    assert (whole["start"], whole["total"]["cost_usd"], whole["rows"]) == (None, "2.750000", [])
    this = onlooker.call("get_usage", account=unique)
    assert (
        datetime.fromisoformat(this["start"])
        <= datetime.now(UTC)
        < datetime.fromisoformat(this["end"])
    )
    for arguments, cause in [
        ({"start": "03/04/2025"}, ": start: '03/04/2025' is not a time"),
        ({"month": "all", "end": "today"}, "give month, or start and end"),
        ({"by": ["colour"]}, ": by"),
        ({"time_zone": "CEST+1"}, ": time_zone is"),
    ]:
        assert cause in onlooker.refusal("get_usage", **arguments)


def test_a_huge_result_comes_in_pages_and_so_does_run_tools(driver, acme, unique):
    start = {"name": "dump", "idempotency_key": unique, "wait_seconds": 0}
    id, result = driver.call("run_tool", **start)["run_id"], {"rows": [AWKWARD * 9] * 600}
    artifacts = [{"artifact": {"name": f"{n}", "url": "s3://" + "x" * 900}} for n in range(100)]
    acme.report(id, *artifacts, {"succeed": {"result": result}})
    pages = [driver.short("run_tool", **start)]
    assert (pages[0]["result"], pages[0]["shortened"], len(pages[0]["artifacts"])) == (
        None,
        True,
        2,
    )
    while offset := pages[-1]["result_page"]["next_offset"]:
        assert f"get_run with result_offset {offset}" in pages[-1]["hint"]
        pages.append(driver.short("get_run", run_id=id, result_offset=offset))
    assert json.loads("".join(page["result_page"]["text"] for page in pages)) == result
    assert len(driver.call("get_run", run_id=id)["artifacts"]) == 100
    assert "result_offset is past" in driver.refusal("get_run", run_id=id, result_offset=10**9)


def test_a_short_answer_cuts_only_what_is_long(driver, acme):
    small = acme.add({"succeed": {"result": [1]}})
    assert driver.call("get_run", run_id=small, result_offset=0) == driver.call(
        "get_run", run_id=small
    )
    id = acme.add(run={"approval": {"key": "pay", "prompt": AWKWARD * 50_000}})
    run = driver.short("get_run", run_id=id, result_offset=0)
    assert (run["shortened"], run["approval"]["prompt"][-1]) == (True, "…")


def test_images_with_long_prompts_come_in_short_pages(onlooker, acme):
    images = [image(n, revised_prompt="x" * 2000) for n in range(30)]
    id = acme.add(*images, generation={"image_count": 30})
    pages = [onlooker.short("wait_images", taskId=id)]
    while not pages[-1]["complete"]:
        pages.append(onlooker.short("wait_images", taskId=id, cursor=pages[-1]["nextCursor"]))
    assert [each["index"] for each in joined(pages, "images")] == list(range(30))
