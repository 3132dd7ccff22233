"""A program written against a release keeps working in every later one."""

from tests.compat import surface


def test_no_released_name_argument_or_flag_has_changed():
    assert sorted(surface.released() - surface.today()) == []


def test_nothing_becomes_public_unnoticed():
    assert sorted(surface.promised() - surface.released()) == [], "run make release"
