"""A fork must be as good as a new process, or every test that starts one proves less."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import processes
from tests.support.docs import ROOT
from tests.support.servers import clean_environment, eventually

pytestmark = pytest.mark.slow

PROGRAM = """
import atexit, os, sys
atexit.register(print, "exiting")
print(__name__, sys.argv[1:], os.getcwd(), os.environ["WORD"], sys.stdin.read())
sys.exit("it failed")
"""


@pytest.mark.parametrize("program", [["-c", PROGRAM], ["-m", "program"], ["program.py"]])
def test_a_fork_runs_a_program_as_a_new_interpreter_does(program, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, *program, "a b"]
    options = {"input": "naïve", "env": clean_environment(WORD="word"), "cwd": tmp_path}
    forked = processes.run(command, **options)
    new = subprocess.run(command, capture_output=True, text=True, **options)
    assert vars(forked) == vars(new)
    assert (forked.returncode, forked.stderr) == (1, "it failed\n")


@pytest.mark.parametrize(("variables", "forked"), [({}, True), ({"PYTHONHASHSEED": "7"}, False)])
def test_a_setting_that_is_read_on_loading_gets_a_new_interpreter(variables, forked):
    command = [sys.executable, "-c", "import sys; print('runwatch_server.app' in sys.modules)"]
    assert processes.run(command, env=clean_environment(**variables)).stdout == f"{forked}\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_fork_takes_signals(number, tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, "-c", "import time; print(flush=True); time.sleep(60)"]
    with log.open("w") as output:
        process = processes.start(command, stdout=output, stderr=output)
    eventually(log.read_text)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.01)
    # A fork copies only one thread, so no import may have started another.
    assert psutil.Process(process.pid).parent().num_threads() == 1
    process.send_signal(number)
    assert process.wait(30) == -number


def test_children_get_sigint_back_in_a_suite_that_started_with_it_ignored():
    child = "import signal; print(signal.getsignal(signal.SIGINT) is signal.SIG_IGN)"
    suite = (
        "import signal, subprocess, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
        f"import tests.conftest; subprocess.run([sys.executable, '-c', {child!r}])"
    )
    assert processes.run([sys.executable, "-c", suite], cwd=ROOT).stdout == "False\n"
