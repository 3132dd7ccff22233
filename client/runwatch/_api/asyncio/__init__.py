"""The methods of the asyncio client, claims and reporters, by topic.

`make format` generates their blocking twins in `blocking/`, so a method is written only here.
`scripts/blocking_twins.py` states the few rules of that translation.
"""
