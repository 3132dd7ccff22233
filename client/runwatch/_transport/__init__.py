"""Getting a request to a server and an answer back, with or without asyncio."""
