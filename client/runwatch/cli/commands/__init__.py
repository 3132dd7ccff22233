"""The commands. Each module has a Typer named `commands`, which `cli/__init__.py` collects."""
