import json
import time
from datetime import UTC, datetime, timedelta

import pytest
import typer

from runwatch._frontend import parsers
from runwatch.shared import durations


@pytest.fixture
def in_new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("FAILED", ["failed"]),
        ("canceled", ["cancelled"]),
        ("timed-out", ["timed_out"]),
        ("awaiting,timeout", ["awaiting_approval", "timed_out"]),
        ("Timed Out", ["timed_out"]),
        ("STATE_AWAITING_APPROVAL", ["awaiting_approval"]),
        (" queued, Running,", ["queued", "running"]),
    ],
)
def test_a_state_is_read_however_it_is_spelt(typed, meant):
    assert parsers.states([typed]) == meant


@pytest.mark.parametrize("typed", ["finished", "", "unspecified", "job"])
def test_an_unknown_state_is_refused_with_the_choices(typed):
    with pytest.raises(typer.BadParameter, match="queued, starting, running"):
        parsers.states([typed])


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 90), ("90s", 90), ("1h30m", 5400), (" 1H 30M ", 5400), ("1.5 hours", 5400), ("0", 0)],
)
def test_a_duration_is_read_however_it_is_spelt(typed, seconds):
    assert durations.seconds(typed) == seconds


@pytest.mark.parametrize("typed", ["", "-5", "1h30", "1:30", "1,5h", "nan", "inf", "3 months"])
def test_an_unclear_duration_is_refused_with_examples(typed):
    with pytest.raises(typer.BadParameter, match="1h30m"):
        durations.seconds(typed)


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-01T14:05:00Z",
        "2026-03-01t14:05z",
        "2026-03-01 14:05 UTC",
        "2026-03-01 15:05:00.0 +01:00",
        "2026-03-01 15:05+0100",
        "2026-03-01 09:05",
        " 2026/3/1  9:05 ",
        "20260301T140500Z",
        "1772373900",
    ],
)
def test_a_time_is_read_with_its_zone_or_else_as_local(typed, in_new_york):
    assert parsers.moment(typed) == datetime(2026, 3, 1, 14, 5, tzinfo=UTC)


def test_a_date_is_its_local_midnight_in_winter_and_summer(in_new_york):
    assert parsers.moment("2026-01-10") == datetime(2026, 1, 10, 5, tzinfo=UTC)
    assert parsers.moment("2026-07-10") == datetime(2026, 7, 10, 4, tzinfo=UTC)


@pytest.mark.parametrize("typed", ["2h", "2 hours ago", "1H60M", "7200"])
def test_an_age_counts_back_from_now(typed):
    before = datetime.now(UTC)
    assert before <= parsers.moment(typed) + timedelta(hours=2) <= datetime.now(UTC)


@pytest.mark.parametrize(
    "typed", ["01/02/2026", "1.2.2026", "2026-13-01", "2026-03-01 14:05 CET", "999999999999w", ""]
)
def test_an_unclear_time_is_refused_with_examples(typed):
    with pytest.raises(typer.BadParameter, match="year first"):
        parsers.moment(typed)


def test_a_tag_is_split_at_its_first_equals_sign():
    assert parsers.tags([" team = ml ", "query=a=b,c", "bare="]) == {
        "team": "ml",
        "query": "a=b,c",
        "bare": "",
    }


@pytest.mark.parametrize("typed", [["team"], ["=ml"], ["team=ml", "team=ops"]])
def test_an_unclear_tag_is_refused(typed):
    with pytest.raises(typer.BadParameter):
        parsers.tags(typed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_json_file_is_read_as_windows_saves_it(encoding, tmp_path):
    value, file = {"city": "Zürich", "n": [1, 2.5]}, tmp_path / "input.json"
    file.write_text(json.dumps(value, ensure_ascii=False, indent=2), encoding, newline="\r\n")
    assert parsers.json_input(None, file) == value


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"city": "Zürich"}'.encode("cp1252"), "save it as UTF-8"),
        (b'{\r\n"n": 1,,\r\n}', "line 2"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (16 * 2**20 + 1), "1 MiB"),
    ],
    ids=["legacy encoding", "syntax", "depth", "size"],
)
def test_a_bad_json_file_is_refused_with_its_cause(saved, cause, tmp_path):
    (file := tmp_path / "input.json").write_bytes(saved)
    with pytest.raises(typer.BadParameter, match=cause):
        parsers.json_input(None, file)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(" 2.40 ", "2.40"), ("$20", "20"), (".5", ".5"), ("0.00001876875", "0.00001876875")],
)
def test_an_amount_is_kept_as_its_digits(typed, meant):
    assert parsers.money(typed) == meant


@pytest.mark.parametrize(
    "typed", ["", ".", "-1", "1,5", "nan", "1000000000", "0.0000000000000000001"]
)
def test_an_amount_that_the_server_would_refuse_is_refused_first(typed):
    with pytest.raises(typer.BadParameter, match="nine digits before the point and 18 after"):
        parsers.money(typed)
