"""The blocking twins of `asyncio/`. `make format` generates this folder."""
