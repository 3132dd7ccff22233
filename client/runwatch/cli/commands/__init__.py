"""The commands. Each module has a `commands`, which `cli/__init__.py` collects."""
