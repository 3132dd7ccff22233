"""`runwatch compare`, and its page of the manual."""

import csv
import json
import math
import re

import pytest

from tests.support.docs import blocks
from tests.support.shell import run_script

pytestmark = pytest.mark.slow


def add(rw, id, input, *metrics, group="g", **options):
    rw.create_job(id=id, group=group, input=input, **options)
    job = rw.reporter(id)
    for values in metrics:
        job.metrics(values)
    job.flush()
    return job


def words(text):
    """Splits a table into cells, without the times, which depend on the machine."""
    return [re.sub(r" \d+s ", " Ns ", line).split() for line in text.splitlines()]


def test_the_table_and_the_csv_have_what_differs_also_beyond_the_limit(cli, rw):
    same = {"epochs": 3}
    first = {"opt": {"lr": 0.1}, "loss": "=1+1", "on": True, **same}
    second = {"opt": {"lr": 1e-5}, "loss": "a\x1b[2J", "on": 1, **same}
    add(rw, "a", first, {"loss": math.nan})
    best = add(rw, "b", second, {"loss": 1 / 3, "acc": 7}, {"loss": 2}, tags={"seed": "007"})
    best.start(), best.spend("1.234567"), best.exit(0, {"score": -0.5})
    assert words(cli("compare", " g ", "--by", " MIN: loss ", "--limit", "1").stdout) == words(
        "ID input:loss on opt.lr seed min:loss acc STATE TIME COST\n"
        r"b a\x1b[2J 1 1e-05 007 0.3333 7 succeeded 0s $1.23"
    )
    printed = cli("compare", "--group", "g", "--by", "result:score", "--csv").stdout
    b, a = csv.DictReader(printed.removeprefix("\ufeff").splitlines())
    operation = rw.get("b")
    seconds = operation.time_running.total_seconds()
    assert float(b.pop("duration_seconds")) == pytest.approx(seconds, abs=1e-6)
    assert b == {
        "id": "b",
        "input:loss": "a\x1b[2J",
        "input:on": "1",
        "input:opt.lr": "0.00001",
        "tag:seed": "'007",
        "result:score": "-0.5",
        "last:acc": "7.0",
        "last:loss": "2.0",
        "state": "succeeded",
        "cost_usd": "1.234567",
        "net_charged_points": "0",
    }
    assert (a["input:loss"], a["last:loss"], a["last:acc"]) == ("'=1+1", "NaN", "")
    (line,) = cli("compare", "g", "--state", "Succeeded", "--json").stdout.splitlines()
    assert json.loads(line)["metrics"]["loss"]["min"] == 1 / 3


def test_a_parent_stands_for_its_children_and_a_mistake_names_what_exists(cli, rw):
    rw.create_run(id="top")
    add(rw, "a", [1, 2], {"loss": 1}, parent="top")
    add(rw, "b", "text", {"bleu": 2}, parent="top")
    add(rw, "part", None, group=None, parent="b").spend("2")
    rw.grant("3")
    rw.create_generation("flux", parent="a", points_per_image="2.5")
    assert words(cli("compare", "top", "--by", "max:bleu").stdout) == words(
        "ID input max:bleu loss STATE TIME COST\n"
        "b text 2 - queued - $2.00\n"
        "a [1, 2] - 1 queued - 2.5 pt"
    )
    for typed, code, cause in [
        ("g --by loss", 2, "--by is 'loss'; it must be last:NAME, min:NAME"),
        ("g --by min:los", 2, "'min:los', which no member has; they have min:bleu, min:loss"),
        ("g --by result:x", 2, "none has any result"),
        ("g --by tag:lr", 2, "none has any tag"),
        ("G", 3, "no group or operation G; the latest groups are g"),
        ("--parent nope", 3, "no operation nope"),
        ("a nope", 3, "no operation nope"),
        ("--state failed", 2, "name a group"),
    ]:
        assert cause in cli.refused("compare", *typed.split(), code=code)


def test_a_terminal_gets_the_columns_that_fit_and_is_told_of_the_rest(cli, rw):
    for n in range(51):
        input = {"learning_rate": n, "path": f"s3://{'deep/' * 9}{n}"}
        add(rw, f"t{n}", input, *[{"loss": 0.5, "validationperplexity": 9}] * (n == 50))
    terminal = cli.on_terminal("compare", "g", "--by", "min:loss")
    assert terminal.finish() == 0
    *table, columns, rows = terminal.text.splitlines()
    assert words("\n".join(table[:3])) == words(
        "learning_ min:\nID rate path loss STATE TIME COST\n"
        "t50 50 s3://deep…ep/deep/50 0.5000 queued - $0.00"
    )
    assert (len(table), max(map(len, table)) <= 80) == (52, True)
    assert "no room for validationperplexity;" in columns
    assert "the first 50 of 51" in rows


def test_a_limit_spares_the_members_beyond_the_first_answer(cli, rw):
    for n in range(5):
        add(rw, f"t{n}", {"text": "x" * 200_000, "last": n == 4}, {" loss": n})
    for limit, labels in ((3, []), (5, ["last"])):
        table = words(cli("compare", "g", "--by", "min: loss", "--limit", str(limit)).stdout)
        assert (table[0][1:-5], len(table)) == (labels, limit + 1)


def test_the_manuals_examples_run(cli, tmp_path):
    page = "docs/compare.md"
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    script = "".join(["python -W error page.py\n", *blocks(page, "sh")])
    printed, (sample,) = words(run_script(script, tmp_path, **cli.variables)), blocks(page, "text")
    assert printed[:4] == words(sample)
    assert [row[1:3] for row in printed[-3:-1]] == [["lr", "last:loss"], ["0.01", "0.01000"]]
    assert "\ntrial-1,0.01,0.9," in (tmp_path / "lr-sweep.csv").read_text()
