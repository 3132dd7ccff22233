"""The machinery behind claims, reporters, workers and `track`."""
