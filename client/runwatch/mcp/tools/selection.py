"""The arguments by which list_jobs and get_usage select work."""

from typing import Any

from pydantic import Field

from runwatch.mcp.arguments import Arguments, ScopeName, Selector
from runwatch.mcp.call import Call


class Selection(Arguments):
    name: Selector = Field(None, description="Only work with this name.")
    group_id: Selector = Field(None, description="Only this group's members.")
    parent_id: Selector = Field(None, description="Only this work's children.")
    root_id: Selector = Field(None, description="Only this root and all below it.")
    tags: dict[str, str] = Field({}, description="Only work with all these tags.")
    account: Selector = Field(None, description="Only this customer's work.")
    workspace: ScopeName = None
    environment: ScopeName = None

    async def keywords(self, call: Call) -> dict[str, Any]:
        """Returns the client's keywords, which select nothing that is out of the call's reach."""
        await call.require(self.parent_id, self.root_id)
        return {
            "names": self.name,
            "group": self.group_id and await call.group_to_read(self.group_id),
            "parent": self.parent_id,
            "root": self.root_id,
            "tags": self.tags,
            "account": call.offer.account or self.account,
        }
