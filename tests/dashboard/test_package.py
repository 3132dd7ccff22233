"""What pip installs of the dashboard."""

import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from runwatch_server.settings import Tuning
from tests.support.programs import ROOT


@pytest.mark.slow
def test_the_wheel_has_every_file_and_licence_and_none_of_the_tools(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    files = {str(path.relative_to(ROOT / "server")) for path in Tuning.dashboard.rglob("*.*")}
    licences = {
        f"runwatch_server/dashboard/vendor/{name}.LICENSE.txt"
        for name in ("preact", "htm", "uplot")
    }
    assert licences <= files <= names
    assert not [name for name in names if "node_modules" in name or name.endswith((".json", ".ts"))]
