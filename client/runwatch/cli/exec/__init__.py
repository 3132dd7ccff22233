"""The parts of `runwatch exec`.

`claims` obtains the job, and `attempt` runs its command and reports each ending. The other
modules serve an attempt. Some of them need POSIX, so this file imports none.
"""
