"""The HTTP adapter: the Connect protocol, Server-Sent Events, health and the dashboard's files."""
