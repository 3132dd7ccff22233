"""Keeps secrets out of the output, failures and progress messages that a process sends."""
