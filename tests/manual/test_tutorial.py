import pytest

from tests.support.docs import blocks
from tests.support.servers import serving
from tests.support.shell import run_script
from tests.support.web import WebServer

PAGE = "docs/tutorial.md"


@pytest.mark.slow
def test_the_steps_work_in_order(program, tmp_path):
    server = WebServer(tmp_path / "runwatch.db", tmp_path)
    for name, code in zip(["worker.py", "caller.py"], blocks(PAGE, "python"), strict=True):
        (tmp_path / name).write_text(code)
    script = "".join(blocks(PAGE, "sh")).replace("127.0.0.1:8080", server.url)
    with serving(server):
        printed = run_script(script, tmp_path, program("curl"), RUNWATCH_ADDRESS=server.address)
    (answer,) = blocks(PAGE, "text")
    for expected in ["finished\nworking\n", "  no such file\n", answer, "vision", "event: done"]:
        assert expected in printed
