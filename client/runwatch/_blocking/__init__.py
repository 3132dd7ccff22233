"""The blocking twins of `_asyncio/`. `make format` generates this folder."""
