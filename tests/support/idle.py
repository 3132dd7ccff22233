"""Tells when a process has settled into a wait."""

import time

import psutil


def is_idle(process):
    """Whether the process's main thread has slept through the last 50 ms."""
    watched = psutil.Process(process.pid)
    before = watched.num_ctx_switches()
    time.sleep(0.05)
    return watched.num_ctx_switches() == before and watched.status() == psutil.STATUS_SLEEPING
