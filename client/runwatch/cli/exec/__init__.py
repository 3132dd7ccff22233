"""The parts of `runwatch exec`.

`claims` obtains the job, and `attempt` runs its command once and reports the ending. The other
modules serve an attempt. Some of them need POSIX, so this file imports none.
"""
