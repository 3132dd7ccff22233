"""The limits that docs/errors.md states.

They add up so that any operation, with its input and its result or checkpoint, fits into
gRPC's default message size of 4 MiB.
"""

from runwatch.shared import limits as wire
from runwatch_server.common.times import HOUR, SECOND

MIB = wire.MIB
REQUEST_BYTES = wire.MESSAGE_BYTES
PAYLOAD_BYTES = wire.PAYLOAD_BYTES
JSON_DEPTH = wire.JSON_DEPTH
TEXT_BYTES = wire.TEXT_BYTES
BATCH_ITEMS = wire.BATCH_ITEMS
PAGE_SIZE = wire.PAGE_SIZE
LINES = wire.LINES
WAIT_SECONDS = wire.WAIT_SECONDS
LONGEST_DURATION = wire.LONGEST_SECONDS * SECOND

ID_LENGTH = 128
LABEL_LENGTH = 256
TAGS = 64
LOCKS = 8
TREE_LEVELS = 16
# The parents that one call names may be this large together.
PARENT_BYTES = 16 * MIB
PRIORITY = 100
OPERATION_BYTES = MIB
IMAGES = 100
ARTIFACTS = 256
ATTEMPTS = 100
MACHINES = 1000
APPROVALS = 100
APPENDED_ITEMS = 10_000
CHART_POINTS = 10_000
COMPARED = 10_000
USAGE_KEYS = 16
USAGE_ROWS = 100_000
WEBHOOKS = 100
WEBHOOK_FILTER_BYTES = 16 * 1024
URL_LENGTH = 2048
TICKET_LENGTH = 4096
LONGEST_TICKET = 24 * HOUR
# This one is for HTTP. gRPC has a limit of its own.
HEADER_BYTES = 64 * 1024
SHORTEST_SESSION_ID = 16
SHORTEST_LEASE = SECOND
LONGEST_LEASE = HOUR
# A page or a watch response is closed once it holds this much; one item may be up to 3 MiB.
PAGE_BYTES = MIB // 2
