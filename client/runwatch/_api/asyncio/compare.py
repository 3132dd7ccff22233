"""The method that ranks the members of a group or a tree."""

from collections.abc import Mapping

from runwatch._api.base import ClientBase
from runwatch._calls import compare, filters, pages
from runwatch._models.comparison import Comparison
from runwatch._values.empty import optional_text
from runwatch._values.relatives import Work, scope_for
from runwatch._values.scalars import Several
from runwatch.v1.output_service_pb2 import CompareRequest


class AsyncCompareMethods(ClientBase):
    async def compare(
        self,
        *,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        ids: Several = None,
        by: str | None = None,
        descending: bool = False,
        limit: int | None = None,
        kinds: Several = None,
        states: Several = None,
        names: Several = None,
        tags: Mapping[str, str] | None = None,
        account: str | None = None,
        done: bool | None = None,
    ) -> list[Comparison]:
        """Ranks up to 10,000 operations of a `group`, a `parent` or a `root`, or those of `ids`.

        `by` is "last:NAME", "min:NAME" or "max:NAME" of a metric, "result:KEY", "input:KEY",
        "tag:KEY", "cost", "duration", "state" or "id", and by default the order of creation. Rows
        that have no such value come last, and if none has one, a warning is logged. An unknown
        group, parent or root raises NotFound.
        """
        pages.check_limit(limit)
        filter = filters.select(
            ids,
            kinds,
            names,
            group,
            tags,
            states,
            done,
            account=account,
            parent=parent,
            root=root,
            read_only=True,
        )
        request = CompareRequest(
            filter=filter,
            order_by=optional_text(by, "by"),
            descending=descending,
            limit=limit or 0,
            scope=scope_for(self._caller.scope(), parent, root),
        )
        if filter is None or limit == 0:
            return []
        return list(map(Comparison, await compare.collect(self._caller, request)))
