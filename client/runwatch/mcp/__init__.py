"""`runwatch mcp`. The tools are public; the Python names in here are not."""
