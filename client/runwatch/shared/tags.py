"""The tags that mean something to the server."""

# Another scheduler hands out work with this tag, so only a claim that names its id takes it.
SCHEDULER_TAG = "runwatch.scheduler"
