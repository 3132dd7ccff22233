"""The limits of the wire contract that both the client and the server apply."""

MIB = 1 << 20

MESSAGE_BYTES = 4 * MIB
PAYLOAD_BYTES = MIB
JSON_DEPTH = 24
TEXT_BYTES = 4096
BATCH_ITEMS = 1000
PAGE_SIZE = 1000
LINES = 10_000
WAIT_SECONDS = 120
LONGEST_SECONDS = 36_500 * 86_400
# A JSON number on the wire is a double, which holds whole numbers exactly up to this size.
EXACT_INTEGERS = 2**53
