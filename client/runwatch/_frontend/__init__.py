"""What the command line and the MCP server share: options, parsers and formatting.

A parser refuses with `typer.BadParameter`, so `import runwatch` must not reach this package.
"""
