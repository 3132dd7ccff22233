"""The queries behind groups' budgets."""

from sqlalchemy import ColumnElement, bindparam, select

from runwatch_server.common.selection import Selection, TallyKey
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.tables import leases, operations, tallies
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.session import Session

# Only an outage leaves more timers overdue than this. The budget is then judged without the rest.
_OVERDUE = 1000


def _before(time: ColumnElement[int]) -> Prepared:
    query = select(time, time.table.c.seq).where(time < bindparam("before"))
    return Prepared(query.order_by(time).limit(_OVERDUE))


_TIMERS = _before(operations.c.deadline), _before(leases.c.expires_at)
FIRST_DEADLINES = Prepared(
    select(tallies.c.deadline, *tallies.c[TallyKey._fields])
    .where(tallies.c.deadline.is_not(None))
    .order_by(tallies.c.deadline)
    .limit(8)
)


def first_timer(session: Session, group: TallyKey, before: int) -> list[int]:
    """Returns the seq of the member whose timer was due first, if any was due before that time."""
    asked = [session.ask(query, before=before) for query in _TIMERS]
    seqs = [seq for _, seq in sorted(row for answer in asked for row in answer.rows)]
    members = filters.identity(Selection.of_group(group.scope, group.group_id))
    return filters.matching(session, seqs, members)[:1]
