"""purge, and what watch makes of tombstones."""

import pytest

from runwatch import Spec
from runwatch.cli.views import terminal
from runwatch.cli.views.live_table import LiveTable


@pytest.fixture
def customer(rw):
    rw.create_batch(Spec.run("diary", id=id, account="c") for id in "ab")
    rw.reporter("a").succeed()
    rw.grant(5, account="c")


@pytest.mark.slow
@pytest.mark.usefixtures("customer")
def test_purge_shows_what_it_will_erase_and_asks(cli, rw):
    assert "add --yes" in cli("purge", "--account", "c", input="y\n", code=2).stderr
    for answer, left in (("\n", 2), (" Yes\n", 1)):
        screen = cli.on_terminal("purge", "--account", "c")
        screen.expect("Erase? [y/N]")
        assert "erases 1 operation (1 succeeded)" in screen.text
        assert "It leaves 1 unfinished" in screen.text
        screen.type(answer)
        assert (screen.finish(), len(list(rw.list()))) == (1, left)
    rw.cancel("b")
    assert "keeps its name while it has 5 points" in cli("purge", "--account", "c", "--yes").stderr
    rw.debit(5, account="c")
    assert "c is called purged:" in cli("purge", "--account", "c", "--yes").stderr


@pytest.mark.slow
@pytest.mark.usefixtures("customer")
def test_purge_erases_only_what_it_has_shown(cli, rw):
    screen = cli.on_terminal("purge", "--account", "c")
    screen.expect("Erase? [y/N]")
    rw.reporter("b").succeed()
    rw.cancel(rw.create_run(id="new", account="c").id)
    screen.type("y\n")
    assert (screen.finish(), [run.id for run in rw.list()]) == (1, ["new", "b"])
    assert "2 left that had not finished" in screen.text


@pytest.mark.usefixtures("customer")
def test_watch_names_tombstones_and_its_table_drops_them(cli, rw):
    table, (created, _) = LiveTable(), rw.events("a")
    table.add(created.proto)
    rw.purge("a")
    lines = cli("watch", "--after", "0", "--timeout", "0").stdout.splitlines()
    assert lines[-1].split() == ["-", "report", "a", "succeeded", "$0.00", "purged"]
    for event in rw.watch(after=created.revision, timeout=0):
        table.add(event.proto)
    with (console := terminal.console()).capture() as drawn:
        console.print(table)
    assert drawn.get().splitlines()[-2] == "1 queued"
