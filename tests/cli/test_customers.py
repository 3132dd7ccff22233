"""account, price, and what the other commands say about an account's limit."""

import json
import shlex

import pytest

pytestmark = pytest.mark.slow

AWKWARD = "-o'neil | $HOME [red]"


def next_command(told):
    (line,) = (line for line in told.splitlines() if line.startswith("Next"))
    return shlex.split(line.partition(": runwatch ")[2])


def test_account_sets_shows_lists_and_clears_limits(cli, rw):
    assert "no account has a limit" in cli("account").stderr
    assert "Limit     2 at once\n" in cli("account", "*", "--max-parallel", "2").stdout
    cli("account", " auth0|1 ", "--max-parallel", "0")
    rw.reporter(rw.create_run(account="busy").id).start()
    assert cli("account").stdout.splitlines() == [
        "ACCOUNT  ACTIVE  LIMIT",
        "*             -  2 at once",
        "auth0|1       0  paused",
        "busy          1  2 at once, by default",
    ]
    listed = [json.loads(line) for line in cli("account", "--json").stdout.splitlines()]
    assert [one["name"] for one in listed] == ["*", "auth0|1", "busy"]
    cleared = cli("account", "auth0|1", "--clear", "Max-Parallel", "--json")
    assert json.loads(cleared.stdout) == {"name": "auth0|1", "maxParallel": 2}
    cli("account", "*", "--clear", "max_parallel")
    assert cli("account", "busy").stdout == "Limit     none\nActive    1\nAccount   busy\n"


def test_price_sets_shows_lists_and_removes_prices(cli):
    assert "no name has a price" in cli("price").stderr
    cli("price", "sdxl", "0")
    assert cli("price", " flux ", "2.50").stdout.startswith("Price     2.5 points an image\n")
    assert cli("price").stdout.split()[-4:] == ["flux", "2.5", "sdxl", "0"]
    shown = json.loads(cli("price", "flux", "--json").stdout)
    assert shown == {"name": "flux", "pointsPerImage": "2.5"}
    line = cli.refused("create", "generation", "flux", "--points-per-image", "0", code=2)
    assert "--points-per-image is 0, but the price of 'flux' is 2.5" in line
    assert cli("price", "flux", "--remove").stdout == cli("price", "flux").stdout
    assert json.loads(cli("price", "--json").stdout) == {"name": "sdxl", "pointsPerImage": "0"}


def test_a_mistake_changes_nothing(cli, rw):
    account, price = rw.set_account("a", max_parallel=1), rw.set_price("flux", points_per_image=1)
    for command, problem in [
        ("account --max-parallel 2", "name the account"),
        ("account '' --max-parallel 2", "it is empty"),
        ("account a --clear budget", "'budget' is not max-parallel"),
        ("account a --clear max-parallel --max-parallel 0", "keep one"),
        ("price flux ''", "is not an amount"),
        ("price flux 0 --remove", "no POINTS"),
        ("price --remove", "takes a NAME"),
        ("price '*' 1", "there is no default price"),
        ("mcp --account ' * '", "leave out --account to serve them all"),
    ]:
        assert problem in cli.refused(*shlex.split(command), code=2)
    assert "'fluxx' has no price to remove" in cli.refused("price", "fluxx", "--remove", code=3)
    assert (list(rw.accounts()), list(rw.prices())) == ([account], [price])


def test_a_refusal_names_an_argument_or_a_flag_as_the_command_has_it(cli):
    for command, blamed in [
        ("account 'a\tb' --max-parallel 1", "ACCOUNT"),
        ("account 'a\tb'", "ACCOUNT"),
        ("credits grant 1 --account 'a\tb'", "--account"),
        ("metrics id 'a\tb'", "NAME"),
        ("group 'a b' --max-parallel 1", "GROUP"),
        ("list --group 'a b'", "--group"),
    ]:
        assert cli.refused(*shlex.split(command), code=2).startswith(f"runwatch: {blamed} ")


@pytest.mark.parametrize("limit", [0, 1])
def test_work_that_waits_for_its_account_says_so_and_how_to_go_on(cli, rw, limit):
    rw.set_group("g", max_parallel=9)
    rw.set_account("*", max_parallel=limit)
    reason = f"account {AWKWARD} is paused"
    if limit:
        rw.reporter(rw.create_run(account=AWKWARD, group="g").id).start()
        reason = f"1 of 1 running for account {AWKWARD}"
    waiting = cli.start("exec", "--id", "j", "--group", "g", f"--account={AWKWARD}", "echo", "ran")
    assert waiting.stderr.readline() == f"runwatch: j waits for its turn: {reason}\n"
    for command in (["list"], ["watch", "--timeout", "0"]):
        assert reason in cli(*command).stdout
    told = cli("get", "j").stdout
    assert f"Reason    {reason}\n" in told
    cli(*next_command(told))
    assert (waiting.communicate(), waiting.returncode) == (("ran\n", ""), 0)
