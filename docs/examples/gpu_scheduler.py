"""Boots a machine for each job whose turn has come, and hands the claim to that machine's agent.

Usage: python gpu_scheduler.py

A job's group names its type of machine, and its input is a command, as a list. The cloud is
pretend: a machine is a local process, which runs this file with the argument `agent`.
"""

import subprocess
import sys

import runwatch

# For each type of machine: how many may be up at once, and what one costs an hour.
MACHINES = {"small": (2, "1.20"), "large": (1, "9.60")}
BOOT_FEE = "0.05"


def schedule(rw: runwatch.Client) -> None:
    for group, (quota, _) in MACHINES.items():
        rw.set_group(group, max_parallel=quota)
    # A claim passes over full groups, so jobs that wait for a large machine delay no small one.
    # The lease covers the boot. If no agent has attached by then, the attempt fails by itself.
    while job := rw.claim(kinds="job", lease=600, wait=None):
        if (group := job.operation.group_id) in MACHINES and isinstance(job.input, list):
            job.machine_up(group, cost_per_hour=MACHINES[group][1])
            job.add_spend(BOOT_FEE, key="boot")
            boot(job.detach())
        else:
            job.fail("bad_input", f"give it a command, and one of the groups {list(MACHINES)}")


def boot(claim: str) -> None:
    agent = subprocess.Popen([sys.executable, __file__, "agent"], stdin=subprocess.PIPE, text=True)
    assert agent.stdin
    # Not as an argument, which anybody on the machine could read.
    with agent.stdin:
        agent.stdin.write(claim)


def run_agent(rw: runwatch.Client, claim: str) -> None:
    with rw.attach(claim) as job:
        job.start()
        with subprocess.Popen(job.input) as command:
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
