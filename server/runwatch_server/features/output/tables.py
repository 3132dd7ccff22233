"""The tables of text and of metrics."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
)

from runwatch_server.sql.schema import (
    metadata,
    number_key,
    numbers,
    partial_index,
)

# A row for each operation that has output. Its chunks and points share one rising position, and
# its text, of all streams together, is also counted in bytes.
outputs = Table(
    "outputs",
    metadata,
    number_key("seq"),
    Column("position", BigInteger, nullable=False),
    # Text before `text_start` has been dropped, though its blocks may not be deleted yet.
    *numbers("text_end", "text_start"),
    # How many of each it keeps.
    *numbers("points", "series"),
    # When the operation ended, or 0 if it has been deleted. Null once only this row is left.
    Column("ended_at", BigInteger),
    # The position of its last chunk, and the bytes that all its blocks have taken in storage.
    Column("text_position", BigInteger, nullable=False, server_default="0"),
    Column("stored_end", BigInteger, nullable=False, server_default="0"),
    # As JSON, the positions that it skipped after restores and failovers.
    Column("gaps", Text, nullable=False, server_default="[]"),
    partial_index("outputs_by_ending", "ended_at", where="ended_at IS NOT NULL"),
)

# Consecutive chunks of one Append. `position` and the two ends are those after the last.
text_blocks = Table(
    "text_blocks",
    metadata,
    *numbers("seq", "position", "text_end"),
    Column("attempt", Integer, nullable=False),
    # This time is the wall clock's.
    *numbers("at", "stored_end"),
    # A TextBlock.
    Column("data", LargeBinary, nullable=False),
    Column("claim", Integer, nullable=False, server_default="0"),
    PrimaryKeyConstraint("seq", "text_end"),
    Index("text_blocks_by_position", "seq", "position"),
)

# A day's Appends: their request ids, and what tells a reader how much text it has missed.
appends = Table(
    "appends",
    metadata,
    *numbers("seq", "position", "text_end", "at"),
    Column("key", LargeBinary),
    Column("content", LargeBinary),
    PrimaryKeyConstraint("seq", "position"),
    partial_index("appends_by_key", "key", where="key IS NOT NULL"),
    Index("appends_by_age", "at"),
    sqlite_with_rowid=False,
)

# Each series numbers its points from 0, and keeps those from `start` up to `stop`.
series = Table(
    "series",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    *numbers("id", "start", "stop"),
    # The summaries that are not yet complete, one for each level.
    Column("partials", LargeBinary, nullable=False),
)

# At level 0 a runwatch.v1.Point, and above that a summary, as summaries.py describes.
points = Table(
    "points",
    metadata,
    Column("seq", BigInteger, nullable=False),
    Column("level", SmallInteger, nullable=False),
    # A summary has the position of its first point.
    *numbers("position", "series", "number"),
    Column("data", LargeBinary, nullable=False),
    PrimaryKeyConstraint("seq", "position", "level"),
    Index("points_by_number", "series", "seq", "level", "number"),
    sqlite_with_rowid=False,
)
