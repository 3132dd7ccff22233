"""Finds a machine for each queued job, and hands the job's claim to that machine's agent.

Usage: python gpu_scheduler.py

A job's input is {"gpus": N, "command": [...]}. The cloud is pretend: a machine is a local
process, which runs this file with the argument `agent`.
"""

import subprocess
import sys
from typing import NamedTuple

import runwatch


class Machine(NamedTuple):
    name: str
    gpus: int
    cost_per_hour: str


MACHINES = [Machine("small-1", 1, "1.20"), Machine("large-1", 8, "9.60")]


def schedule(rw: runwatch.Client) -> None:
    agents: dict[Machine, subprocess.Popen[str]] = {}
    # The lease covers the boot. If no agent has attached by then, the attempt fails by itself.
    while job := rw.claim(kinds="job", lease=600, wait=None):
        match job.input:
            case {"gpus": int(gpus), "command": [_, *_]}:
                pass
            case _:
                job.fail("bad_input", 'the input needs "gpus" and "command"')
                continue
        idle = (one for one in MACHINES if one not in agents or agents[one].poll() is not None)
        if machine := next((one for one in idle if one.gpus >= gpus), None):
            job.machine_up(machine.name, cost_per_hour=machine.cost_per_hour)
            agents[machine] = boot(job.detach())
        else:
            # This uses no attempt. The job's `capacity_wait` limits how long it goes on.
            job.requeue("no_capacity", after=2)


def boot(claim: str) -> subprocess.Popen[str]:
    agent = subprocess.Popen([sys.executable, __file__, "agent"], stdin=subprocess.PIPE, text=True)
    assert agent.stdin
    # Not as an argument, which anybody on the machine could read.
    with agent.stdin:
        agent.stdin.write(claim)
    return agent


def run_agent(rw: runwatch.Client, claim: str) -> None:
    with rw.attach(claim) as job:
        job.start()
        with subprocess.Popen(job.input["command"]) as command:
            while command.poll() is None:
                # A cancel, the budget, a time limit or a lost claim.
                if job.wait_until_stopped(0.2):
                    command.kill()
        job.raise_if_stopped()
        job.exit(command.returncode)


if __name__ == "__main__":
    if sys.argv[1:] == ["agent"]:
        run_agent(runwatch.Client(), sys.stdin.read())
    else:
        schedule(runwatch.Client())
