"""Which tools and arguments one `runwatch mcp` offers, and whose work it serves."""

import re
from collections.abc import Set
from dataclasses import dataclass

_SHARED = {"list_jobs", "get_job_group", "get_usage", "cancel"}
_DIAGNOSIS = {"get_job_logs", "get_job_events", "get_job_metrics", "compare_jobs"}
_IMAGE_READERS = {"get_generation_status", "generation_status", "wait_images"}
_IMAGE_ORDERS = {"list_prices", "generate_image", "batch_generate"}
_STARTERS = {"run_tool", "submit_job", "generate_image", "batch_generate"}

# A tool is offered if a word of --tools has it, and no word that --allow lacks has it.
SETS = {
    "jobs": {"get_job", "submit_job", *_DIAGNOSIS, *_SHARED},
    "runs": {"get_run", "run_tool", "decide_approval", *_DIAGNOSIS, *_SHARED},
    "images": {*_IMAGE_READERS, *_IMAGE_ORDERS, *_SHARED},
}
ALLOWANCES = {"submit": {"list_prices", *_STARTERS}, "approve": {"decide_approval"}}


@dataclass(frozen=True)
class Offer:
    allowed: Set[str] = frozenset()
    sets: Set[str] = frozenset(SETS)
    account: str | None = None

    def lacks(self, tool: str) -> list[str]:
        """Returns the options without which a tool is not offered. Other words lack none."""
        homes = [word for word, tools in SETS.items() if tool in tools]
        options = [f"--tools {homes[0]}"] if homes and self.sets.isdisjoint(homes) else []
        return options + [
            f"--allow {word}"
            for word, tools in ALLOWANCES.items()
            if tool in tools and word not in self.allowed
        ]

    def withheld_arguments(self, tool: str) -> Set[str]:
        """Returns the arguments with which one customer could reach, pass or block the others."""
        if self.account is None:
            return set()
        # An account of another scope is another customer. Agents rely on the scope's arguments in
        # get_job, which therefore checks them itself.
        scope = set() if tool == "get_job" else {"workspace", "environment"}
        # A parent takes no slot, so a child that never runs would lift the account's limit.
        of_new_work = {"priority", "locks", "parent_id"} if tool in _STARTERS else set()
        return {"account", *scope, *of_new_work}

    def advice(self, *texts: str | None) -> str | None:
        """Joins our own texts, leaving out each sentence that names a tool which is not offered."""
        sentences = re.split(r"(?<=\.) ", " ".join(filter(None, texts)))
        kept = (one for one in sentences if not any(map(self.lacks, re.findall(r"\w+", one))))
        return " ".join(kept) or None
