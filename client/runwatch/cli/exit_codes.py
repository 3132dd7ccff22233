"""Exit codes. Those from 124 on mean what they mean to timeout(1) and to a shell."""

UNSUCCESSFUL = 1
USAGE = 2
CALL_FAILED = 3
OUT_OF_TIME = 124
NOT_STARTED = 125
CANNOT_EXECUTE = 126
NOT_FOUND = 127
INTERRUPTED = 130
BROKEN_PIPE = 141
TERMINATED = 143
