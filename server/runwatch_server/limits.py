"""The limits that docs/errors.md states.

They add up so that any operation, with its input and its result or checkpoint, fits into
gRPC's default message size of 4 MiB.
"""

from runwatch_server.times import DAY, HOUR, SECOND

MIB = 1 << 20

ID_LENGTH = 128
LABEL_LENGTH = 256
TAGS = 64
PAYLOAD_BYTES = MIB
JSON_DEPTH = 24
OPERATION_BYTES = MIB
TEXT_BYTES = 4096
IMAGES = 100
ARTIFACTS = 256
ATTEMPTS = 100
MACHINES = 1000
APPROVALS = 100
BATCH_ITEMS = 1000
SHORTEST_LEASE = SECOND
LONGEST_LEASE = HOUR
LONGEST_DURATION = 36_500 * DAY
WAIT_SECONDS = 120
PAGE_SIZE = 1000
# A page or a watch response is closed once it holds this much; one item may be up to 3 MiB.
PAGE_BYTES = MIB // 2
