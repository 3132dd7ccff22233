import os
import sys
from pathlib import Path

import pytest

from tests.support import processes
from tests.support.docs import blocks
from tests.support.servers import clean_environment


@pytest.mark.slow
def test_the_examples_do_what_they_say(start_server, program):
    server = start_server()
    folders = [Path(sys.executable).parent, Path(program("grpcurl")).parent, os.environ["PATH"]]
    environment = clean_environment(
        RUNWATCH_ADDRESS=server.address, PATH=os.pathsep.join(map(str, folders))
    )

    def output_of(*command):
        finished = processes.run(command, env=environment)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    (python,), (_make, shell) = blocks("README.md", "python"), blocks("README.md", "sh")
    assert python.endswith(f"# {output_of(sys.executable, '-c', python)}")
    printed = output_of("bash", "-ec", shell.replace("127.0.0.1:50051", server.address))
    assert '"state": "STATE_SUCCEEDED"' in printed
    assert '"costUsd": "0.00' in printed
