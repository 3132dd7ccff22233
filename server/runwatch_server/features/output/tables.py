"""The tables of text and of metrics."""

import sqlalchemy as sa

from runwatch_server.sql import schema
from runwatch_server.sql.schema import index, required, table

# A row for each operation that has output. Its chunks and points share one rising position, and
# its text, of all streams together, is also counted in bytes.
outputs = table(
    "outputs",
    schema.number_key("seq"),
    required("position", sa.BigInteger),
    # Text before `text_start` has been dropped, though its blocks may not be deleted yet.
    *schema.numbers("text_end", "text_start"),
    # How many points it keeps, and how many series it has had.
    *schema.numbers("points", "series"),
    # When the operation ended, or 0 if it has been deleted. Null once only this row is left.
    sa.Column("ended_at", sa.BigInteger),
    # The position of its last chunk, and the bytes that all its blocks have taken in storage.
    required("text_position", sa.BigInteger, "0"),
    required("stored_end", sa.BigInteger, "0"),
    # As JSON, the positions that it skipped after restores and failovers.
    required("gaps", sa.Text, "[]"),
    # The step of its latest point.
    required("last_step", sa.BigInteger, "-1"),
    # As JSON, its latest blocks if they redraw. See lines/redraws.py.
    required("redraws", sa.Text, ""),
    index("outputs_by_ending", "ended_at", where="ended_at IS NOT NULL"),
)

# Consecutive chunks of one Append. `position` and the two ends are those after the last.
text_blocks = table(
    "text_blocks",
    *schema.numbers("seq", "position", "text_end"),
    required("attempt", sa.Integer),
    # This time is the wall clock's.
    *schema.numbers("at", "stored_end"),
    # A TextBlock.
    required("data", sa.LargeBinary),
    required("claim", sa.Integer, "0"),
    # As JSON, its Note if it redraws. See lines/redraws.py.
    required("visible", sa.Text, ""),
    sa.PrimaryKeyConstraint("seq", "text_end"),
    index("text_blocks_by_position", "seq", "position"),
)

# A day's Appends: their request ids, and what tells a reader how much text it has missed.
appends = table(
    "appends",
    *schema.numbers("seq", "position", "text_end", "at"),
    sa.Column("key", sa.LargeBinary),
    sa.Column("content", sa.LargeBinary),
    sa.PrimaryKeyConstraint("seq", "position"),
    index("appends_by_key", "key", where="key IS NOT NULL"),
    index("appends_by_age", "at"),
    sqlite_with_rowid=False,
)

# Each series numbers its points from 0, and keeps those from `start` up to `stop`. Its row
# outlasts them, until the operation is deleted.
series = table(
    "series",
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    *schema.numbers("id", "start", "stop"),
    # The summaries that are not yet complete, one for each level.
    required("partials", sa.LargeBinary),
    # A MetricSummary of all the points that it has had. It is always set.
    sa.Column("overall", sa.LargeBinary),
)

# At level 0 a runwatch.v1.Point, and above that a summary, as summaries.py describes.
points = table(
    "points",
    required("seq", sa.BigInteger),
    required("level", sa.SmallInteger),
    # A summary has the position of its first point.
    *schema.numbers("position", "series", "number"),
    required("data", sa.LargeBinary),
    sa.PrimaryKeyConstraint("seq", "position", "level"),
    index("points_by_number", "series", "seq", "level", "number"),
    sqlite_with_rowid=False,
)
