"""Connections, retries and resumed watches, on threads or on asyncio."""
