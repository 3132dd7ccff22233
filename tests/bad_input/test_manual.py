"""docs/errors.md stays in step with the code."""

import re
from pathlib import Path

import runwatch
from runwatch.shared import money
from runwatch.shared.errors import _BY_REASON
from runwatch_server.common import bounds
from runwatch_server.common.times import DAY, HOUR, SECOND
from runwatch_server.settings import Tuning
from tests.bad_input import manual
from tests.support.docs import blocks


def test_the_reasons_are_those_of_the_catalogue_and_each_has_a_test():
    rows = manual.table("Reasons")
    assert {reason: code for reason, code, *_ in rows} == {
        reason: error.code.name for reason, error in _BY_REASON.items()
    }
    tests = Path(__file__).with_name("test_error_table.py").read_text()
    for reason, _, meaning, _ in rows:
        assert re.search(rf"def test_\w*{reason.lower()}", tests)
        if "a plain CallError" not in meaning:
            assert getattr(runwatch, reason.title().replace("_", "")).reason == reason


def test_the_limits_are_those_of_the_server():
    unread = {name: value for name, value in vars(bounds).items() if name.isupper()}
    limit, mib = unread.pop, bounds.MIB
    assert [figure for _, figure, _ in manual.table("Limits")] == [
        *[f"{limit('ID_LENGTH')} characters"] * 2,
        f"{limit('SHORTEST_SESSION_ID')} to {bounds.ID_LENGTH} characters",
        f"{limit('LABEL_LENGTH')} characters",
        f"{limit('TAGS')}",
        f"{limit('LOCKS')}",
        f"{limit('TREE_LEVELS')}",
        f"{limit('PARENT_BYTES') / mib:g} MiB",
        f"{-bounds.PRIORITY} to {limit('PRIORITY')}",
        f"{limit('PAYLOAD_BYTES') / mib:g} MiB",
        f"{limit('JSON_DEPTH')} deep",
        f"{limit('OPERATION_BYTES') / mib:g} MiB",
        f"{limit('TEXT_BYTES') / 1024:g} KiB",
        *(f"{limit(name):,}" for name in ("IMAGES", "ARTIFACTS", "ATTEMPTS", "MACHINES")),
        *(f"{limit(name):,}" for name in ("APPROVALS", "BATCH_ITEMS", "APPENDED_ITEMS")),
        f"{Tuning.series:,}",
        f"{Tuning.kept_points:,}",
        *(f"{limit(name):,}" for name in ("CHART_POINTS", "COMPARED", "LINES")),
        *(f"{limit(name):,}" for name in ("PAGE_SIZE", "WAIT_SECONDS")),
        *(f"{limit(name):,}" for name in ("USAGE_KEYS", "USAGE_ROWS", "WEBHOOKS")),
        f"{limit('URL_LENGTH'):,} characters",
        f"{limit('WEBHOOK_FILTER_BYTES') / 1024:g} KiB",
        f"{limit('TICKET_LENGTH'):,} characters",
        f"{limit('LONGEST_TICKET') / HOUR:g} h",
        f"{limit('REQUEST_BYTES') / mib:g} MiB",
        f"{limit('HEADER_BYTES') / 1024:g} KiB",
        f"{Tuning.patience_seconds} s",
        f"{limit('SHORTEST_LEASE') / SECOND:g} s to {limit('LONGEST_LEASE') / HOUR:g} h",
        f"{limit('LONGEST_DURATION') // DAY:,} days",
        f"below {money.CEILING:,}",
        f"{money.DOLLAR_PLACES}",
        f"{money.POINT_PLACES}",
    ]
    assert set(unread) == {"MIB", "SECOND", "HOUR", "PAGE_BYTES"}


def test_the_example_prints_what_it_says(server, workspace, monkeypatch, capsys):
    monkeypatch.setenv("RUNWATCH_ADDRESS", server.address)
    monkeypatch.setenv("RUNWATCH_WORKSPACE", workspace)
    (example,) = blocks(manual.PAGE, "python")
    exec(example, {})
    assert capsys.readouterr().out == example.partition("  # ")[2]
