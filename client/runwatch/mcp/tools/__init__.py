"""The tools, by subject. Each module has their arguments, schemas and answers."""

from runwatch.mcp.tool import Tool
from runwatch.mcp.tools import (
    compare,
    control,
    images,
    jobs,
    lists,
    output,
    prices,
    runs,
    start,
    usage,
)

TOOLS: dict[str, Tool] = {
    tool.listing.name: tool
    for tool in (
        runs.get_run,
        jobs.get_job,
        images.get_generation_status,
        images.generation_status,
        images.wait_images,
        lists.list_jobs,
        output.get_job_logs,
        lists.get_job_events,
        output.get_job_metrics,
        jobs.get_job_group,
        compare.compare_jobs,
        usage.get_usage,
        control.cancel,
        start.run_tool,
        start.submit_job,
        prices.list_prices,
        start.generate_image,
        start.batch_generate,
        control.decide_approval,
    )
}
